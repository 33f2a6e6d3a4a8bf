"""A command's input and output, line for line, in UTF-8 whatever the locale."""

import argparse
import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from transformer.errors import require
from transformer.paths import local_path


def add_streams(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", type=local_path, metavar="FILE", help="default: standard input")
    parser.add_argument(
        "--output", type=local_path, metavar="FILE", help="default: standard output"
    )
    parser.add_argument("--encoding", help="of the input; default: UTF-8")


def input_lines(args: argparse.Namespace) -> Iterator[str]:
    from transformer.data.text import read_lines, stream_lines

    # Not the encoding of the run's corpus: cp1252 would read UTF-8 as other letters, in silence.
    encoding = args.encoding or args.overrides.get("data.encoding", "utf-8-sig")
    if args.input:
        return read_lines(args.input, encoding)
    return stream_lines(sys.stdin.buffer, encoding, "standard input")


def is_typed(args: argparse.Namespace) -> bool:
    """Whether someone is at the keyboard, waiting for an answer to each line."""
    return not args.input and sys.stdin.isatty()


def write_lines(lines: Iterable[str], path: Path | None = None) -> None:
    """A file is replaced only once every line is there."""
    from transformer.runs.files import replacing

    with contextlib.ExitStack() as held:
        if path is None or path == Path("/dev/stdout"):  # Which may stand for a file to append to.
            output = sys.stdout.buffer
        elif path.exists() and not path.is_file():  # A pipe or a device; a folder raises.
            output = held.enter_context(path.open("wb"))
        else:
            require(path.parent.is_dir(), f"There is no folder {path.parent} to write {path} in.")
            output = held.enter_context(replacing(path))
        for line in lines:
            output.write(line.encode() + b"\n")
            output.flush()
