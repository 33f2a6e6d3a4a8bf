"""A vocabulary as a Hugging Face tokeniser that gives the same ids."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, processors

from transformer.data import imported
from transformer.data.subwords import RESERVED, Subwords
from transformer.errors import require
from transformer.runs.files import write_json
from transformer.tasks.translation.translator import Translator

SPACE, UNKNOWN = "▁", "<unk>"


def write_tokenizer(translator: Translator, folder: Path) -> None:
    v = translator.vocabulary
    require(
        isinstance(v, Subwords | imported.Imported),
        f"Only subwords are exported, and data.tokenizer is {translator.config.data.tokenizer}. "
        "Train with data.tokenizer=bpe.",
    )
    pad, bos, eos = v.pieces([v.pad_id, v.bos_id, v.eos_id])
    special = {"pad_token": pad, "bos_token": bos, "eos_token": eos, "unk_token": UNKNOWN}
    settings = {
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": translator.max_input + 1,
        "clean_up_tokenization_spaces": False,
        "split_special_tokens": True,  # "</s>" in a sentence is ordinary text.
    }
    saved = {} if isinstance(v, Subwords) else json.loads(v.files()[imported.FILE])
    if "pieces" in saved:
        _write_marian(saved, folder)
        languages = {name: translator.config.data[name] for name in ("source_lang", "target_lang")}
        settings |= {"tokenizer_class": "MarianTokenizer", **languages}
    else:
        tokenizer = (
            Tokenizer.from_str(json.dumps(saved["tokenizer"]))
            if saved
            else _byte_pairs(v.pieces(range(v.size)))
        )
        tokenizer.add_special_tokens(list(special.values()))
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"$A {eos}", special_tokens=[(eos, v.eos_id)]
        )
        (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    write_json(folder / "tokenizer_config.json", settings | special)


def _write_marian(saved: dict[str, Any], folder: Path) -> None:
    write_json(folder / "vocab.json", {piece: i for i, piece in enumerate(saved["pieces"])})
    for side in "source", "target":
        (folder / f"{side}.spm").write_bytes(base64.b64decode(saved[side]))


def _byte_pairs(pieces: Sequence[str]) -> Tokenizer:
    """What `Subwords` does, in the terms of the `tokenizers` library."""
    ids, merges = {piece: i for i, piece in enumerate(pieces)}, _merges(pieces[RESERVED:])
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=UNKNOWN, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.Prepend(SPACE), normalizers.Replace(" ", SPACE)]
    )
    spelling = decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*spelling, decoders.Strip(" ", left=1)])
    return tokenizer


def _merges(pieces: Sequence[str]) -> list[tuple[str, str]]:
    """SentencePiece joins whichever neighbours make its earliest piece, however that is split."""
    known = set(pieces)
    splits = ((piece[:i], piece[i:]) for piece in pieces for i in range(1, len(piece)))
    return [split for split in splits if known.issuperset(split)]
