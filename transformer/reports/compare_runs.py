"""From run folders to a comparison: group the seeds, check that scores compare, and score."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from transformer import files
from transformer.config import differences
from transformer.config.field import Role, has_role
from transformer.config.usage import unread_fields
from transformer.console import log
from transformer.display import tables
from transformer.errors import UserError, require
from transformer.loading import Run, load, without_weights
from transformer.plugins import TASKS
from transformer.reports import comparability
from transformer.reports.verdicts import Comparison, Row
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics
from transformer.runs.weights import split_run


class Entry:
    """A run as it was named, before its weights are read."""

    def __init__(self, run: Run, checkpoint: str | int, overrides: Mapping[str, Any]) -> None:
        path, checkpoint = split_run(run, checkpoint)
        self.name = str(run)
        self.checkpoint = str(checkpoint)
        self.folder = RunFolder.open(path)
        self.folder.checkpoints.choose(checkpoint)
        self.predictor = without_weights(self.folder, overrides)
        self.config = self.predictor.config
        self.history = read_metrics(self.folder.metrics_path)
        self.seeded = comparability.has_seed(self.config, self.folder)
        record = self.folder.record()
        parent = record.get("parent")
        # These settings set it apart from other runs.
        self.fields = comparability.settings(self.config) | {
            "training text": record["data_hashes"].get("train", "")[:8] or None,
            "parent": parent and f"{parent['run']}@{'+'.join(map(str, parent['steps']))}",
            "checkpoint": self.checkpoint,
            **comparability.plugin_sources(self.folder),
        }
        self.fields.pop("seed", None)

    def shares_training(self, other: "Entry") -> bool:
        """Whether both are one run, or one is a copy of the other at the same or an earlier step.

        A log holds timings, so that no second training repeats it.
        """
        if self.folder.path.samefile(other.folder.path):
            return True
        shared = min(len(self.history), len(other.history))
        is_copy = shared > 0 and self.history[:shared] == other.history[:shared]
        return is_copy and all(map(_needs_no_training, differences(self.config, other.config)))


def compare(
    runs: Sequence[Run],
    split: str = "dev",
    data: str | None = None,
    checkpoint: str | int = "best",
    overrides: Mapping[str, Any] | None = None,
) -> Comparison:
    """Scores the runs, and holds each row against the first. Takes runs as `load` does."""
    entries = [Entry(run, checkpoint, overrides or {}) for run in runs]
    _check(entries, split, data)
    groups, task = _by_seed(entries), TASKS[entries[0].config.task]
    # Unless the criterion is per token, these runs need not share a vocabulary.
    per_token = task.metrics[task.criterion].is_per_token
    metrics = {name: x for name, x in task.metrics.items() if per_token or not x.is_per_token}
    fields = [group[0].fields for group in groups]
    names = dict.fromkeys(name for one in fields for name in one)
    differing = [name for name in names if any(x.get(name) != fields[0].get(name) for x in fields)]
    rows, reports = [], {}
    for group, own in zip(groups, fields, strict=True):
        label = group[0].name + (f" (+{len(group) - 1})" if len(group) > 1 else "")
        row = Row(label, {"run": label}, {name: own.get(name) for name in differing})
        row.seeded = group[0].seeded
        rows.append(row)
        for entry in group:
            log.info(f"Scoring {entry.name} on {data or split}.")
            model = load(entry.folder.path, entry.checkpoint, overrides)
            scores = model.evaluator(split, data).scored()
            report, system = scores.report, scores.per_example[task.criterion]
            reports[entry.name] = report
            _require_same_data(reports, data or split)  # A file may change meanwhile.
            row.add(entry.name, {name: report[name] for name in metrics if name in report}, report)
            row.systems.append(system)
            row.trainings.add(next(x.name for x in entries if x.shares_training(entry)))
            last = int(entry.checkpoint) if entry.checkpoint.isdecimal() else math.inf
            row.histories.append([line for line in entry.history if line["step"] <= last])
    remark = f"Scored on {data or split}: {len(system.statistics):,} examples."
    if "signature" in report:
        remark += f" {metrics[task.criterion].label} is {report['signature']}"
    remarks = [remark, *task.all_caveats([entry.config for entry in entries])]
    if len({repr(report.get("preparation")) for report in reports.values()}) > 1:
        remarks.append("Each run prepares its input as its corpus was, and these differ.")
    if "parent" in differing:
        parents = "; ".join(f"{row.label}: {row.fields['parent'] or 'none'}" for row in rows)
        remarks.append(f"The rows have different parents. {parents}.")
    return Comparison(data or split, metrics, rows, rows[0], remarks=remarks)


def differing_fields(comparison: Comparison) -> str:
    """Returns the settings in which the rows differ, as a table for the terminal."""
    rows = comparison.rows
    if not rows[0].fields:
        return "The configs are the same, seeds aside."
    # A run may be named twice, and headings must differ.
    columns = {f"{i}: {row.label}": row.fields for i, row in enumerate(rows, 1)}
    cells = {name: {h: str(x[name]) for h, x in columns.items()} for name in rows[0].fields}
    return tables.as_text([{"field": name} | values for name, values in cells.items()])


def save_curves(comparison: Comparison, path: Path | None = None) -> Path | str | None:
    """Saves the learning curves: by default in the first run's folder, unless it is read-only."""
    from transformer.reports import plots

    figure, runs = plots.learning_curves(comparison), [row.runs for row in comparison.rows]
    if path:
        files.write_bytes(path, plots.picture(figure, path.suffix[1:].lower()))
        return path
    name = f"curves-{hashlib.sha256(ascii(runs).encode()).hexdigest()[:8]}.png"
    return files.save_beside_run(split_run(runs[0][0])[0].expanduser(), name, plots.picture(figure))


