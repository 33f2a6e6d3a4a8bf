"""Print the log-probability of each pair's target given its source, in nats, one a line.

Several targets of one source share a line, with tabs between.
"""

import argparse
import itertools

from transformer.cli import arguments, streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--data", required=True, metavar="SPEC", help="the pairs")


def run(args: argparse.Namespace) -> None:
    from transformer.tasks.reading import locate
    from transformer.tasks.translation.data import RECORDS
    from transformer.tasks.translation.predictor import CHUNK

    translator = arguments.load_run(args, "translate", "score")
    examples = iter(locate(RECORDS, translator, args.data))
    first_line = 1
    while chunk := list(itertools.islice(examples, CHUNK)):
        columns = [
            # An example with fewer targets lends its last, so that messages keep the line numbers.
            translator.score([(x[0], x[min(i, len(x) - 1)]) for x in chunk], first_line)
            for i in range(1, max(map(len, chunk)))
        ]
        rows = (row[: len(x) - 1] for x, row in zip(chunk, zip(*columns, strict=True), strict=True))
        streams.write_lines("\t".join(f"{log_prob:.6f}" for log_prob in row) for row in rows)
        first_line += CHUNK
