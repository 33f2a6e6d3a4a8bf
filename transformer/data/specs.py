"""A SPEC names parallel text: path prefixes and tables, joined by commas."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data.columns import Columns
from transformer.data.store import stamp
from transformer.data.tables import read_table
from transformer.data.text import read_lines
from transformer.errors import UserError, require
from transformer.paths import local_path

Pair = tuple[str, str]


def of_split(data: ConfigDict, split: str) -> str | None:
    """The SPEC that the config gives for a split, if it gives one."""
    require(split in ("train", "dev", "test"), f"There is no split {split!r}. Choose dev or test.")
    return data[split]


@dataclasses.dataclass(frozen=True)
class PairFiles:
    """Files of sentence pairs, which can be read any number of times."""

    parts: list[list[Path]]  # Each is one table, or a source file and a target file.
    columns: Columns
    encoding: str = "utf-8-sig"

    def __iter__(self) -> Iterator[Pair]:
        """Every pair, empty ones too, without white space around its sides."""
        for paths in self.parts:
            if len(paths) == 1:
                pairs = read_table(paths[0], self.encoding, self.columns)
            else:
                pairs = _read_aligned(paths, self.encoding)
            empty = True
            for source, target in pairs:
                empty = False
                yield source.strip(), target.strip()
            if empty:
                raise UserError(f"{paths[0]} is empty. Give a file with sentences in it.")

    def __str__(self) -> str:
        return ", ".join(str(path) for paths in self.parts for path in paths)

    def key(self) -> object:
        """Changes whenever the pairs may have, without reading large files."""
        stamps = [[(path.suffixes, stamp(path)) for path in paths] for paths in self.parts]
        return stamps, dataclasses.astuple(self.columns), self.encoding


def locate(spec: str, columns: Columns, encoding: str) -> PairFiles:
    """The files of a SPEC, or a UserError for the first that is missing."""
    parts = [files_at(path, columns.languages) for path in paths_of(spec)]
    return PairFiles(parts, columns, encoding)


def absolute(spec: str) -> str:
    """The SPEC as seen from any folder, unless this one has a comma in its path."""
    paths = paths_of(spec)
    return ",".join(str(path if "," in str(path.absolute()) else path.absolute()) for path in paths)


def files_at(path: Path, languages: tuple[str, str]) -> list[Path]:
    """The two plain files that have this prefix, or else the table of this name."""
    sides = [plain_or_gzipped(Path(f"{path}.{language}")) for language in languages]
    if all(side.is_file() for side in sides):
        return sides
    if path.is_file():
        return [path]
    expected = " and ".join(f"{path.name}.{language}" for language in languages)
    if path.is_dir():
        raise UserError(
            f"{path} is a folder. Give a table in it, or the prefix of two plain files, such as "
            f"{path / 'train'} for train.{languages[0]} and train.{languages[1]}."
        )
    if others := sorted(
        p.name for p in path.parent.glob("*") if p.name.startswith(f"{path.name}.")
    ):
        raise UserError(
            f"{path.parent} has {', '.join(others[:8])}, but {expected} are needed. "
            "Check data.source_lang and data.target_lang, or give a table's whole name."
        )
    raise UserError(f"There is no file {path}, nor {expected} beside it. Check the path.")


def plain_or_gzipped(path: Path) -> Path:
    zipped = Path(f"{path}.gz")
    return zipped if zipped.is_file() and not path.is_file() else path


def paths_of(spec: str) -> list[Path]:
    if paths := [local_path(part.strip()) for part in spec.split(",") if part.strip()]:
        return paths
    raise UserError(f"{spec!r} names no files. Give a table, or the prefix of two plain files.")


def _read_aligned(paths: list[Path], encoding: str) -> Iterator[Pair]:
    pairs = itertools.zip_longest(*(read_lines(path, encoding) for path in paths))
    last = ("", "")
    for shorter, (source, target) in enumerate(pairs):
        if source is not None and target is not None:
            yield (last := (source, target))
            continue
        surplus = [
            bool((a or b or "").strip()) for a, b in itertools.chain([(source, target)], pairs)
        ]
        # Blank lines after the end do no harm, if the text of both files ends on the same line.
        if any(surplus) or bool(last[0].strip()) != bool(last[1].strip()):
            short, long = paths if source is None else paths[::-1]
            raise UserError(
                f"{short} has {shorter:,} lines but {long} has {shorter + len(surplus):,}. "
                "Each line of one must translate the same line of the other."
            )
