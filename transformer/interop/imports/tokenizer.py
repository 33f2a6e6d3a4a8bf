"""A checkpoint's tokenizer, in whichever files it was saved, as one `Imported` vocabulary."""

import base64
import json
from typing import Any

import sentencepiece
from tokenizers import implementations

from transformer.data.imported import Imported
from transformer.errors import UserError, require
from transformer.interop.imports.checkpoint import Checkpoint


def read_vocabulary(checkpoint: Checkpoint, special: dict[str, int | str]) -> Imported:
    """`special` gives each role's id, or its piece."""
    size = checkpoint.setting("vocab_size")
    try:
        saved = _definition(checkpoint)
        ids = {role: _id(saved, token) for role, token in special.items()}
        if "pieces" in saved:
            ids["unknown"] = _id(saved, "<unk>")
        vocabulary = Imported(json.dumps({"size": size, "ids": ids, **saved}).encode())
    except UserError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UserError(
            f"Cannot read the tokenizer of {checkpoint.name} ({error!r}). Save it again."
        ) from None
    require(
        max(vocabulary.known - 1, *ids.values()) < size,
        f"The tokenizer of {checkpoint.name} has ids beyond the model's {size:,} embeddings. Save "
        "the model with the tokenizer that it was trained with.",
    )
    return vocabulary


def _definition(checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.has("source.spm"):
        ids = checkpoint.json("vocab.json")
        pieces = {number: piece for piece, number in ids.items()}
        in_order = [pieces.get(i, "") for i in range(max(pieces) + 1)]
        return _pieces(in_order, checkpoint.read("source.spm"), checkpoint.read("target.spm"))
    if checkpoint.has("tokenizer.json"):
        return {"tokenizer": checkpoint.json("tokenizer.json")}
    if checkpoint.has("spiece.model"):
        model = checkpoint.read("spiece.model")
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        return _pieces(processor.id_to_piece(list(range(len(processor)))), model, model)
    return {"tokenizer": json.loads(_from_lists(checkpoint).to_str())}


def _from_lists(checkpoint: Checkpoint) -> implementations.BaseTokenizer:
    """What transformers saved before there was a tokenizer.json."""
    folder = checkpoint.folder
    if checkpoint.has("vocab.txt"):
        lowercase = tokenizer_settings(checkpoint).get("do_lower_case", True)
        return implementations.BertWordPieceTokenizer(f"{folder}/vocab.txt", lowercase=lowercase)
    require(
        checkpoint.has("vocab.json") and checkpoint.has("merges.txt"),
        f"{checkpoint.name} has no tokenizer. Save it beside the model, with save_pretrained.",
    )
    tokenizer = implementations.ByteLevelBPETokenizer(
        f"{folder}/vocab.json", f"{folder}/merges.txt"
    )
    if tokenizer.token_to_id("<|endoftext|>") is not None:
        tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def tokenizer_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    file = "tokenizer_config.json"
    return checkpoint.json(file) if checkpoint.has(file) else {}


def _pieces(pieces: list[str], source: bytes, target: bytes) -> dict[str, Any]:
    models = {"source": source, "target": target}
    return {"pieces": pieces} | {side: base64.b64encode(x).decode() for side, x in models.items()}


def _id(saved: dict[str, Any], token: int | str) -> int:
    if not isinstance(token, str):
        return int(token)
    if "pieces" in saved:
        return saved["pieces"].index(token)
    added = {one["content"]: one["id"] for one in saved["tokenizer"]["added_tokens"]}
    return added[token] if token in added else saved["tokenizer"]["model"]["vocab"][token]
