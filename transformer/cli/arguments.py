"""The arguments that several commands share."""

import argparse
from collections.abc import Sequence
from typing import Any

from transformer.errors import require

OVERRIDE = "--config."


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=value` and `--config.a.b value` out of the arguments."""
    rest, overrides, words = [], {}, iter(argv)
    for word in words:
        if not word.startswith(OVERRIDE):
            rest.append(word)
            continue
        name, equals, value = word.removeprefix(OVERRIDE).partition("=")
        overrides[name] = value if equals else next(words, "--")
        require(bool(equals) or overrides[name][:2] != "--", f"{word} needs a value: {word}=VALUE.")
    return rest, overrides


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_run(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    parser.add_argument(
        "run", nargs=nargs or 1, metavar="RUN", help="a run folder, or RUN@CHECKPOINT"
    )
    parser.add_argument(
        "--checkpoint", default="best", help="best (on dev; the default), last, a step, or avg:N"
    )
    parser.epilog = "Settings such as --config.data.dir=DIR apply for this command only."


def load_run(args: argparse.Namespace, ability: str, command: str | None = None) -> Any:
    """Returns the model of the RUN arguments, which must have the method `ability`."""
    from transformer.loading import load

    model = load(args.run, args.checkpoint, args.overrides)
    require(
        hasattr(model, ability),
        f"{args.run[0]} is a {model.config.task} run, which has no `{command or ability}` command.",
    )
    return model


def add_examples(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--split", choices=("dev", "test"), default="dev", help="default: dev")
    group.add_argument("--data", metavar="SPEC", help="files, folders, globs or a pipe")


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beam-size", type=positive, help="1 is greedy; default: the config's")
    parser.add_argument("--length-penalty", type=float, help="default: the config's")


def add_sampling(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--temperature", type=float, default=1.0, help="0 is greedy; default: 1")
    parser.add_argument("--top-k", type=int, default=0, help="draw from the k likeliest tokens")
    parser.add_argument("--top-p", type=float, default=1.0, help="or the fewest that reach p")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
