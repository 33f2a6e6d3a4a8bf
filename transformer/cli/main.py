"""The `transformer` command. Its subcommands declare themselves as their modules are imported."""

import argparse
import atexit
import gc
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from transformer import plugins
from transformer.cli import conversion, inference, scoring, training  # noqa: F401
from transformer.cli.command import COMMANDS, add_arguments, option
from transformer.errors import UserError, require

PLUGIN = option(
    "--plugin MODULE",
    "import a module of yours that registers a task, a layer or the like; repeatable",
    action="append",
    default=[],
)


def main(argv: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # Collecting all that JAX made would take a third of a second.
    try:
        argv, overrides = _split_overrides(sys.argv[1:] if argv is None else argv)
        args = _parser().parse_args(argv, argparse.Namespace(overrides=overrides))
        if args.plugin:
            plugins.search_also(Path.cwd())
        for module in args.plugin:
            plugins.load(module)
        args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as stop:
        print(str(stop) or "Interrupted.", file=sys.stderr)
        sys.exit(130)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if not error.strerror:
            raise
        print(f"Error: {error.filename or 'Writing failed'}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=value` and `--config.a.b value` out of the arguments."""
    rest, overrides, words = [], {}, iter(argv)
    for word in words:
        if not word.startswith("--config."):
            rest.append(word)
            continue
        name, equals, value = word.removeprefix("--config.").partition("=")
        overrides[name] = value if equals else next(words, "--")
        require(bool(equals) or overrides[name][:2] != "--", f"{word} needs a value: {word}=VALUE.")
    return rest, overrides


def _parser() -> argparse.ArgumentParser:
    purpose = "Train Transformers, restore them and compare them."
    parser = argparse.ArgumentParser(prog="transformer", description=purpose)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for run in sorted(COMMANDS, key=lambda run: run.__name__):
        about = inspect.getdoc(run) or ""
        subparser = subparsers.add_parser(
            run.__name__.rstrip("_"),
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        subparser.set_defaults(command=run)
        add_arguments(subparser, [*COMMANDS[run], PLUGIN])
    return parser