def _check(entries: Sequence[Entry], split: str, data: str | None) -> None:
    """Refuses what can be refused before any model is run."""
    require(bool(entries), "Name at least one run.")
    measures = {e.name: comparability.of_scoring(e.config, e.folder) for e in entries}
    for entry in entries:
        # Another model may have another context, but the same weights have only another measure.
        if "data.max_length" not in unread_fields(entry.config):
            first = next(x for x in entries if x.shares_training(entry))
            what = f"values of data.max_length for the weights of {first.name}"
            measures[entry.name][what] = entry.config.data.max_length
    if reason := comparability.mismatch(measures):
        field = re.search(r"\w+\.\w+", reason.rpartition(" have different ")[2])
        fix = f"Score all alike with --config.{field[0]}=VALUE" if field else "Evaluate each alone"
        raise UserError(f"{reason}, so their scores cannot be compared. {fix}.")
    parents = {e.name: comparability.parent_state(e.config, e.folder) for e in entries}
    if reason := comparability.mismatch(parents):
        raise UserError(
            f"{reason}, which was trained further in between, so their scores cannot be compared. "
            "Fine-tune both from one checkpoint, with train.init_from=RUN@STEP."
        )
    headers = {e.name: e.predictor.evaluator(split, data).read_checked()[1] for e in entries}
    _require_same_data(headers, data or split)


def _require_same_data(headers: Mapping[str, Mapping[str, Any]], data: str) -> None:
    """Refuses reports whose examples, as they are scored, are not the same."""
    hashes = {name: {f"{data} data": x["data_hash"]} for name, x in headers.items()}
    if reason := comparability.mismatch(hashes):
        remedy = "Score all on the same files, which none was trained on, with --data SPEC."
        if len({repr(header.get("preparation")) for header in headers.values()}) > 1:
            remedy += (
                " Each run prepares text as its corpus was, and these differ: "
                "--config.data.prepare=false scores the files as they are."
            )
        raise UserError(f"{reason}, so their scores cannot be compared. {remedy}")


def _by_seed(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Groups runs that differ only in their seed.

    A seed that comes again opens another row, as does a run with no seed: neither is new evidence.
    """
    groups: list[list[Entry]] = []
    for entry in entries:
        alike = (g for g in groups if g[0].fields == entry.fields and g[0].seeded and entry.seeded)
        free = (g for g in alike if all(other.config.seed != entry.config.seed for other in g))
        if group := next(free, None):
            group.append(entry)
        else:
            groups.append([entry])
    return groups


def _needs_no_training(name: str) -> bool:
    """Whether a run, or a copy of it, can be given another value without being trained anew."""
    return name.startswith(("decode.", "data.", "model.dtype")) or has_role(name, Role.RESUMABLE)
