"""The files of one split, which can be read any number of times."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from transformer.data.records.columns import Columns
from transformer.data.records.formats import Reading, check_plain, format_of
from transformer.data.records.lines import read_lines
from transformer.data.records.tables import Example, Table, read_table
from transformer.data.store import stamp
from transformer.errors import require


@dataclasses.dataclass(frozen=True)
class RecordFiles:
    parts: list[list[Path]]  # Each is one table, or plain files that are read side by side.
    columns: Columns
    reading: Reading
    read: Callable[["RecordFiles"], Iterator[Any]]  # The task's `Records.read`.

    def __iter__(self) -> Iterator[Any]:
        return self.read(self)

    def __str__(self) -> str:
        paths = [path for part in self.parts for path in part]
        more = f" and {len(paths) - 4:,} more files" if len(paths) > 4 else ""
        return ", ".join(map(str, paths[:4])) + more

    def table(self, path: Path) -> Table:
        """Opens a file. Where one field is wanted, each line of a plain file is an example."""
        reading = self.reading
        if self.columns.fewest > 1 or (reading.strict and format_of(path, reading) != "text"):
            return read_table(path, reading, self.columns)
        check_plain(path, reading)
        return Table("", zip(read_lines(path, reading.encoding)))

    def rows(
        self, read: Callable[[list[Path]], Iterator[Example]] | None = None
    ) -> Iterator[Example]:
        """Yields the cells of every table, or what `read` finds in each part. None may be empty."""
        for part in self.parts:
            rows = read(part) if read else self.table(part[0]).examples
            first = next(rows, ())
            require(bool(first), f"{part[0]} is empty. Give a file with text in it.")
            yield first
            yield from rows

    def described(self) -> str:
        """Returns the files' names for the log, with the columns that are read from the first."""
        [first, *other_sides] = self.parts[0]
        columns = "" if other_sides else self.table(first).columns
        return f"{self} (columns {columns})" if columns else str(self)

    def key(self) -> object:
        """Returns a value that changes whenever the examples may have. Reads no large file."""
        stamps = [[(path.suffixes, stamp(path)) for path in part] for part in self.parts]
        return stamps, dataclasses.astuple(self.columns), self.reading
