"""A translator as a folder that another toolkit runs. Writing one needs no PyTorch."""

import importlib.util
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformer.config import default_config
from transformer.console import log
from transformer.errors import nearest, require
from transformer.interop.exports import huggingface
from transformer.models.transformer import Transformer
from transformer.paths import local_path
from transformer.runs.files import PARTIAL
from transformer.tasks.translation.translator import Translator

QUANTIZATIONS = ("float32", "int8")
# The fields that both exporters express, refuse or can ignore. One added to the model is not here.
KNOWN = """
    vocab_size d_model d_ff num_heads d_key d_value encoder_layers decoder_layers dropout
    attention_dropout norm norm_kind norm_epsilon positions max_positions activation gated
    tie_embeddings scale_embeddings embedding_norm attention_bias feed_forward_bias output_bias
    token_types dtype kernels remat
""".split()  # noqa: SIM905


def export_ctranslate2(
    translator: Translator, folder: str | Path, quantization: str | None = None
) -> None:
    """For `ctranslate2.Translator`, with the SentencePiece model beside the weights."""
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
    """For `AutoTokenizer` and `AutoModelForSeq2SeqLM`."""
    with _exporting(translator, local_path(folder)) as partial:
        huggingface.write(translator, partial)


@contextmanager
def _exporting(translator: Translator, folder: Path) -> Iterator[Path]:
    """A place to write, whose files move to `folder` once all of them are whole."""
    require(isinstance(translator, Translator), "Only a translation run can be exported.")
    require(not translator.others, "An ensemble cannot be exported. Export one run at a time.")
    architecture = translator.config.model.architecture
    require(
        isinstance(translator.model, Transformer),
        f"Only a Transformer can be exported, not model.architecture={architecture}.",
    )
    for name, value in vars(translator.model.config).items():
        usable = name in KNOWN or value == default_config().model[name]
        require(usable, f"No format can express model.{name}={value}.")
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} already exists, and is not an empty folder. Choose another, or remove it.",
    )
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(PARTIAL, ".export.", existing) as partial:
        yield Path(partial)
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(partial).iterdir():
            file.rename(folder / file.name)
    if prefix := translator.config.data.source_prefix:
        log.warning(f"Put {prefix!r} before every source, as the export's README.md does.")
