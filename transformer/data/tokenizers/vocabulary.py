"""What the rest of the code asks of a tokeniser, and loading the one in a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from transformer.data.tokenizers import imported, subwords, symbols
from transformer.errors import UserError


class Vocabulary(Protocol):
    size: int
    pad_id: int
    bos_id: int
    eos_id: int
    unwritable: tuple[int, ...]  # Ids that a decoder must never emit.
    fingerprint: str  # A hash of the content.

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Returns the ids of each line, with no special ids. Our own kinds bring it to NFC."""

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]: ...

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Returns a label for each id."""

    def files(self) -> dict[str, bytes]:
        """Returns the files, by name, from which `load_vocabulary` gives this one back."""


def target_encoder(vocabulary: Vocabulary) -> Callable[[Sequence[str]], list[list[int]]]:
    """Returns `encode` for the target of a translation, which Marian splits unlike the source."""
    return getattr(vocabulary, "encode_target", vocabulary.encode)


# A file's name tells the kind. Each loader raises ValueError for damaged bytes.
LOADERS: dict[str, Callable[[bytes], Vocabulary]] = {
    subwords.FILE: subwords.Subwords,
    symbols.FILE: symbols.Symbols,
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
