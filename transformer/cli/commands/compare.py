"""Tell whether one run is really better than another.

Every run is held against the first. Runs that differ only in their seed are one row.
A verdict between two trainings needs several seeds.

    transformer compare runs/base-s{0,1,2} runs/prenorm-s{0,1,2}
    transformer compare runs/base@500 runs/base --split test --plot curves.png
"""

import argparse
import json

from transformer.cli import arguments, streams
from transformer.errors import require
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser, "+")
    arguments.add_examples(parser)
    arguments.add_search(parser)
    parser.add_argument(
        "--plot",
        type=local_path,
        metavar="FILE",
        help="for the learning curves: .png, .pdf or .svg; default: in the first run's folder",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=("text", "csv", "markdown", "latex"), default="text")
    output.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    require(len(args.run) > 1, "Name two or more runs. For one, use `transformer evaluate`.")

    from transformer.console import log
    from transformer.reports import compare_runs

    if args.plot:
        compare_runs.check_picture(args.plot)
    search = {"decode.beam_size": args.beam_size, "decode.length_penalty": args.length_penalty}
    overrides = args.overrides | {name: x for name, x in search.items() if x is not None}
    comparison = compare_runs.compare(args.run, args.split, args.data, args.checkpoint, overrides)
    if curves := compare_runs.save_curves(comparison, args.plot):
        log.info(f"The learning curves are in {curves}")
    if args.json:
        streams.write_lines([json.dumps(comparison.to_dict() | {"curves": curves}, default=str)])
    else:
        fields = [compare_runs.differing_fields(comparison), ""] if args.format == "text" else []
        streams.write_lines([*fields, comparison.render(args.format)])
