"""What the rest of the code asks of a tokeniser, and learning and loading our own two kinds."""

import collections
import hashlib
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import sentencepiece

from transformer.data.tokenizers import imported
from transformer.errors import UserError, require

SUBWORDS_FILE = "vocabulary.model"
RESERVED = 4 + 256  # Padding, start, end and unknown; then the bytes.
SAMPLED_CHARACTERS = 1000  # In a part of a line. SentencePiece skips a text of over 4,192 bytes.
SYMBOLS_FILE = "vocabulary.symbols.json"
SPECIAL = ("<pad>", "<s>", "</s>", "<unk>")
UNKNOWN = SPECIAL.index("<unk>")


class Vocabulary(Protocol):
    size: int
    pad_id: int
    bos_id: int
    eos_id: int
    unwritable: tuple[int, ...]  # Ids that a decoder must never emit.
    fingerprint: str  # A hash of the content.

    def encode(self, lines: Sequence[str], is_target: bool = False) -> list[list[int]]:
        """Returns the ids of each line, with no special ids. Marian splits a target differently."""

    def unknown(self, lines: Sequence[str], is_target: bool = False) -> list[str]:
        """Returns the text of each token that is read as unknown, unless it was typed as such."""

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]: ...

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Returns a label for each id."""

    def files(self) -> dict[str, bytes]:
        """Returns the files, by name, from which `load_vocabulary` gives this one back."""


class Subwords:
    """A `Vocabulary` of byte-pair subwords by SentencePiece. What has no piece is spelt in bytes.

    Decoding gives back the text in NFC, except that U+2581 becomes a space.
    """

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

    def encode(self, lines: Sequence[str], is_target: bool = False) -> list[list[int]]:
        return self._processor.encode([unicodedata.normalize("NFC", line) for line in lines])

    def unknown(self, lines: Sequence[str], is_target: bool = False) -> list[str]:
        return []

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._processor.decode([int(i) for i in line]) for line in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._processor.id_to_piece(int(i)) for i in ids]

    def files(self) -> dict[str, bytes]:
        return {SUBWORDS_FILE: self._model}


class Symbols:
    """A `Vocabulary` of whole characters or words, in NFC. What has no entry becomes `<unk>`.

    Words are split at white space. Among them `<unk>` is an ordinary one, as in the Penn Treebank:
    it is read, predicted and written. The other special names are text like any other.
    """

    pad_id, bos_id, eos_id, unknown_id = 0, 1, 2, UNKNOWN

    def __init__(self, content: bytes) -> None:
        try:
            stored = json.loads(content)
            self.unit, symbols = stored["unit"], stored["symbols"]
            self._ids = {symbol: i for i, symbol in enumerate(symbols, len(SPECIAL))}
        except (KeyError, TypeError) as error:
            raise ValueError("Not a list of symbols.") from error
        self._content, self._labels = content, [*SPECIAL, *symbols]
        self.size = len(self._labels)
        unknown = () if self.unit == "words" else (UNKNOWN,)
        self.unwritable: tuple[int, ...] = (self.pad_id, self.bos_id, *unknown)
        self.fingerprint = hashlib.sha256(content).hexdigest()

    def encode(self, lines: Sequence[str], is_target: bool = False) -> list[list[int]]:
        find = self._ids.get
        return [[find(symbol, UNKNOWN) for symbol in _split(line, self.unit)] for line in lines]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        between = " " if self.unit == "words" else ""
        return [between.join(self.pieces([i for i in line if i >= UNKNOWN])) for line in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._labels[i] for i in ids]

    def files(self) -> dict[str, bytes]:
        return {SYMBOLS_FILE: self._content}

    def unknown(self, lines: Sequence[str], is_target: bool = False) -> list[str]:
        symbols = (symbol for line in lines for symbol in _split(line, self.unit))
        return [x for x in symbols if x not in self._ids and x != SPECIAL[UNKNOWN]]


def check_size(unit: str, size: int) -> None:
    fewest = RESERVED + 4 if unit == "bpe" else len(SPECIAL) + 1
    reason = f"{len(SPECIAL)} entries go to the special ids, and with bpe 256 to the bytes"
    require(size >= fewest, f"data.vocab_size must be at least {fewest}, not {size}: {reason}.")


def train_subwords(lines: Iterable[str], size: int, parts: int = 1) -> Subwords:
    """Learns at most `size` pieces from the first `parts` parts of each line, always the same."""
    step = SAMPLED_CHARACTERS
    sample = [x[i : i + step] for x in lines for i in range(0, len(x), step)[:parts]]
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


def count_symbols(lines: Iterable[str], unit: str, size: int) -> Symbols:
    """Returns the commonest "characters" or "words", at most `size` with the special ones."""
    counts = collections.Counter(symbol for line in lines for symbol in _split(line, unit))
    del counts[SPECIAL[UNKNOWN]]
    symbols = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))[: size - len(SPECIAL)]
    return Symbols(json.dumps({"unit": unit, "symbols": symbols}, ensure_ascii=False).encode())


def _split(line: str, unit: str) -> Sequence[str]:
    line = unicodedata.normalize("NFC", line)
    return line.split() if unit == "words" else line


# A file's name tells the kind. Each loader raises ValueError for damaged bytes.
LOADERS: dict[str, Callable[[bytes], Vocabulary]] = {
    SUBWORDS_FILE: Subwords,
    SYMBOLS_FILE: Symbols,
    imported.FILE: imported.Imported,
}


def load_vocabulary(folder: Path) -> Vocabulary:
    for name, load in LOADERS.items():
        if (path := folder / name).is_file():
            try:
                return load(path.read_bytes())
            except (OSError, ValueError):
                raise UserError(f"{path} is damaged. Restore it from a copy.") from None
    raise UserError(f"{folder} has no {' or '.join(LOADERS)}. Restore it from a copy.")
