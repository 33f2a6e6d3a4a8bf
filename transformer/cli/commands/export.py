"""Write a translation run as a folder that CTranslate2 or Hugging Face transformers loads."""

import argparse

from transformer.cli import arguments
from transformer.errors import require
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--format", required=True, choices=("ctranslate2", "huggingface"))
    parser.add_argument(
        "--output", required=True, type=local_path, metavar="DIR", help="a new or empty folder"
    )
    parser.add_argument(
        "--quantization",
        choices=("float32", "int8"),
        default="float32",
        help="of the weights, for ctranslate2; default: float32",
    )


def run(args: argparse.Namespace) -> None:
    from transformer.console import log
    from transformer.interop.exports import export_ctranslate2, export_huggingface

    require(
        args.format == "ctranslate2" or args.quantization == "float32",
        f"--quantization {args.quantization} needs --format ctranslate2.",
    )
    translator = arguments.load_run(args, "translate", "export")
    if args.format == "ctranslate2":
        export_ctranslate2(translator, args.output, args.quantization)
    else:
        export_huggingface(translator, args.output)
    log.info(f"Exported. {args.output / 'README.md'} shows how to translate with it.")
