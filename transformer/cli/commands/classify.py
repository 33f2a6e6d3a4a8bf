"""Label texts or pairs of texts, line for line. A blank line stays blank."""

import argparse
import json

from transformer.cli import arguments, streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    streams.add_streams(parser)
    parser.add_argument(
        "--probabilities", action="store_true", help="every label's as well, as JSON Lines"
    )
    parser.add_argument(
        "--truncate", action="store_true", help="label a line that is too long by its beginning"
    )


def run(args: argparse.Namespace) -> None:
    from transformer.cli import inputs
    from transformer.tasks.classification.data import RECORDS

    classifier = arguments.load_run(args, "classify")
    results = classifier.stream(
        inputs.read_inputs(args, classifier, RECORDS),
        truncate=args.truncate,
        **({"chunk": 1} if inputs.is_typed(args) else {}),
    )
    lines = (
        json.dumps(one._asdict(), ensure_ascii=False) if args.probabilities else one.label
        for one in results
    )
    streams.write_lines(lines, args.output)
