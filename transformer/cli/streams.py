"""The arguments for a command's input and output, and writing lines in UTF-8 in any locale."""

import argparse
import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path

from transformer.paths import local_path


def add_streams(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", type=local_path, metavar="FILE", help="lines or a table; default: standard input"
    )
    parser.add_argument(
        "--output", type=local_path, metavar="FILE", help="default: standard output"
    )
    parser.add_argument("--encoding", help="of the input; default: UTF-8")


def write_lines(lines: Iterable[str], path: Path | None = None) -> None:
    """Writes lines to standard output or to a file, which is replaced once it has them all."""
    from transformer.files import replacing, require_writable

    with contextlib.ExitStack() as held:
        if path is None or path == Path("/dev/stdout"):  # That may be a file to append to.
            output = sys.stdout.buffer
        elif path.exists() and not path.is_file():  # It is a pipe or a device, or else raises.
            output = held.enter_context(path.open("wb"))
        else:
            require_writable(path)
            output = held.enter_context(replacing(path))
        for line in lines:
            output.write(line.encode() + b"\n")
            output.flush()
