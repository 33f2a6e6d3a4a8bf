"""Continue a prompt with a language model, printing the text as it is drawn."""

import argparse
import itertools
import sys

from transformer.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="default: none")
    parser.add_argument(
        "--max-tokens", type=arguments.positive, default=200, metavar="N", help="default: 200"
    )
    arguments.add_sampling(parser)


def run(args: argparse.Namespace) -> None:
    model = arguments.load_run(args, "generate")
    pieces = model.stream(
        args.prompt, args.max_tokens, args.temperature, args.top_k, args.top_p, args.seed
    )
    # Nothing is printed until the model has shown that it can go on from the prompt.
    for piece in itertools.chain([args.prompt + next(pieces, "")], pieces, ["\n"]):
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()
