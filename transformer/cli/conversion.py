"""The commands that exchange models with other toolkits: `import` and `export`."""

import shlex
from argparse import Namespace

from transformer.cli.command import RUN, command, epilog, load_run, option, write_lines
from transformer.console import log
from transformer.errors import require
from transformer.paths import local_path

TO_TRY = {
    "translation": "transformer translate {}",
    "language_model": 'transformer generate {} --prompt "Once upon a time"',
    "masked_lm": "transformer train --config=sst2 --config.train.init_from={}",
    "classification": "transformer classify {}",
}


@command(
    option("source NAME_OR_DIR", "such as google-t5/t5-small"),
    option("run RUN", "a new or empty folder", type=local_path),
    epilog("Settings such as --config.data.source_prefix='summarize: ' are saved in it."),
)
def import_(args: Namespace) -> None:
    """Make a run of a GPT-2, BERT, T5 or Marian model from the Hugging Face hub or a folder."""
    from transformer.interop.imports import import_model

    config = import_model(args.source, args.run, args.overrides)
    write_lines(["Try next:", "  " + TO_TRY[config.task].format(shlex.quote(str(args.run)))])


@command(
    *RUN,
    option("--format", required=True, choices=("ctranslate2", "huggingface")),
    option("--output DIR", "a new or empty folder", required=True, type=local_path),
    option(
        "--quantization",
        "of the weights, for ctranslate2; default: float32",
        choices=("float32", "int8"),
        default="float32",
    ),
)
def export(args: Namespace) -> None:
    """Write a translation run as a folder that CTranslate2 or Hugging Face transformers loads."""
    from transformer.interop.exports import export_ctranslate2, export_huggingface

    require(
        args.format == "ctranslate2" or args.quantization == "float32",
        f"--quantization {args.quantization} needs --format ctranslate2.",
    )
    translator = load_run(args, "translate", "export")
    if args.format == "ctranslate2":
        export_ctranslate2(translator, args.output, args.quantization)
    else:
        export_huggingface(translator, args.output)
    log.info(f"Exported. {args.output / 'README.md'} shows how to translate with it.")
