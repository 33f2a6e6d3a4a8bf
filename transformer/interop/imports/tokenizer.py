"""Reads a checkpoint's tokenizer, from whichever files hold it, as an `Imported` vocabulary."""

import json
from typing import Any

from transformer.data.tokenizers.imported import VERSION, Imported
from transformer.errors import UserError, require
from transformer.interop.imports.checkpoint import Checkpoint, Family
from transformer.interop.imports.tokenizer_classes import CLASSES, BuiltTokenizer, TokenizerSettings


def read_vocabulary(checkpoint: Checkpoint, family: Family, task: str) -> Imported:
    """Returns a vocabulary that gives the ids of the checkpoint's `AutoTokenizer`."""
    try:
        return _read(checkpoint, family, task)
    except UserError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower.
        message = f"Cannot read the tokenizer of {checkpoint.name} ({error!r}). Save it again."
        raise UserError(message) from None


def _read(checkpoint: Checkpoint, family: Family, task: str) -> Imported:
    settings = TokenizerSettings.read(checkpoint)
    size = checkpoint.setting("vocab_size")
    name = settings.values.get("tokenizer_class") or checkpoint.settings.get("tokenizer_class")
    name = (name or family.tokenizer).removesuffix("Fast")
    require(
        name in CLASSES,
        f"The tokenizer of {checkpoint.name} is a {name}, which splits text in a way of its own "
        f"and cannot be imported. These can: {', '.join(CLASSES)}.",
    )
    require(
        task != "classification" or settings.values.get("truncation_side", "right") == "right",
        f"The tokenizer of {checkpoint.name} has truncation_side='left', and a classifier here "
        "keeps the start of a long text. Remove that from tokenizer_config.json to accept this.",
    )
    built = CLASSES[name](checkpoint, settings)
    ids = family.special_tokens(checkpoint, built.ids)
    if "pieces" in built.saved:
        ids["unknown"] = built.ids["unk"]
    saved = {
        "version": VERSION,
        "size": size,
        "ids": ids,
        "split_special_tokens": bool(settings.values.get("split_special_tokens")),
        "unwritable": [ids["pad"], ids["bos"], *checkpoint.suppressed()],
        **built.saved,
    }
    if task == "language_model":  # Its end token ends a document, and not a line.
        plain = _vocabulary(saved)
        breaks = (i for i in plain.encode(["a\nb"])[0] if plain.decode([[i]]) == ["\n"])
        saved |= {
            "ids": ids | {"line_end": next(breaks, ids["eos"])},
            "prompt_start": built.frame[0],
            "stop_ids": checkpoint.end_ids(),
            "unwritable": checkpoint.suppressed(),
        }
    vocabulary = _vocabulary(saved)
    require(
        max(vocabulary.known - 1, *ids.values(), *vocabulary.unwritable) < size,
        f"The tokenizer of {checkpoint.name} has ids beyond the model's {size:,} embeddings. Save "
        "the model with the tokenizer that it was trained with.",
    )
    _check_frame(checkpoint, built, vocabulary, task)
    return vocabulary


def _check_frame(
    checkpoint: Checkpoint, built: BuiltTokenizer, vocabulary: Imported, task: str
) -> None:
    """Refuses a tokenizer that puts other tokens around a text than the task does."""
    frames = {"language_model": (built.frame[0], []), "translation": ([], [vocabulary.eos_id])}
    ours = frames.get(task, ([vocabulary.bos_id], [vocabulary.eos_id]))

    def shown(before: list[int], after: list[int]) -> str:
        return " ".join([*vocabulary.pieces(before), "TEXT", *vocabulary.pieces(after)])

    require(
        built.frame == ours,
        f"The tokenizer of {checkpoint.name} makes `{shown(*built.frame)}` of a text, and a "
        f"{task} run reads `{shown(*ours)}`. Save the model with a tokenizer that does so.",
    )


def _vocabulary(saved: dict[str, Any]) -> Imported:
    return Imported(json.dumps(saved).encode())
