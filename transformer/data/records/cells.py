"""The rows of a CSV or TSV file."""

import contextlib
import csv
import functools
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from transformer.data.records.lines import MAX_CHARACTERS, read_lines
from transformer.data.store import stamp
from transformer.errors import UserError

Row = tuple[int, list[str]]  # The line number and the cells.

HEAD_ROWS = 100  # A table's layout is judged by so many rows that are not blank.
QUOTED_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?=\t|\Z)|[^"\t]*+(?=\t|\Z)')


class BadQuotes(UserError):
    """The file is at fault, or it was split at the wrong delimiter."""


def read_rows(path: Path, encoding: str, delimiter: str, *, quoted: bool) -> Iterator[Row]:
    lines = read_lines(path, encoding)
    if quoted:
        return _unquoted(path, lines, delimiter)
    return enumerate((line.split(delimiter) for line in lines), 1)


def head_of(rows: Iterable[Row]) -> list[Row]:
    """Returns the first rows that are not blank, as far as they can be read."""
    head: list[Row] = []
    with contextlib.suppress(BadQuotes):
        head.extend(itertools.islice((r for r in rows if any(map(str.strip, r[1]))), HEAD_ROWS))
    return head


def regularity(head: list[Row]) -> int:
    """Returns how many rows agree on a width above one."""
    widths = [len(cells) for _, cells in head if len(cells) > 1]
    return widths.count(statistics.mode(widths)) if widths else 0


def is_quoted(path: Path, encoding: str) -> bool:
    """Whether a TSV is quoted as spreadsheets, Python and R write it. Else its quotes are text.

    Every quote in the file must fit that form, and some must have had a reason: a quote or a line
    break inside, or a habit of quoting every row, or just the cells with commas.
    """
    return _is_quoted(path, encoding, str(stamp(path)))


@functools.lru_cache(maxsize=4096)  # A corpus is read several times.
def _is_quoted(path: Path, encoding: str, version: str) -> bool:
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
