"""The weights and the input of each decoding work, in every system's format."""

from pathlib import Path
from typing import Any

import transformer
from benchmarks.speed import corpus
from benchmarks.speed.works import DECODING_BATCHES, EVEN
from transformer.data.records.files import read_lines
from transformer.interop.exports import export_ctranslate2, export_huggingface
from transformer.plugins import TASKS
from transformer.runs.folder import RunFolder
from transformer.runs.weights import write_finished_run
from transformer.training.parameters import initial_params
from transformer.training.resolve import resolved


def prepare_even(folder: Path, size: str) -> None:
    """A model with random weights, which never ends a sentence before its limit."""
    config = resolved(corpus.config_for(size))
    config.decode.extra_length = 0
    examples, task = corpus.examples(config, "real"), TASKS["translation"]
    vocabulary = examples.assets
    objective: Any = task.objective(config, vocabulary)
    params = initial_params(objective, 0)
    (folder / "run").mkdir(parents=True)
    write_finished_run(RunFolder(folder / "run"), config, vocabulary, params, {})

    sources = vocabulary.encode([source for source, _ in examples.dev])
    cut = vocabulary.decode([ids[: EVEN - 1] for ids in sources])
    lines = [line for line in cut if len(vocabulary.encode([line])[0]) == EVEN - 1]
    _export(transformer.load(folder / "run"), lines[: max(DECODING_BATCHES["cuda"])], folder)


def prepare_real(folder: Path, run: Path, file: Path, most: int | None) -> None:
    """A trained run, and the file's first lines or all of them."""
    folder.mkdir()
    (folder / "run").symlink_to(run.absolute())
    _export(transformer.load(run), list(read_lines(file, "utf-8-sig"))[:most], folder)


def _export(translator: Any, lines: list[str], folder: Path) -> None:
    export_ctranslate2(translator, folder / "ctranslate2")
    export_huggingface(translator, folder / "huggingface")
    (folder / "input.txt").write_text("\n".join(lines), "utf-8")
