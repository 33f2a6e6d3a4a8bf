"""The examples of a table, or of a file of records: the texts in the columns that a task wants."""

import collections
import functools
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from transformer.data.records import cells, objects
from transformer.data.records.cells import Row
from transformer.data.records.columns import Columns, Places, is_prose
from transformer.data.records.formats import Reading, check_plain, format_of
from transformer.errors import UserError, require

TITLE_ROWS = 20  # A header is looked for in so many rows.

Example = tuple[str, ...]


class Table(NamedTuple):
    columns: str  # The names of those that were taken, for the log.
    examples: Iterator[Example]  # A text may hold line breaks.


class Layout(NamedTuple):
    first_line: int
    width: int
    places: Places
    header: list[str] | None


def read_table(path: Path, reading: Reading, columns: Columns) -> Table:
    """Returns a file's examples in the wanted columns. A file of no other format is TSV."""
    form = format_of(path, reading)
    if form == "parquet":
        return from_records(objects.read_parquet(path), columns)
    if form == "jsonl":
        return from_records(objects.read_json(path, reading.encoding), columns)
    check_plain(path, reading)
    decides = reading.strict and not reading.format
    quoted = form == "csv" or (decides and cells.is_quoted(path, reading.encoding))
    rows = functools.partial(cells.read_rows, path, reading.encoding, quoted=quoted)
    # A tie goes to the first, and the comma is the likeliest to be part of the text.
    heads = {mark: cells.head_of(rows(mark)) for mark in ("\t;|," if form == "csv" else "\t")}
    for delimiter, head in heads.items():
        if layout := _under_header(str(path), head, columns):
            return _from_cells(path, rows, delimiter, layout)
    delimiter = max(heads, key=lambda mark: cells.regularity(heads[mark]))
    if len(heads[delimiter]) < cells.HEAD_ROWS:
        collections.deque(rows(delimiter), 0)  # If bad quotes cut the head short, this says so.
    if not heads[delimiter]:
        return Table("", iter(()))
    return _from_cells(path, rows, delimiter, _by_place(path, heads[delimiter], columns))


def from_records(items: Iterator[objects.Record], columns: Columns, ahead: int = 0) -> Table:
    """Returns the records' examples. The first `ahead` of them, or a head, decide the keys."""
    head = list(itertools.islice(items, ahead or cells.HEAD_ROWS))
    if not head:
        return Table("", iter(()))
    keys = list(dict.fromkeys(key for _, record in head for key in _by_plain_key(record)))
    rows = [[_glimpse(_by_plain_key(record).get(key)) for key in keys] for _, record in head]
    numbered = None if columns.strict else columns.numbered
    places = numbered or columns.under(keys, rows, head[0][0])
    known = set(keys)

    def example(where: str, record: dict[str, object]) -> Example:
        values, texts = _by_plain_key(record), list[str]()
        own = list(values) if numbered else keys
        if columns.strict and not columns.chosen and not values.keys() <= known:
            later = {key: _glimpse(x) for key, x in values.items() if key not in known}
            header, row = [*keys, *later], [""] * len(keys) + list(later.values())
            if columns.under(header, [row], where) != places:
                raise columns.in_doubt(where, header)
        for number, parts in enumerate(places):
            is_reference = columns.repeats_last and number > 0
            found = [values[own[i]] for i in parts if i < len(own) and own[i] in values]
            if not found and not (is_reference and number > 1):
                raise columns.in_doubt(where, list(record))
            if is_reference and len(found) == 1 and isinstance(found[0], list):
                texts += [objects.as_text(one, where) for one in found[0] or [""]]
            else:
                is_nested = number in columns.nested
                texts.append(_joined([objects.as_text(one, where, is_nested) for one in found]))
        return tuple(texts)

    return Table(_named(places, keys), itertools.starmap(example, itertools.chain(head, items)))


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
                yield tuple(_joined([row[i] for i in parts]) for parts in places)

    return Table(_named(places, header or [str(i + 1) for i in range(width)]), examples())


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


def _by_plain_key(record: dict[str, object]) -> dict[str, object]:
    return {key.strip().casefold(): value for key, value in record.items()}


def _glimpse(value: object) -> str:
    """Returns enough of a value to tell prose from a number or a name."""
    first = value[0] if isinstance(value, list) and value else value
    return str(first)[:200] if first and not isinstance(value, dict) else ""


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else "\n".join(filter(None, map(str.strip, parts)))


def _named(places: Places, names: Sequence[str]) -> str:
    return ", ".join("+".join(names[i].strip() for i in parts) for parts in places)
