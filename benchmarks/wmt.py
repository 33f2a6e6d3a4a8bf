"""Runs the paper's command on archives of WMT 2014's layout and size: time and peak memory.

    python benchmarks/wmt.py CORPORA [--folder DIR] [--fraction 1.0]

CORPORA holds newstest/. The command builds the corpus, takes checkpointed steps of 1,024 tokens,
is killed and resumes; then a few dev lines are evaluated. Each training pair is a pair of news
sentences with an invented word on either side, so that the vocabulary is learnt from a million
different words. Needs 10 GB of disk. With --folder, the archives are kept for the next time.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Each archive's files, and their number of lines. Real ones hold other languages too.
TRAINING = {
    "training-parallel-europarl-v7.tgz": ("training/europarl-v7", 1_920_209),
    "training-parallel-commoncrawl.tgz": ("commoncrawl", 2_399_123),
    "training-parallel-nc-v9.tgz": ("training/news-commentary-v9", 201_288),
}
OTHER_LANGUAGES = "es", "fr"
STEPS, KILLED_AFTER, DEV_LINES = 6, 2, 8


def news(corpora: Path, year: int, language: str) -> list[str]:
    path = corpora / "newstest" / f"newstest{year}.{language}.gz"
    return gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]


def write_archives(corpora: Path, folder: Path, fraction: float) -> None:
    partial = Path(tempfile.mkdtemp(dir=folder.parent))
    text = partial / "text"
    for name, (stem, count) in TRAINING.items():
        with tarfile.open(partial / name, "w:gz", compresslevel=1) as archive:
            for language in "de", "en":
                lines = [x for year in range(2008, 2013) for x in news(corpora, year, language)]
                words = sorted({word.lower() for line in lines for word in line.split()})
                picks, inventor = random.Random(name), random.Random(name + language)
                with text.open("w", encoding="utf-8", newline="\n") as file:
                    for line in picks.choices(lines, k=round(count * fraction)):
                        file.write(f"{line} {''.join(inventor.choices(words, k=2))}\n")
                for other in "de", *OTHER_LANGUAGES:
                    archive.add(text, f"{stem}.{other}-en.{'en' if language == 'en' else other}")
    with tarfile.open(partial / "dev.tgz", "w:gz") as archive:
        for language, role in ("de", "src"), ("en", "ref"):
            text.write_text("".join(f"{x}\n" for x in news(corpora, 2013, language)), "utf-8")
            archive.add(text, f"dev/newstest2013.{language}")
            test = enumerate(news(corpora, 2014, language), 1)
            text.write_text("".join(f'<seg id="{i}">{x}</seg>\n' for i, x in test), "utf-8")
            archive.add(text, f"dev/newstest2014-deen-{role}.{language}.sgm")
    text.unlink()
    partial.rename(folder)


def run(title: str, command: list[str], kill_at: Path | None = None) -> tuple[str, float, float]:
    """The command's seconds and peak gigabytes. It is killed as soon as `kill_at` exists."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *command], cwd=ROOT, stdout=sys.stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if kill_at and kill_at.exists():
            os.kill(process.pid, 9)
        time.sleep(0.1)
    if os.waitstatus_to_exitcode(ended[1]) != (-9 if kill_at else 0):
        sys.exit(f"{title}: the command failed.")
    peak = ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return title, time.perf_counter() - began, peak / 1e9


def measure(corpora: Path, folder: Path, scratch: Path) -> None:
    os.environ["TRANSFORMER_CACHE_DIR"] = str(scratch / "cache")
    for language in "en", "de":
        lines = news(corpora, 2013, language)[:DEV_LINES]
        (scratch / f"dev.{language}").write_text("".join(f"{x}\n" for x in lines), "utf-8")
    workdir = scratch / "run"
    fields = {"data.dir": folder, "data.dev": scratch / "dev", "train.batch_tokens": 1024}
    fields |= {"train.steps": STEPS, "train.checkpoint_every": 2, "train.log_every": 1}
    train = ["train.py", "--config=configs/base.py", f"--workdir={workdir}"]
    train += [f"--config.{name}={value}" for name, value in fields.items()]
    rows = [
        run("build, train, kill", train, kill_at=workdir / "checkpoints" / str(KILLED_AFTER)),
        run("resume to the end", train),
        run(f"evaluate {DEV_LINES} lines", ["-m", "transformer", "evaluate", str(workdir)]),
    ]
    if not json.loads((workdir / "run.json").read_text("utf-8")).get("resumed"):
        sys.exit("The second start did not resume.")
    rows.append(("in all", sum(row[1] for row in rows), max(row[2] for row in rows)))
    sizes = [path.stat().st_size for path in scratch.glob("cache/prepared/tfds-*/train.*")]
    print(f"{sum(sizes) / 1e9:.2f} GB of training text.\n")
    print("| Stage | Seconds | Peak GB |\n|---|--:|--:|")
    print(*("| {} | {:.0f} | {:.1f} |".format(*row) for row in rows), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--folder", type=Path, help="where to keep the archives")
    parser.add_argument("--fraction", type=float, default=1.0, help="of WMT's 4.5 million pairs")
    args = parser.parse_args()
    scratch = Path(tempfile.mkdtemp())
    try:
        folder = (args.folder or scratch).absolute()
        folder.mkdir(exist_ok=True)
        if not (folder / "wmt14_translate").exists():
            # In a process of its own, since a child's peak memory starts from its parent's.
            arguments = args.corpora, folder / "wmt14_translate", args.fraction
            with multiprocessing.Pool(1) as pool:
                pool.apply(write_archives, arguments)
        measure(args.corpora, folder, scratch)
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
