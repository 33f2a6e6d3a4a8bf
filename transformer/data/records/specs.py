"""The examples of a SPEC: tables, and for translation also two plain files with one prefix."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from transformer.data.records import locations
from transformer.data.records.columns import Columns
from transformer.data.records.formats import TABLES, Reading, check_plain, without_compression
from transformer.data.records.lines import one_line, read_lines
from transformer.data.records.tables import Example, read_table
from transformer.data.store import stamp
from transformer.errors import UserError, require


@dataclasses.dataclass(frozen=True)
class ExampleFiles:
    """Files of examples, which can be read any number of times."""

    parts: list[list[Path]]  # Each is one table, or a source file and a target file.
    columns: Columns
    reading: Reading = dataclasses.field(default_factory=Reading)

    def __iter__(self) -> Iterator[Example]:
        """Every example, with or without gaps. Each text is one line, with no space around it."""
        for paths in self.parts:
            example = None
            if len(paths) == 1:
                for texts in read_table(paths[0], self.reading, self.columns).examples:
                    example = tuple([one_line(text).strip() for text in texts])
                    if self.columns.languages and len(example) > 2:  # Of references, some may lack.
                        example = example[0], *(list(filter(None, example[1:])) or [""])
                    yield example
            else:
                for source, target in _read_aligned(paths, self.reading):
                    yield (example := (source.strip(), target.strip()))
            require(example is not None, f"{paths[0]} is empty. Give a file with text in it.")

    def __str__(self) -> str:
        return locations.listed([path for paths in self.parts for path in paths])

    def columns_taken(self) -> str:
        """Returns, for the log, the columns that are read from the first file."""
        [first, *other_side] = self.parts[0]
        if other_side:
            return ""
        return f" (columns {read_table(first, self.reading, self.columns).columns})"

    def key(self) -> object:
        """Changes whenever the examples may have, without reading large files."""
        stamps = [[(path.suffixes, stamp(path)) for path in paths] for paths in self.parts]
        return stamps, dataclasses.astuple(self.columns), self.reading


def locate_pairs(spec: str, columns: Columns, reading: Reading) -> ExampleFiles:
    """Returns the files of a SPEC of parallel text, or raises for the first that is missing."""
    assert columns.languages
    paths = locations.paths_of(spec)
    return ExampleFiles(
        [x for p in paths for x in _parts_at(p, columns.languages)], columns, reading
    )


def _parts_at(path: Path, languages: tuple[str, str]) -> list[list[Path]]:
    if sides := _sides(path, languages):
        return [sides]
    if (table := locations.plain_or_compressed(path)).is_file():
        return [[table]]
    if files := locations.files_within(path):
        return _grouped(files, languages)
    expected = " and ".join(f"{path.name}.{language}" for language in languages)
    if others := sorted(
        p.name for p in path.parent.glob("*") if p.name.startswith(f"{path.name}.")
    ):
        raise UserError(
            f"{path.parent} has {', '.join(others[:8])}, but {expected} are needed. "
            "Check data.source_lang and data.target_lang, or give a table's whole name."
        )
    raise UserError(f"There is no file {path}, nor {expected} beside it. Check the path.")


def _sides(prefix: Path, languages: tuple[str, str]) -> list[Path] | None:
    sides = [locations.plain_or_compressed(Path(f"{prefix}.{x}")) for x in languages]
    return sides if all(side.is_file() for side in sides) else None


def _grouped(files: list[Path], languages: tuple[str, str]) -> list[list[Path]]:
    """Returns the tables among the files, and once each the two sides of the others."""
    parts: dict[Path, list[Path]] = {}
    for file in files:
        plain = without_compression(file)
        if plain.suffix.lower() in ("", ".txt", *TABLES) and plain.suffix[1:] not in languages:
            parts[file] = [file]
        elif sides := _sides(plain.with_suffix(""), languages):
            parts[sides[0]] = sides
        else:
            raise UserError(
                f"{file} is neither a table nor one of {plain.stem}.{languages[0]} and "
                f"{plain.stem}.{languages[1]}, side by side. Check data.source_lang and "
                "data.target_lang, or leave it out with a glob."
            )
    return list(parts.values())


def _read_aligned(paths: list[Path], reading: Reading) -> Iterator[tuple[str, str]]:
    for path in paths:
        check_plain(path, reading)
    pairs = itertools.zip_longest(*(read_lines(path, reading.encoding) for path in paths))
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
