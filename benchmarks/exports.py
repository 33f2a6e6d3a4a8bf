"""Exports runs in each format, and holds the exports' greedy output on the test split against ours.

    python benchmarks/exports.py RUN [RUN ...]

Each translates with the code in its own README.md. Needs ctranslate2, torch and transformers.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import transformer
from transformer.data.splits import read_split
from transformer.interop.exports import export_ctranslate2, export_huggingface
from transformer.tasks.translation.data import RECORDS
from transformer.tasks.translation.evaluation import bleu_for

BATCH = 50
EXPORTS: dict[str, Callable[..., None]] = {
    "transformers": export_huggingface,
    "CTranslate2 float32": export_ctranslate2,
    "CTranslate2 int8": partial(export_ctranslate2, quantization="int8"),
}


def greedy_output(folder: Path, sources: Sequence[str]) -> list[str]:
    names: dict[str, Any] = {}
    with contextlib.chdir(folder):
        exec(Path("README.md").read_text("utf-8").split("```")[1].removeprefix("python"), names)
    ordered = sorted(set(sources), key=lambda source: (len(source), source))
    outputs: dict[str, str] = {}
    for start in range(0, len(ordered), BATCH):
        batch = ordered[start : start + BATCH]
        outputs.update(zip(batch, names["translate"](batch, beam_size=1), strict=True))
    return [outputs[source] for source in sources]


def rows(run: str) -> Iterator[str]:
    translator = transformer.load(run, overrides={"decode.split_sentences": False})  # As scored.
    sources, references = zip(*read_split(RECORDS, translator.config.data, "test"), strict=True)
    outputs = {"ours": translator.translate(sources, beam_size=1)}
    for name, export in EXPORTS.items():
        with tempfile.TemporaryDirectory() as folder:
            export(translator, folder)
            outputs[name] = greedy_output(Path(folder), sources)
    bleu = partial(bleu_for(translator, references).corpus_score, references=[references])
    ours = bleu(outputs["ours"]).score
    for name, lines in outputs.items():
        same, score = sum(map(str.__eq__, lines, outputs["ours"])), bleu(lines).score
        yield (
            f"| {Path(run).name} | {translator.config.model.norm} | {name} "
            f"| {same:,} of {len(lines):,} | {score:.2f} | {score - ours:+.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", metavar="RUN")
    table = [row for run in parser.parse_args().runs for row in rows(run)]
    print("| Run | Norm | Run by | Same as ours | BLEU | Difference |")
    print("|---|---|---|---|---|---|", *table, sep="\n")


if __name__ == "__main__":
    main()
