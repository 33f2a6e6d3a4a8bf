"""Two columns of a TSV or CSV file, or two keys of a JSON Lines file."""

import contextlib
import csv
import functools
import itertools
import json
import re
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from transformer.console import log
from transformer.data.columns import Columns
from transformer.data.text import one_line, read_lines
from transformer.errors import UserError

HEAD_ROWS = 20  # A header is looked for in so many rows that are not blank.
QUOTES_ARE_TEXT = "In a TSV, quotes are text. If a spreadsheet added them, name the file .csv."

_parse = functools.partial(json.loads, strict=False, parse_int=str, parse_float=str)

Row = tuple[int, list[str]]  # The line number and the cells.


class Layout(NamedTuple):
    delimiter: str
    first_line: int
    width: int
    places: list[int]
    header: list[str] | None


def read_table(path: Path, encoding: str, columns: Columns) -> Iterator[tuple[str, str]]:
    """The format goes by the extension: .csv; .jsonl, .ndjson or .json; anything else is TSV."""
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if extension in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a spreadsheet. Save it as CSV, in UTF-8.")
    if extension in (".jsonl", ".ndjson", ".json"):
        return _read_records(path, encoding, columns)
    return _read_cells(path, encoding, columns, quoted=extension == ".csv")


def _read_cells(
    path: Path, encoding: str, columns: Columns, *, quoted: bool
) -> Iterator[tuple[str, str]]:
    def rows(delimiter: str) -> Iterator[Row]:
        lines = read_lines(path, encoding)
        if quoted:
            split = _split_csv(path, lines, delimiter)
        else:
            split = enumerate((line.split(delimiter) for line in lines), 1)
        return (row for row in split if any(map(str.strip, row[1])))

    # A tie goes to the first, and the comma is the likeliest to be part of the text.
    heads = {delimiter: _head(rows(delimiter)) for delimiter in ("\t;|," if quoted else "\t")}
    layout = _named_layout(heads, columns)
    if layout is None:
        delimiter = max(heads, key=lambda delimiter: _regularity(heads[delimiter]))
        head = list(itertools.islice(rows(delimiter), HEAD_ROWS))
        if not head:
            return
        layout = _positional_layout(path, delimiter, head, columns)
    source, target = layout.places
    warned = quoted
    for number, cells in rows(layout.delimiter):
        if number < layout.first_line or cells == layout.header:
            continue
        if any(map(str.strip, cells[layout.width :])):
            remedy = "Quote the text that holds" if quoted else "Remove from the text"
            raise UserError(
                f"{path}, line {number:,}, has {len(cells)} columns where the table has "
                f"{layout.width}. {remedy} the separator {layout.delimiter!r}."
            )
        cells += [""] * (layout.width - len(cells))
        if not warned and (warned := any(map(_looks_quoted, cells))):
            log.warning(f"{path}, line {number:,}, seems to be quoted. {QUOTES_ARE_TEXT}")
        yield cells[source], cells[target]


def _looks_quoted(cell: str) -> bool:
    """As a spreadsheet saves text with quotes, which come in pairs. "Yes.""No." is dialogue."""
    inside = cell[1:-1]
    doubled = inside.count('""') >= 2 and '"' not in inside.replace('""', "")
    return doubled and cell[0] == '"' == cell[-1]


