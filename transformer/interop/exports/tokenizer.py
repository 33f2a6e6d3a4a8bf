"""A SentencePiece vocabulary as a Hugging Face tokeniser that gives the same ids."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, processors

from transformer.data.subwords import RESERVED, Subwords
from transformer.runs.files import write_json

SPACE, UNKNOWN = "▁", "<unk>"


def write_tokenizer(vocabulary: Subwords, folder: Path, max_length: int) -> None:
    pieces = vocabulary.pieces(range(vocabulary.size))
    pad, bos, eos = vocabulary.pieces([vocabulary.pad_id, vocabulary.bos_id, vocabulary.eos_id])
    special = {"pad_token": pad, "bos_token": bos, "eos_token": eos, "unk_token": UNKNOWN}
    ids = {piece: i for i, piece in enumerate(pieces)}

    merges = _merges(pieces[RESERVED:])
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=UNKNOWN, byte_fallback=True))
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.Prepend(SPACE), normalizers.Replace(" ", SPACE)]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {eos}", special_tokens=[(eos, vocabulary.eos_id)]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(SPACE, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": max_length,
        "clean_up_tokenization_spaces": False,
        "split_special_tokens": True,  # "</s>" in a sentence is ordinary text.
    }
    write_json(folder / "tokenizer_config.json", settings | special)


def _merges(pieces: Sequence[str]) -> list[tuple[str, str]]:
    """SentencePiece joins whichever neighbours make its earliest piece, however that is split."""
    known = set(pieces)
    splits = ((piece[:i], piece[i:]) for piece in pieces for i in range(1, len(piece)))
    return [split for split in splits if known.issuperset(split)]
