"""Give any run's answer to each line, as JSON Lines. A plug-in's task needs no other command."""

import argparse
import json
import sys
from pathlib import Path

from transformer.cli import arguments, streams
from transformer.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    streams.add_streams(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.data.records.files import Reading, is_json, read_lines, stream_lines
    from transformer.data.records.objects import json_lines

    model, encoding = arguments.load_run(args, "predict"), args.encoding or "utf-8-sig"
    name = str(args.input or "standard input")
    is_table = Reading(strict=False).format_of(Path(name)) not in ("text", "jsonl")
    require(not is_table, f"{name} is a table, and `predict` reads lines or JSON Lines.")
    if args.input:
        lines = list(read_lines(args.input, encoding))
    else:
        lines = list(stream_lines(sys.stdin.buffer, encoding, name))
    is_records = bool(lines) and is_json(lines[0])
    answers = model.predict([x for _, x in json_lines(lines, name)] if is_records else lines)
    streams.write_lines((json.dumps(x, ensure_ascii=False) for x in answers), args.output)
