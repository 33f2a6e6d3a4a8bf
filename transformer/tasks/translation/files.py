"""The files of parallel text: tables, or two plain files with one prefix."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data.records import locations
from transformer.data.records.columns import Columns
from transformer.data.records.files import RecordFiles
from transformer.data.records.formats import TABLES, Reading, check_plain, without_compression
from transformer.data.records.kinds import Records
from transformer.data.records.lines import one_line, read_lines
from transformer.data.records.tables import Example
from transformer.errors import UserError
from transformer.tasks.translation.columns import PairColumns


class ParallelFiles(Records):
    noun = "pairs"

    def headings(self, data: ConfigDict) -> tuple[str, str]:
        return data.source_lang, data.target_lang

    def columns(self, data: ConfigDict) -> Columns:
        return PairColumns.of(*self.headings(data))

    def parts_at(self, data: ConfigDict, path: Path) -> list[list[Path]]:
        """Returns the tables and the pairs of files that a path names, or raises for none."""
        languages = self.headings(data)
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

    def read(self, files: RecordFiles) -> Iterator[Example]:
        """Yields each source with its references, each on one line with no space around it."""
        return files.rows(lambda paths: _read_part(files, paths))


def _read_part(files: RecordFiles, paths: list[Path]) -> Iterator[Example]:
    if len(paths) == 2:
        for source, target in _read_aligned(paths, files.reading):
            yield source.strip(), target.strip()
        return
    for texts in files.table(paths[0]).examples:
        source, *references = [one_line(text).strip() for text in texts]
        yield source, *(list(filter(None, references)) or [""])  # Some references may be missing.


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
