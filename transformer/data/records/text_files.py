"""The lines of running text in plain files, or in one column of tables and records."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data.records import headings, locations
from transformer.data.records.columns import Columns
from transformer.data.records.formats import Reading, check_plain, format_of
from transformer.data.records.lines import read_lines
from transformer.data.records.tables import Table, read_table
from transformer.data.store import stamp
from transformer.errors import require


@dataclasses.dataclass(frozen=True)
class TextFiles:
    paths: Sequence[Path]
    reading: Reading = dataclasses.field(default_factory=Reading)
    column: str | None = None  # data.columns, for those that are tables.
    insists: bool = False  # Whether it was given for these very files.

    @classmethod
    def locate(cls, data: ConfigDict, spec: str, *, insists: bool = False) -> "TextFiles":
        return cls(locations.files_of(spec), Reading.of(data), data.columns, insists)

    def __iter__(self) -> Iterator[str]:
        """Every line, blank ones too, as it stands."""
        has_text = False
        for path in self.paths:
            for line in self._lines(path):
                has_text = has_text or bool(line.strip())
                yield line
        require(has_text, f"{self} is empty. Give a file with text in it.")

    def __str__(self) -> str:
        return locations.listed(self.paths)

    def columns_taken(self) -> str:
        table = self._table(self.paths[0])
        return f" (column {table.columns})" if table else ""

    def key(self) -> object:
        stamps = [(path.suffixes, stamp(path)) for path in self.paths]
        return stamps, self.reading, self.column, self.insists

    def _table(self, path: Path) -> Table | None:
        if not self.reading.strict or format_of(path, self.reading) == "text":
            return None
        layouts, unused = headings.for_texts(pairs=False), f"{headings.REMARKS}|title|url|source"
        columns = Columns("the text", layouts, self.column, unused=unused, insists=self.insists)
        return read_table(path, self.reading, columns)

    def _lines(self, path: Path) -> Iterator[str]:
        if not (table := self._table(path)):
            check_plain(path, self.reading)
            return read_lines(path, self.reading.encoding)
        texts = (text.replace("\r\n", "\n").removesuffix("\n") for [text] in table.examples)
        return (line for text in texts for line in text.split("\n"))
