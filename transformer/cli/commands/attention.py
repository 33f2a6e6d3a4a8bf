"""Draw a translation model's attention on one sentence, as a picture or a page.

Prints each head's entropy, in nats, and mean distance, in tokens.
"""

import argparse

from transformer.cli import arguments, streams
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--source", required=True, metavar="TEXT")
    parser.add_argument("--target", metavar="TEXT", help="default: the model's translation")
    parser.add_argument(
        "--output", required=True, type=local_path, metavar="FILE", help=".png or .html"
    )
    parser.add_argument("--kind", choices=("encoder", "decoder", "cross"), help="default: all")
    parser.add_argument("--layer", type=int, help="from 0; default: all")
    parser.add_argument("--head", type=int, help="from 0; default: all")


def run(args: argparse.Namespace) -> None:
    from transformer.console import log
    from transformer.display.attention import check_output

    check_output(args.output)
    maps = arguments.load_run(args, "attention").attention(args.source, args.target)
    maps = maps.select(args.kind, args.layer, args.head)
    maps.save(args.output)
    rows = ("{}\t{}\t{}\t{:.3f}\t{:.3f}".format(*row) for row in maps.statistics())
    streams.write_lines(["kind\tlayer\thead\tentropy\tdistance", *rows])
    log.info(f"Target: {maps.target}\nWrote {args.output}.")