def _split_csv(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    # The csv module ends a row at a lone CR, so that travels as NUL, which no line holds.
    escaped = (line.replace("\r", "\0") + "\n" for line in lines)
    reader = csv.reader(escaped, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, [one_line(cell.replace("\0", "\r")) for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {number:,}, is not valid CSV ({error}). Put a cell that holds a quote "
            "in quotes and double the inner ones, or save the table as TSV."
        ) from None


class _BadQuotes(UserError):
    """The file is at fault, or it was split at the wrong delimiter."""


def _head(rows: Iterator[Row]) -> list[Row]:
    head: list[Row] = []
    with contextlib.suppress(_BadQuotes):
        head.extend(itertools.islice(rows, HEAD_ROWS))
    return head


def _regularity(head: list[Row]) -> int:
    """How many rows agree on a width above one."""
    widths = [len(cells) for _, cells in head if len(cells) > 1]
    return widths.count(statistics.mode(widths)) if widths else 0


def _named_layout(heads: dict[str, list[Row]], columns: Columns) -> Layout | None:
    for delimiter, head in heads.items():
        for number, cells in head:
            if not columns.places and (places := columns.find(cells)):
                return Layout(delimiter, number, len(cells), places, cells)
    return None


def _positional_layout(path: Path, delimiter: str, head: list[Row], columns: Columns) -> Layout:
    full = [row for row in head if sum(bool(cell.strip()) for cell in row[1]) > 1]
    if 3 * len(full) < len(head):
        raise UserError(
            f"{path} has only one column. Give a TSV, CSV or JSON Lines file with that extension, "
            "or the prefix of two plain files: corpus/train for corpus/train.en and "
            "corpus/train.de."
        )
    width = statistics.mode(len(cells) for _, cells in full)
    start = next(i for i, (_, cells) in enumerate(full) if len(cells) >= width)
    first, *rest = (cells for _, cells in full[start:])
    header = first if columns.is_header(first) else None
    if header and header[0].startswith('"'):
        raise UserError(f"{path} has its header in quotes. {QUOTES_ARE_TEXT}")
    if columns.places:
        doubtful = max(columns.places) >= width or columns.contradicts(first)
    else:
        doubtful = bool(columns.chosen or header) or _may_mislead(first, rest)
    if doubtful:
        raise columns.in_doubt(str(path), first)
    # Above the first full row, a lone cell is a title; a row with a gap is a pair with a gap.
    top = next(number for number, cells in head if len(cells) > 1)
    return Layout(
        delimiter, full[start][0] if header else top, width, columns.places or [0, 1], header
    )


def _may_mislead(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the first row may be a header after all, or a leading column may be identifiers."""
    words = all(re.fullmatch(r"[a-z]\w*|[A-Za-z]+ ?\d|[A-Z]", cell.strip()) for cell in first)
    sentences = sum(any(" " in cell.strip() for cell in cells) for cells in rest) > len(rest) / 2
    identifiers = len(first) > 2 and any(
        all(re.fullmatch(r"(\S*\d\S*)?", cell.strip()) for cell in column)
        for column in list(zip(*(rest or [first]), strict=False))[:2]
    )
    return (words and sentences) or identifiers


def _read_records(path: Path, encoding: str, columns: Columns) -> Iterator[tuple[str, str]]:
    find = functools.lru_cache(lambda keys: columns.find(keys))
    for where, record in _records(path, encoding):
        if not isinstance(record, dict):
            example = json.dumps(dict.fromkeys(columns.languages, "..."))
            raise UserError(f"{where} is not a JSON object. Write one a line, like {example}.")
        if isinstance(record.get("translation"), dict):
            record = record["translation"]
        places = columns.places or find(tuple(record))
        if not places or max(places) >= len(record):
            raise columns.in_doubt(where, list(record))
        values = list(record.values())
        yield _text(where, values[places[0]]), _text(where, values[places[1]])


def _records(path: Path, encoding: str) -> Iterator[tuple[str, object]]:
    """Each with its place. An array of objects is read whole; JSON Lines are streamed."""
    opening = itertools.islice(filter(str.strip, read_lines(path, encoding)), 2)
    if re.match(r"\s*\[\s*\{", "".join(opening)):
        try:
            records = _parse("\n".join(read_lines(path, encoding)))
        except json.JSONDecodeError as error:
            raise UserError(f"{path} is not valid JSON. {error}.") from None
        yield from ((f"{path}, item {n:,},", record) for n, record in enumerate(records, 1))
        return
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                record = _parse(line)
            except json.JSONDecodeError:
                record = None
            yield f"{path}, line {number:,},", record


def _text(where: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):  # A label.
        return json.dumps(value)
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise UserError(f"{where} has {value!r:.60} where text belongs. Mend or remove the line.")
    return one_line(value)
