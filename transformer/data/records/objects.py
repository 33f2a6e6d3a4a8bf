"""The records of a JSON, JSON Lines or Parquet file, and the examples under their keys."""

import contextlib
import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from transformer.data.records.columns import HEAD_ROWS, Columns, Example, Table
from transformer.data.records.files import MAX_CHARACTERS, joined, read_lines, read_start, too_long
from transformer.errors import UserError

MAX_DEPTH = 100

Record = tuple[str, dict[str, Any]]  # Its place, for messages, and its values by key.

_loads = functools.partial(json.loads, strict=False, parse_int=str, parse_float=str)


def read_json(path: Path, encoding: str) -> Iterator[Record]:
    """Yields a file's records. JSON Lines are streamed, and an array is read whole."""
    if not re.match(r"\s*\[\s*\{", read_start(path, encoding)):
        return json_lines(read_lines(path, encoding), str(path))
    try:
        items = _parse("\n".join(read_lines(path, encoding, limit=None)), str(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON. {error}.") from None
    return (_record(f"{path}, item {n:,},", item) for n, item in enumerate(items, 1))


def json_lines(lines: Iterable[str], name: str) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            where = f"{name}, line {number:,},"
            try:
                item = _parse(line, where)
            except json.JSONDecodeError:
                item = None
            yield _record(where, item)


def read_parquet(path: Path) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            batches = parquet.ParquetFile(file).iter_batches(1024)
            rows = itertools.chain.from_iterable(batch.to_pylist() for batch in batches)
            yield from (_record(f"{path}, row {n:,},", row) for n, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Get it again.") from None


def from_records(items: Iterator[Record], columns: Columns, ahead: int = 0) -> Table:
    """Returns the records' examples. The first `ahead` of them, or a head, decide the keys."""
    head = list(itertools.islice(items, ahead or HEAD_ROWS))
    if not head:
        return Table(iter(()))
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
                texts += [as_text(one, where) for one in found[0] or [""]]
            else:
                is_nested = number in columns.nested
                texts.append(joined([as_text(one, where, is_nested) for one in found]))
        return tuple(texts)

    return Table(itertools.starmap(example, itertools.chain(head, items)), places, keys)


def as_text(value: object, where: str, is_nested: bool = False) -> str:
    """Returns a record's value as NFC text. A label may be a number, or true or false."""
    if is_nested and isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str) if value else ""
    if isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value):
        if len(value) > MAX_CHARACTERS:
            raise too_long(where)
        return unicodedata.normalize("NFC", value)
    if value is None or value != value:  # NaN is how pandas writes a gap.
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    raise UserError(f"{where} has {value!r:.60} where text belongs. Mend or remove it.")


def as_json(text: str) -> str:
    """Returns a nested field as the same JSON from any format: keys sorted, and numbers as text."""
    value = text
    with contextlib.suppress(json.JSONDecodeError):
        value = _parse(text, "A field") if text.lstrip()[0] in "[{" else text
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _by_plain_key(record: dict[str, object]) -> dict[str, object]:
    return {key.strip().casefold(): value for key, value in record.items()}


def _glimpse(value: object) -> str:
    """Returns enough of a value to tell prose from a number or a name."""
    first = value[0] if isinstance(value, list) and value else value
    return str(first)[:200] if first and not isinstance(value, dict) else ""


def _record(where: str, item: object) -> Record:
    if not isinstance(item, dict):
        raise UserError(
            f'{where} is not a JSON object. Write one a line, like {{"key": "text"}}, or set '
            "data.format to what the file is."
        )
    return where, item["translation"] if isinstance(item.get("translation"), dict) else item


def _parse(text: str, where: str) -> Any:
    with contextlib.suppress(RecursionError):
        parsed = _loads(text)
        if text.count("[") + text.count("{") <= MAX_DEPTH or _depth(parsed) <= MAX_DEPTH:
            return parsed
    raise UserError(f"{where} is nested over {MAX_DEPTH} deep, which is the limit. Flatten it.")


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
