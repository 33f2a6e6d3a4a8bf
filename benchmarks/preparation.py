"""Prepares a corpus of WMT's size, and a tenth of it: time, memory, second start, loader speed.

    python benchmarks/preparation.py CORPORA [--pairs 450000 4500000]

CORPORA holds multi30k/raw and newstest. Each pair joins a caption to a news sentence, so the text
has WMT's amount but far fewer different words. Needs 3 GB in the temporary folder.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from transformer.config import default_config
from transformer.data.records.files import read_lines
from transformer.data.rows import rows_of_step
from transformer.tasks.translation.data import prepare

STEPS = 500


def write_corpus(corpora: Path, prefix: Path, pairs: int) -> None:
    for language in ("en", "de"):
        captions = list(read_lines(corpora / f"multi30k/raw/train.{language}.gz", "utf-8"))
        years = sorted(corpora.glob(f"newstest/newstest*.{language}.gz"))
        news = [line for path in years for line in read_lines(path, "utf-8")]
        picks = np.random.RandomState(0).choice(len(captions) * len(news), pairs)
        with Path(f"{prefix}.{language}").open("w", encoding="utf-8", newline="\n") as file:
            for pick in picks.tolist():
                file.write(f"{captions[pick // len(news)]} {news[pick % len(news)]}\n")


def start(prefix: Path) -> dict[str, float]:
    """What training does before its first step, with the base config, and then the loader alone."""
    config = default_config()
    config.data.train = str(prefix)
    size = config.train.batch_tokens // config.data.max_length
    began = time.perf_counter()
    rows = prepare(config).train
    rows.take(rows_of_step(len(rows), size, 0, 0))
    ready = time.perf_counter()
    pairs = tokens = 0
    for step in range(STEPS):
        _, target = rows.take(rows_of_step(len(rows), size, 0, step))
        pairs += int(target.segments.max(axis=1).sum())
        tokens += int(np.count_nonzero(target.segments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": ready - began,
        "gigabytes": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "pairs_per_second": pairs / (time.perf_counter() - ready),
        "fill": tokens / (STEPS * config.train.batch_tokens),
    }


def measure(corpora: Path, pairs: int) -> str:
    """Each part runs in a new process, so that its peak memory is its own."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRANSFORMER_CACHE_DIR"] = folder
        prefix = Path(folder) / "train"
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            pool.submit(write_corpus, corpora, prefix, pairs).result()
            first, second = (pool.submit(start, prefix).result() for _ in range(2))
    return (
        f"| {pairs:,} | {first['seconds']:.0f} s | {first['gigabytes']:.2f} GB "
        f"| {second['seconds']:.2f} s | {second['pairs_per_second']:,.0f} | {second['fill']:.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "corpora", nargs="?", type=Path, default=os.environ.get("TRANSFORMER_DATA_DIR")
    )
    parser.add_argument("--pairs", type=int, nargs="+", default=[450_000, 4_500_000])
    arguments = parser.parse_args()
    if not (arguments.corpora and (arguments.corpora / "newstest").is_dir()):
        parser.error("give the folder that holds multi30k and newstest")
    rows = [measure(arguments.corpora, pairs) for pairs in arguments.pairs]
    print("| Pairs | First start | Peak memory | Second start | Loader, pairs/s | Target fill |")
    print("|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
