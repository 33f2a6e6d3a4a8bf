"""The commands that score runs: `evaluate`, `compare` and `score`."""

import itertools
import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from transformer.cli.command import (
    JSON,
    RUN,
    RUNS,
    SEARCH,
    command,
    flag,
    load_run,
    one_of,
    option,
    write_lines,
)
from transformer.console import log
from transformer.errors import require
from transformer.files import require_writable
from transformer.paths import local_path

EXAMPLES = one_of(
    option("--split", "default: dev", choices=("dev", "test"), default="dev"),
    option("--data SPEC", "files, folders, globs or a pipe"),
)


@command(
    *RUN,
    EXAMPLES,
    *SEARCH,
    flag("--compound-split", "also the paper's BLEU, which reads higher"),
    JSON,
)
def evaluate(args: Namespace) -> None:
    """Score a run on its dev or test set, or on your files."""
    model = load_run(args, "evaluate")
    given = _search(args) | ({"compound_split": True} if args.compound_split else {})
    require(
        not given or hasattr(model, "translate"),
        f"--beam-size, --length-penalty and --compound-split do not apply to {model.config.task}.",
    )
    report = model.evaluate(args.split, args.data, **given)
    write_lines([json.dumps(report)] if args.json else _report(args.run[0], model, report))


def _search(args: Namespace) -> dict[str, Any]:
    """Returns the settings of the search that were given."""
    search = {"beam_size": args.beam_size, "length_penalty": args.length_penalty}
    return {name: value for name, value in search.items() if value is not None}


def _report(run: str, model: Any, report: dict[str, Any]) -> Iterator[str]:
    evaluator, steps = model.evaluator(), ", ".join(map(str, report["steps"]))
    which = f"the mean of steps {steps}" if len(report["steps"]) > 1 else f"step {steps}"
    yield f"{run}, {which}, on {report['data']}"
    for name, metric in evaluator.task.metrics.items():
        if name in report:
            line = f"{metric.label:<10} {report[name]:{metric.format}}"
            if interval := report.get(f"{name}_interval"):
                line += f"  (95% interval {metric.between(interval)})"
            signature = report.get("signature" if name == "bleu" else f"{name}_signature")
            yield f"{line}  {signature}" if signature else line
    yield from evaluator.describe(report)


@command(
    *RUNS,
    EXAMPLES,
    *SEARCH,
    option(
        "--plot FILE",
        "for the learning curves: .png, .pdf or .svg; default: in the first run's folder",
        type=local_path,
    ),
    one_of(option("--format", choices=("text", "csv", "markdown", "latex"), default="text"), JSON),
)
def compare(args: Namespace) -> None:
    """Tell whether one run is really better than another.

    Every run is held against the first. Runs that differ only in their seed are one row.
    A verdict between two trainings needs several seeds.

        transformer compare runs/base-s{0,1,2} runs/prenorm-s{0,1,2}
        transformer compare runs/base@500 runs/base --split test --plot curves.png
    """
    require(len(args.run) > 1, "Name two or more runs. For one, use `transformer evaluate`.")

    from transformer.reports import compare_runs

    if args.plot:
        require_writable(args.plot, ".png", ".pdf", ".svg")
    overrides = args.overrides | {f"decode.{name}": x for name, x in _search(args).items()}
    comparison = compare_runs.compare(args.run, args.split, args.data, args.checkpoint, overrides)
    if curves := compare_runs.save_curves(comparison, args.plot):
        log.info(f"The learning curves are in {curves}")
    if args.json:
        write_lines([json.dumps(comparison.to_dict() | {"curves": curves}, default=str)])
    else:
        fields = [compare_runs.differing_fields(comparison), ""] if args.format == "text" else []
        write_lines([*fields, comparison.render(args.format)])


@command(*RUN, option("--data SPEC", "the pairs", required=True))
def score(args: Namespace) -> None:
    """Print the log-probability of each pair's target given its source, in nats, one a line.

    Several targets of one source share a line, with tabs between.
    """
    from transformer.tasks.reading import locate
    from transformer.tasks.translation.data import RECORDS
    from transformer.tasks.translation.predictor import CHUNK

    translator = load_run(args, "translate", "score")
    examples = iter(locate(RECORDS, translator, args.data))
    first_line = 1
    while chunk := list(itertools.islice(examples, CHUNK)):
        columns = [
            # An example with fewer targets lends its last, so that messages keep the line numbers.
            translator.score([(x[0], x[min(i, len(x) - 1)]) for x in chunk], first_line)
            for i in range(1, max(map(len, chunk)))
        ]
        rows = (row[: len(x) - 1] for x, row in zip(chunk, zip(*columns, strict=True), strict=True))
        write_lines("\t".join(f"{log_prob:.6f}" for log_prob in row) for row in rows)
        first_line += CHUNK
