"""What commands are made of: their declaration, the arguments that they share, and their output."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from transformer.errors import require
from transformer.files import replacing, require_writable

Argument = Callable[[Any], object]  # Adds itself to an argparse parser, or to one of its groups.
Command = Callable[[argparse.Namespace], None]

COMMANDS: dict[Command, Sequence[Argument]] = {}


def command(*arguments: Argument) -> Callable[[Command], Command]:
    """Declares a function as the command of its name. Its docstring is the command's help."""

    def declare(run: Command) -> Command:
        COMMANDS[run] = arguments
        return run

    return declare


def option(usage: str, about: str | None = None, **settings: Any) -> Argument:
    """Returns an argument such as "--output FILE", with the settings of `add_argument`."""
    name, _, metavar = usage.partition(" ")
    return lambda parser: parser.add_argument(name, metavar=metavar or None, help=about, **settings)


def flag(name: str, about: str) -> Argument:
    return lambda parser: parser.add_argument(name, help=about, action="store_true")


def one_of(*arguments: Argument) -> Argument:
    return lambda parser: add_arguments(parser.add_mutually_exclusive_group(), arguments)


def group(title: str, *arguments: Argument) -> Argument:
    return lambda parser: add_arguments(parser.add_argument_group(title), arguments)


def epilog(text: str) -> Argument:
    return lambda parser: setattr(parser, "epilog", text)


def add_arguments(parser: Any, arguments: Sequence[Argument]) -> None:
    for add_to in arguments:
        add_to(parser)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


_LOADING = (
    option("--checkpoint", "best (on dev; the default), last, a step, or avg:N", default="best"),
    epilog("Settings such as --config.data.dir=DIR apply for this command only."),
)
RUN = option("run RUN", "a run folder, or RUN@CHECKPOINT", nargs=1), *_LOADING
RUNS = option("run RUN", "a run folder, or RUN@CHECKPOINT", nargs="+"), *_LOADING
JSON = flag("--json", "print one JSON object")
SEARCH = (
    option("--beam-size", "1 is greedy; default: the config's", type=positive),
    option("--length-penalty", "default: the config's", type=float),
)


def load_run(args: argparse.Namespace, ability: str, command: str | None = None) -> Any:
    """Returns the model of the RUN arguments, which must have the method `ability`."""
    from transformer.loading import load

    model = load(args.run, args.checkpoint, args.overrides)
    require(
        hasattr(model, ability),
        f"{args.run[0]} is a {model.config.task} run, which has no `{command or ability}` command.",
    )
    return model


def write_lines(lines: Iterable[str], path: Path | None = None) -> None:
    """Writes lines to standard output or to a file, which is replaced once it has them all."""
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
