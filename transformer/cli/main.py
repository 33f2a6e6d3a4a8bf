"""The `transformer` command."""

import argparse
import atexit
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from transformer import plugins
from transformer.cli import commands
from transformer.cli.arguments import split_overrides
from transformer.errors import UserError


def main(argv: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # Collecting all that JAX made would take a third of a second.
    try:
        argv, overrides = split_overrides(sys.argv[1:] if argv is None else argv)
        args = _parser().parse_args(argv, argparse.Namespace(overrides=overrides))
        if args.plugin:
            plugins.search_also(Path.cwd())
        for module in args.plugin:
            plugins.load(module)
        args.command.run(args)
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="transformer", description="Train Transformers, restore them and compare them."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"transformer.cli.commands.{name}")
        subparser = subparsers.add_parser(
            name.rstrip("_"),
            help=(command.__doc__ or "").splitlines()[0],
            description=command.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)
        subparser.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="MODULE",
            help="import a module of yours that registers a task, a layer or the like; repeatable",
        )
    return parser
