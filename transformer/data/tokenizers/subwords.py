"""Byte-pair subwords by SentencePiece. What has no piece is spelt in bytes, so nothing is lost."""

import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import sentencepiece

from transformer.errors import UserError

FILE = "vocabulary.model"
RESERVED = 4 + 256  # Padding, start, end and unknown; then the bytes.
SMALLEST = RESERVED + 4
SAMPLED_CHARACTERS = 1000  # Of a line. SentencePiece would skip a line of over 4,192 bytes.


class Subwords:
    """A `Vocabulary`. Decoding gives back the NFC text, except that U+2581 becomes a space."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor()
        try:
            processor.LoadFromSerializedProto(model)
        except RuntimeError as error:
            raise ValueError("Not a SentencePiece model.") from error
        self.size: int = processor.get_piece_size()
        self.pad_id: int = processor.pad_id()
        self.bos_id: int = processor.bos_id()
        self.eos_id: int = processor.eos_id()
        # A line break in an output would shift every line after it.
        breaks = processor.piece_to_id(["<0x0A>", "<0x0D>"])
        self.unwritable: tuple[int, ...] = (self.pad_id, self.bos_id, processor.unk_id(), *breaks)
        self.fingerprint = hashlib.sha256(model).hexdigest()

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self._processor.encode([unicodedata.normalize("NFC", line) for line in lines])

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._processor.decode([int(i) for i in line]) for line in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._processor.id_to_piece(int(i)) for i in ids]

    def files(self) -> dict[str, bytes]:
        return {FILE: self._model}


def check_size(size: int) -> None:
    if size < SMALLEST:
        raise UserError(
            f"data.vocab_size must be at least {SMALLEST}, not {size}: {RESERVED} entries go to "
            "the special ids and the bytes."
        )


def train_subwords(lines: Iterable[str], size: int) -> Subwords:
    """Learns at most `size` pieces, as the text allows. The same lines give the same pieces."""
    check_size(size)
    sample = [line[:SAMPLED_CHARACTERS] for line in lines]
    # Half the entries are kept for merges. In Chinese, that may leave rare characters to bytes.
    if rare := _characters_by_frequency(sample)[(size - RESERVED) // 2 :]:
        pattern = re.compile(f"[{re.escape(rare)}]")
        sample = [pattern.sub(" ", line) for line in sample]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        pad_id=0,
        bos_id=1,
        eos_id=2,
        unk_id=3,
        num_threads=1,  # The model's bytes record this number.
        minloglevel=2,
    )
    return Subwords(model.getvalue())


def _characters_by_frequency(lines: list[str], chunk: int = 50_000) -> str:
    counts = np.zeros(0x110000, np.int64)
    for start in range(0, len(lines), chunk):
        codes = np.frombuffer("".join(lines[start : start + chunk]).encode("utf-32-le"), "<u4")
        counts += np.bincount(codes, minlength=len(counts))
    seen = np.flatnonzero(counts)
    return "".join(map(chr, seen[np.argsort(-counts[seen], kind="stable")]))
