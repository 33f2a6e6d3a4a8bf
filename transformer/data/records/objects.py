"""The records of a JSON, JSON Lines or Parquet file."""

import contextlib
import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from transformer.data.records.lines import MAX_CHARACTERS, read_lines, read_start, too_long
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


def is_json(start: str) -> bool:
    """Whether a text begins as an object with a key does, or an array of such."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', start))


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


def _record(where: str, item: object) -> Record:
    if not isinstance(item, dict):
        raise UserError(
            f'{where} is not a JSON object. Write one a line, like {{"key": "text"}}, or set '
            "data.format to what the file is."
        )
    return where, item["translation"] if isinstance(item.get("translation"), dict) else item


def _parse(text: str, where: str) -> Any:
    try:
        parsed = _loads(text)
        may_be_deep = text.count("[") + text.count("{") > MAX_DEPTH
        level = [parsed] if may_be_deep and isinstance(parsed, dict | list) else []
        for _ in range(MAX_DEPTH):
            if not level:
                break
            inside = (x.values() if isinstance(x, dict) else x for x in level)
            level = [x for values in inside for x in values if isinstance(x, dict | list)]
    except RecursionError:
        raise _too_deep(where) from None
    if level:
        raise _too_deep(where)
    return parsed


def _too_deep(where: str) -> UserError:
    return UserError(f"{where} is nested over {MAX_DEPTH} deep, which is the limit. Flatten it.")
