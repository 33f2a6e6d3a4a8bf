"""Reads a command's input: lines, or the texts in a table or in records."""

import argparse
import dataclasses
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformer.data.records import objects, tables
from transformer.data.records.columns import Columns, Example
from transformer.data.records.files import Reading, is_json, one_line, read_lines, stream_lines
from transformer.data.records.kinds import Records
from transformer.data.records.locations import rereadable
from transformer.errors import require
from transformer.tasks.reading import settings_for, was_overridden
from transformer.tasks.text_predictor import TextPredictor


def chunking(args: argparse.Namespace) -> dict[str, int]:
    """Returns the option of `stream` that answers each line at once, if someone is typing them."""
    return {"chunk": 1} if not args.input and sys.stdin.isatty() else {}


def read_inputs(
    args: argparse.Namespace, model: TextPredictor, records: Records
) -> Iterator[Example]:
    """Yields the one text, or the two, of each line or record."""
    data = settings_for(model, str(args.input or "standard input"))
    reading = Reading(args.encoding or data.encoding, data.format)
    told = data.columns if was_overridden(model, "columns") else None
    if told:  # Then it names no label or target, as the saved one does.
        data.columns = None
    wanted = "both texts" if data.text_pairs else "the text"
    columns = dataclasses.replace(records.columns(data), chosen=data.columns)
    columns = columns.without_answers(wanted)
    if told:
        columns = dataclasses.replace(columns, chosen=told, insists=True)

    if not args.input:
        lines = stream_lines(sys.stdin.buffer, reading.encoding, "standard input")
        examples = _from_lines(lines, "standard input", reading, columns, sys.stdin.isatty())
    elif reading.format_of(path := rereadable(args.input)) == "text":
        examples = _from_lines(read_lines(path, reading.encoding), str(path), reading, columns)
    else:
        examples = tables.read_table(path, reading, columns).examples
    return (tuple(map(one_line, texts)) for texts in examples)


def read_any(args: argparse.Namespace) -> list[Any]:
    """Returns the input's lines, or its records if it is JSON Lines."""
    name = str(args.input or "standard input")
    is_table = Reading(strict=False).format_of(Path(name)) not in ("text", "jsonl")
    require(not is_table, f"{name} is a table, and `predict` reads lines or JSON Lines.")
    encoding = args.encoding or "utf-8-sig"
    if args.input:
        lines = list(read_lines(args.input, encoding))
    else:
        lines = list(stream_lines(sys.stdin.buffer, encoding, name))
    is_records = bool(lines) and is_json(lines[0])
    return [record for _, record in objects.json_lines(lines, name)] if is_records else lines


def _from_lines(
    lines: Iterator[str], name: str, reading: Reading, columns: Columns, is_typed: bool = False
) -> Iterator[Example]:
    if (first := next(lines, None)) is None:
        return
    lines = itertools.chain([first], lines)
    if not is_typed and (extension := _table_extension(first, reading, columns)):
        with tempfile.TemporaryDirectory() as folder:  # A table is read more than once.
            path = Path(folder, f"input.{extension}")
            with path.open("w", encoding="utf-8", newline="") as copy:
                copy.writelines(line + "\n" for line in lines)
            yield from tables.read_table(path, Reading(), columns).examples
        return
    if reading.format != "text" and is_json(first):
        items = objects.json_lines(lines, name)
        yield from objects.from_records(items, columns, ahead=int(is_typed)).examples
        return
    reading.refuse_markup(first, name)
    if columns.fewest == 1:
        yield from zip(lines)
        return
    for number, line in enumerate(lines, 1):
        require(
            line.count("\t") == 1 or not line.strip(),
            f"{name}, line {number:,}, is not two texts with a tab between, and this run "
            'classifies pairs. JSON Lines with "text" and "text_pair" do too, as does a table.',
        )
        yield tuple(line.split("\t")[:2])


def _table_extension(first: str, reading: Reading, columns: Columns) -> str | None:
    """Returns the format of lines that are a table, as data.format or their first one shows."""
    if reading.format:
        return None if reading.format == "text" else reading.format
    if re.fullmatch(r"\s*\[\s*(\{.*)?", first):
        return "json"
    if re.fullmatch(r'[\w"]*([,;\t][\w"]+)+', first):
        header = re.split("[,;\t]", first.replace('"', ""))
        if columns.named_in(header):
            return "tsv" if "\t" in first else "csv"
    return None
