"""Make a run of a GPT-2, BERT, T5 or Marian model from the Hugging Face hub or a folder."""

import argparse

from transformer.cli import streams
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="NAME_OR_DIR", help="such as google-t5/t5-small")
    parser.add_argument("run", metavar="RUN", type=local_path, help="a new or empty folder")
    parser.epilog = "Settings such as --config.data.source_prefix='summarize: ' are saved in it."


def run(args: argparse.Namespace) -> None:
    from transformer.interop.imports import import_model, next_command

    config = import_model(args.source, args.run, args.overrides)
    streams.write_lines(["Try next:", "  " + next_command(config, args.run)])
