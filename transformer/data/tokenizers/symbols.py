"""Vocabularies of whole characters or whole words. What has no entry becomes the unknown token."""

import collections
import hashlib
import json
import unicodedata
from collections.abc import Iterable, Sequence

from transformer.errors import require

FILE = "vocabulary.symbols.json"
SPECIAL = ("<pad>", "<s>", "</s>", "<unk>")
UNKNOWN = SPECIAL.index("<unk>")
SMALLEST = len(SPECIAL) + 1


class Symbols:
    """A `Vocabulary`. Words are split at white space, and come back with one space between.

    Among words `<unk>` is an ordinary one, as the Penn Treebank has it: it is read, predicted and
    written. The other special names are text like any other.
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

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        find = self._ids.get
        return [[find(symbol, UNKNOWN) for symbol in _split(line, self.unit)] for line in lines]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        between = " " if self.unit == "words" else ""
        return [between.join(self.pieces([i for i in line if i >= UNKNOWN])) for line in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._labels[i] for i in ids]

    def files(self) -> dict[str, bytes]:
        return {FILE: self._content}

    def unknown(self, lines: Iterable[str]) -> list[str]:
        """Returns the symbols of these lines that have no entry, each as often as it occurs."""
        symbols = (symbol for line in lines for symbol in _split(line, self.unit))
        return [x for x in symbols if x not in self._ids and x != SPECIAL[UNKNOWN]]


def check_size(size: int) -> None:
    require(size >= SMALLEST, f"data.vocab_size must be at least {SMALLEST}, not {size}.")


def count_symbols(lines: Iterable[str], unit: str, size: int) -> Symbols:
    """Returns the commonest "characters" or "words", at most `size` with the special ones."""
    counts = collections.Counter(symbol for line in lines for symbol in _split(line, unit))
    del counts[SPECIAL[UNKNOWN]]
    symbols = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))[: size - len(SPECIAL)]
    return Symbols(json.dumps({"unit": unit, "symbols": symbols}, ensure_ascii=False).encode())


def _split(line: str, unit: str) -> Sequence[str]:
    line = unicodedata.normalize("NFC", line)
    return line.split() if unit == "words" else line
