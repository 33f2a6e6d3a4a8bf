"""The examples of a table, in the columns that a task wants, and splitting CSV and TSV."""

import collections
import contextlib
import csv
import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from transformer.data.records import objects
from transformer.data.records.columns import HEAD_ROWS, Columns, Example, Places, Table, is_prose
from transformer.data.records.files import MAX_CHARACTERS, Reading, joined, read_lines
from transformer.data.store import stamp
from transformer.errors import UserError, require

Row = tuple[int, list[str]]  # The line number and the cells.

TITLE_ROWS = 20  # A header is looked for in so many rows.
QUOTED_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?=\t|\Z)|[^"\t]*+(?=\t|\Z)')


class Layout(NamedTuple):
    first_line: int
    width: int
    places: Places
    header: list[str] | None


def read_table(path: Path, reading: Reading, columns: Columns) -> Table:
    """Returns a file's examples in the wanted columns. A file of no other format is TSV."""
    form = reading.format_of(path)
    if form == "parquet":
        return objects.from_records(objects.read_parquet(path), columns)
    if form == "jsonl":
        return objects.from_records(objects.read_json(path, reading.encoding), columns)
    reading.check_plain(path)
    decides = reading.strict and not reading.format
    quoted = form == "csv" or (decides and _is_quoted(path, reading.encoding, str(stamp(path))))
    rows = functools.partial(_read_rows, path, reading.encoding, quoted=quoted)
    # A tie goes to the first, and the comma is the likeliest to be part of the text.
    heads = {mark: _head_of(rows(mark)) for mark in ("\t;|," if form == "csv" else "\t")}
    for delimiter, head in heads.items():
        if layout := _under_header(str(path), head, columns):
            return _from_cells(path, rows, delimiter, layout)
    delimiter = max(heads, key=lambda mark: _regularity(heads[mark]))
    if len(heads[delimiter]) < HEAD_ROWS:
        collections.deque(rows(delimiter), 0)  # If bad quotes cut the head short, this says so.
    if not heads[delimiter]:
        return Table(iter(()))
    return _from_cells(path, rows, delimiter, _by_place(path, heads[delimiter], columns))


def _from_cells(
    path: Path, rows: Callable[[str], Iterator[Row]], delimiter: str, layout: Layout
) -> Table:
    first_line, width, places, header = layout
    single = [i for [i, *_] in places] if max(map(len, places)) == 1 else None

    def examples() -> Iterator[Example]:
        for number, row in rows(delimiter):
            # In a table of one column a blank row is an empty text, which keeps its place.
            if number < first_line or row == header or (width > 1 and not any(map(str.strip, row))):
                continue
            if len(row) > width and any(map(str.strip, row[width:])):
                raise UserError(
                    f"{path}, line {number:,}, has {len(row)} columns where the table has "
                    f"{width}. Quote the text that holds the separator {delimiter!r}, or remove it."
                )
            row += [""] * (width - len(row))
            if single:
                yield tuple([row[i] for i in single])
            else:
                yield tuple(joined([row[i] for i in parts]) for parts in places)

    return Table(examples(), places, header or [str(i + 1) for i in range(width)])


def _under_header(where: str, head: list[Row], columns: Columns) -> Layout | None:
    """Returns the layout under the first row that names the columns, if only titles precede it."""
    width = statistics.mode([len(row) for _, row in head] or [0])
    for i, (number, header) in enumerate(head[:TITLE_ROWS]):
        places = columns.named_in(header)
        if not places or len(header) == 1 < width:
            continue
        below = [row for _, row in head[i + 1 :] if row != header]
        above = [line for line, row in head[:i] if _is_like(row, below or [header], len(header))]
        is_certain = columns.is_unmistakable(header)
        if columns.strict and (len(above) > 2 or (number - 1 in above and not is_certain)):
            require(
                not is_certain and places == [[i] for i in range(len(header))],
                f"{where} has rows of data above the header in line {number:,}. Move the header "
                "to the top, or remove what is above it.",
            )
            return None  # These are words of the text, such as Input and Output in a glossary.
        return Layout(number, len(header), columns.under(header, below, where), header)
    return None


def _is_like(row: Sequence[str], others: Sequence[Sequence[str]], width: int) -> bool:
    columns = ([other[i] for other in others if i < len(other)] for i in range(width))
    is_full = len(row) == width and all(map(str.strip, row))
    return is_full and all(is_prose([x]) == is_prose(c) for x, c in zip(row, columns, strict=True))


def _by_place(path: Path, head: list[Row], columns: Columns) -> Layout:
    full = [row for row in head if sum(bool(cell.strip()) for cell in row[1]) > 1]
    if 3 * len(full) < len(head):
        require(
            columns.fewest == 1,
            f"{path} has only one column, and {columns.wanted} are needed. Give a TSV, CSV, JSON "
            "Lines or Parquet file with that extension, or set data.format. Two plain files go by "
            "their prefix: corpus/train for corpus/train.en and corpus/train.de.",
        )
        title, *texts = (row[0] for _, row in head)
        if columns.is_header([title]) or (title.strip().isidentifier() and is_prose(texts)):
            raise columns.in_doubt(str(path), head[0][1])
        return Layout(1, 1, [[0]], None)
    width = statistics.mode(len(row) for _, row in full)
    (start, first), *rest = itertools.dropwhile(lambda row: len(row[1]) < width, full)
    header = first if columns.is_header(first) else None
    if header and not columns.numbered:
        raise columns.in_doubt(str(path), first)
    places = columns.by_place([first[:width], *(row for _, row in rest)], str(path))
    # Above the first full row, a lone cell is a title; a row with a gap is an example with a gap.
    top = next(number for number, row in head if len(row) > 1)
    return Layout(start if header else top, width, places, header)


class BadQuotes(UserError):
    """Quotes that are not valid CSV. The file is at fault, or the delimiter is the wrong one."""


def _read_rows(path: Path, encoding: str, delimiter: str, *, quoted: bool) -> Iterator[Row]:
    lines = read_lines(path, encoding)
    if quoted:
        return _unquoted(path, lines, delimiter)
    return enumerate((line.split(delimiter) for line in lines), 1)


def _head_of(rows: Iterable[Row]) -> list[Row]:
    """Returns the first rows that are not blank, as far as they can be read."""
    head: list[Row] = []
    with contextlib.suppress(BadQuotes):
        head.extend(itertools.islice((r for r in rows if any(map(str.strip, r[1]))), HEAD_ROWS))
    return head


def _regularity(head: list[Row]) -> int:
    """Returns how many rows agree on a width above one."""
    widths = [len(cells) for _, cells in head if len(cells) > 1]
    return widths.count(statistics.mode(widths)) if widths else 0


@functools.lru_cache(maxsize=4096)  # A corpus is read several times.
def _is_quoted(path: Path, encoding: str, version: str) -> bool:
    """Whether a TSV is quoted as spreadsheets, Python and R write it. Else its quotes are text.

    Every quote in the file must fit that form, and some must have had a reason: a quote or a line
    break inside, or a habit of quoting every row, or just the cells with commas. The `version`
    of the file only keeps the cached answer fresh.
    """
    quoted = rows = plain_rows = 0
    needed, habit = False, True
    lines = read_lines(path, encoding)
    for record in lines:
        rows += bool(record)
        if '"' not in record:
            plain_rows += bool(record)
            habit = habit and "," not in record
            continue
        parts, quotes = [record], record.count('"')
        for line in itertools.islice(lines, 10_000) if quotes % 2 else ():  # A cell is left open.
            parts.append(line)
            if (quotes := quotes + line.count('"')) % 2 == 0:
                break
        record = "\n".join(parts)
        start = 0
        while start <= len(record):
            if not (cell := QUOTED_CELL.match(record, start)):
                return False
            inside, start = cell[1], cell.end() + 1
            habit = habit and (inside is not None) == ("," in cell[0])
            if inside is not None:
                quoted += 1
                needed = needed or '"' in inside or ("\n" in inside) != ("\t" in inside)
    return needed or (habit and quoted > 2) or (rows > 1 and not plain_rows)


def _unquoted(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_CHARACTERS)
    # The csv module ends a row at a lone CR, so that travels as NUL, which no line holds.
    escaped = (line.replace("\r", "\0") + "\n" for line in lines)
    reader = csv.reader(escaped, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, [cell.replace("\0", "\r") for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise BadQuotes(
            f"{path}, line {number:,}, is not valid CSV ({error}). Put a cell that holds a quote "
            "in quotes and double the inner ones, or save the table as TSV."
        ) from None
