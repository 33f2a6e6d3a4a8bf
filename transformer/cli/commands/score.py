"""Print the log-probability of each pair's target given its source, in nats, one a line."""

import argparse
import itertools

from transformer.cli import arguments, streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--data", required=True, metavar="SPEC", help="the pairs")


def run(args: argparse.Namespace) -> None:
    from transformer.data.corpora import read_pairs
    from transformer.tasks.translation.translator import CHUNK

    translator = arguments.load_run(args, "translate", "score")
    pairs = read_pairs(translator.config.data, args.data)
    for number, chunk in enumerate(iter(lambda: list(itertools.islice(pairs, CHUNK)), [])):
        scores = translator.score(chunk, first_line=1 + number * CHUNK)
        streams.write_lines(f"{log_prob:.6f}" for log_prob in scores)
