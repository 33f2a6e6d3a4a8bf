"""Exports a translator as a folder that another toolkit runs. This needs no PyTorch."""

import contextlib
import importlib.util
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from transformer.console import log
from transformer.errors import nearest, require
from transformer.files import PARTIAL
from transformer.interop.exports import huggingface
from transformer.interop.exports.weights import check_known
from transformer.paths import local_path
from transformer.tasks.translation.predictor import Translator

QUANTIZATIONS = ("float32", "int8")
# An export is written in a hidden folder, which is renamed once it is whole and then emptied.
WRITING, MOVING = ".export.", f".export.whole{PARTIAL}"
FILES = """
    README.md config.json generation_config.json model.bin model.safetensors shared_vocabulary.json
    source.spm target.spm tokenizer.json tokenizer_config.json vocab.json vocabulary.model
""".split()  # noqa: SIM905


def export_ctranslate2(
    translator: Translator, folder: str | Path, quantization: str | None = None
) -> None:
    """Writes a folder for `ctranslate2.Translator`, with the tokeniser beside the weights."""
    quantization = quantization or "float32"
    hint = nearest(quantization, QUANTIZATIONS)
    require(quantization in QUANTIZATIONS, f"There is no quantization {quantization!r}. {hint}")
    require(
        importlib.util.find_spec("ctranslate2") is not None,
        "This format needs the ctranslate2 package: pip install ctranslate2.",
    )
    from transformer.interop.exports import ctranslate

    with _exporting(translator, local_path(folder)) as partial:
        ctranslate.write(translator, partial, quantization)


def export_huggingface(translator: Translator, folder: str | Path) -> None:
    """Writes a folder for `AutoTokenizer` and `AutoModelForSeq2SeqLM`."""
    with _exporting(translator, local_path(folder)) as partial:
        huggingface.write(translator, partial)


@contextlib.contextmanager
def _exporting(translator: Translator, folder: Path) -> Iterator[Path]:
    """Yields a place to write, whose files move to `folder` once all of them are whole."""
    require(isinstance(translator, Translator), "Only a translation run can be exported.")
    require(not translator.others, "An ensemble cannot be exported. Export one run at a time.")
    check_known(translator)
    _clear(folder)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(PARTIAL, WRITING, folder))
    try:
        yield partial
    except BaseException:
        shutil.rmtree(partial)
        for path in created:
            path.rmdir()
        raise
    whole = partial.rename(folder / MOVING)
    for file in list(whole.iterdir()):
        file.rename(folder / file.name)
    whole.rmdir()
    if prefix := translator.config.data.source_prefix:
        log.info(f"The `translate` of its README.md puts {prefix!r} before every source.")


def _clear(folder: Path) -> None:
    """Removes what a killed export left. Refuses a folder that holds anything else."""
    hidden = list(folder.glob(f"{WRITING}*{PARTIAL}"))
    moved = [folder / name for name in FILES] if folder / MOVING in hidden else []
    require(
        not folder.exists() or (folder.is_dir() and set(folder.iterdir()) <= {*hidden, *moved}),
        f"{folder} already exists, and is not an empty folder. Choose another, or remove it.",
    )
    for file in moved:
        file.unlink(missing_ok=True)
    for path in hidden:
        shutil.rmtree(path)
