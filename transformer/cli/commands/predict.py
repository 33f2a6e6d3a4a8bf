"""Give any run's answer to each line, as JSON Lines. A plug-in's task needs no other command."""

import argparse
import json
import sys

from transformer.cli import arguments, streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    streams.add_streams(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.data.records.lines import read_lines, stream_lines

    model, encoding = arguments.load_run(args, "predict"), args.encoding or "utf-8-sig"
    if args.input:
        lines = read_lines(args.input, encoding)
    else:
        lines = stream_lines(sys.stdin.buffer, encoding, "standard input")
    answers = model.predict(list(lines))
    streams.write_lines((json.dumps(x, ensure_ascii=False) for x in answers), args.output)
