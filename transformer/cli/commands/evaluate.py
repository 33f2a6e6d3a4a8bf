"""Score a run on its dev or test set, or on your files."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from transformer.cli import arguments, streams
from transformer.errors import require

WIDEST_MATRIX = 12  # Labels.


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
    streams.write_lines([json.dumps(report)] if args.json else _lines(args.run[0], report))


def _lines(run: str, report: dict[str, Any]) -> Iterator[str]:
    from transformer.reports.verdicts import SCORES

    steps = ", ".join(map(str, report["steps"]))
    which = f"the mean of steps {steps}" if len(report["steps"]) > 1 else f"step {steps}"
    yield f"{run}, {which}, on {report['data']}"
    for name, (label, style) in SCORES.items():
        if name in report:
            line = f"{label:<11}{report[name]:{style}}"
            if interval := report.get(f"{name}_interval"):
                line += f"  (95% interval {interval[0]:{style}} to {interval[1]:{style}})"
            signature = report.get("signature" if name == "bleu" else f"{name}_signature")
            yield f"{line}  {signature}" if signature else line
    if "majority_share" in report:
        yield f"{'majority':<11}{report['majority_share']:.2%}  (always giving the commonest label)"
    yield from _about_the_data(report)
    if "confusion" in report:
        yield "\n" + _confusion(report["confusion"])
    if "compound_split_bleu" in report:
        bleu = report["compound_split_bleu"]
        yield f"Compound-split BLEU, as in the paper and not comparable with sacreBLEU: {bleu:.2f}"
    if rows := report.get("bleu_by_length"):
        yield "\nSource length  Sentences   BLEU"
        yield from ("{length:>13}  {sentences:>9,}  {bleu:5.2f}".format(**row) for row in rows)
    if report.get("translations"):
        yield f"\nThe translations are in {report['translations']}"


def _about_the_data(report: dict[str, Any]) -> Iterator[str]:
    from transformer.data.text.preparation import Preparation

    if (overlap := report.get("train_overlap")) is None:
        yield f"{'overlap':<11}with the training set is not known"
    else:
        sources = report.get("train_source_overlap")
        also = f", and {sources:.1%} of its sources" if sources else ""
        yield f"{'overlap':<11}{overlap:.1%} of this data stands in the training set{also}"
    if "unknown_share" in report:
        yield f"{'unknown':<11}{report['unknown_share']:.1%} of the tokens"
    if cut := report.get("cut_share"):
        yield f"{'cut short':<11}{cut:.1%} of the texts"
    if traits := Preparation(**report.get("preparation", {})).traits():
        yield f"The text was {' and '.join(traits)}, as the training text is."
    if changed := report.get("references_prepared"):
        yield (
            f"Preparing changed {changed:,} references, so these scores do not compare with "
            "scores on the references as they stand."
        )


def _confusion(counts: dict[str, dict[str, int]]) -> str:
    """Returns the matrix or, where labels are many, its largest cells off the diagonal."""
    from transformer.display.tables import as_text

    if len(counts) <= WIDEST_MATRIX:
        return as_text(
            [
                {"true \\ predicted ": true} | {label: row.get(label, 0) for label in counts}
                for true, row in counts.items()
            ]
        )
    errors = [(n, a, b) for a, row in counts.items() for b, n in row.items() if a != b]
    worst = sorted(errors, reverse=True)[:WIDEST_MATRIX]
    rows = [{"true": a, "predicted": b, "texts": n} for n, a, b in worst]
    return as_text(rows, ["These are the commonest errors. --json has all."]) if rows else ""
