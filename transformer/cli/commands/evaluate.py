"""Score a run on its dev or test set, or on your files."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from transformer.cli import arguments, streams
from transformer.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_examples(parser)
    arguments.add_search(parser)
    parser.add_argument(
        "--compound-split", action="store_true", help="also the paper's BLEU, which reads higher"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    model = arguments.load_run(args, "evaluate")
    options = {
        "beam_size": args.beam_size,
        "length_penalty": args.length_penalty,
        "compound_split": args.compound_split or None,
    }
    given = {name: value for name, value in options.items() if value is not None}
    require(
        not given or hasattr(model, "translate"),
        f"--beam-size, --length-penalty and --compound-split do not apply to {model.config.task}.",
    )
    report = model.evaluate(args.split, args.data, **given)
    streams.write_lines([json.dumps(report)] if args.json else _lines(args.run[0], model, report))


def _lines(run: str, model: Any, report: dict[str, Any]) -> Iterator[str]:
    evaluator, steps = model.evaluator(), ", ".join(map(str, report["steps"]))
    which = f"the mean of steps {steps}" if len(report["steps"]) > 1 else f"step {steps}"
    yield f"{run}, {which}, on {report['data']}"
    for name, metric in evaluator.task.metrics.items():
        if name in report:
            line = f"{metric.label:<10} {report[name]:{metric.format}}"
            if interval := report.get(f"{name}_interval"):
                line += (
                    f"  (95% interval {' to '.join(format(x, metric.format) for x in interval)})"
                )
            signature = report.get("signature" if name == "bleu" else f"{name}_signature")
            yield f"{line}  {signature}" if signature else line
    yield from evaluator.describe(report)
