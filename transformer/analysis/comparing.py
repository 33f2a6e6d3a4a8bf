"""From run folders to a comparison: group the seeds, check that scores compare, and score."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.analysis import scores, tables
from transformer.analysis.comparison import SCORES, Comparison, Row
from transformer.analysis.significance import System
from transformer.config import flatten
from transformer.console import log
from transformer.data.corpora import is_generated
from transformer.errors import UserError, require
from transformer.runs import files
from transformer.runs.folder import RunFolder
from transformer.runs.loading import Run, load, overridden, split_run
from transformer.runs.metrics import read_metrics
from transformer.tasks import find_task
from transformer.tasks.translation import evaluation
from transformer.tasks.translation.translator import Translator

# These follow from the machine, and leave the result alone.
INCIDENTAL = ("data.dir", "train.micro_batch_tokens")
PICTURES = (".png", ".pdf", ".svg")


@dataclasses.dataclass
class Entry:
    """A run as it was named, before its weights are read."""

    name: str
    folder: RunFolder
    checkpoint: str
    config: ConfigDict

    @property
    def fields(self) -> dict[str, Any]:
        """All that sets it apart from other runs, the seed aside."""
        text = self.folder.record()["data_hashes"].get("train", "")[:8] or None
        fields = settings(self.config) | {"training text": text, "checkpoint": self.checkpoint}
        return {name: value for name, value in fields.items() if name != "seed"}


def compare(
    runs: Sequence[Run],
    split: str = "dev",
    data: str | None = None,
    checkpoint: str | int = "best",
    overrides: Mapping[str, Any] | None = None,
) -> Comparison:
    """Scores the runs, and holds each row against the first. Takes runs as `load` does."""
    entries = [_entry(run, checkpoint, overrides or {}) for run in runs]
    _check(entries, split, data)
    groups, task = _by_seed(entries), find_task(entries[0].config.task)
    fields = [group[0].fields for group in groups]
    names = dict.fromkeys(name for one in fields for name in one)
    differing = [name for name in names if any(x.get(name) != fields[0].get(name) for x in fields)]
    rows, hashes = [], {}
    for group, own in zip(groups, fields, strict=True):
        label = group[0].name + (f" (+{len(group) - 1})" if len(group) > 1 else "")
        rows.append(row := Row(label, {"run": label}, {name: own.get(name) for name in differing}))
        for entry in group:
            log.info(f"Scoring {entry.name} on {data or split}.")
            model = load(entry.folder.path, entry.checkpoint, overrides)
            hashes[entry.name], system, figures = _score(model, split, data)
            _require_same_data(hashes, data or split)
            row.add(entry.name, {task.criterion: system.score} | figures)
            row.systems.append(system)
            last = int(entry.checkpoint) if entry.checkpoint.isdecimal() else math.inf
            history = read_metrics(entry.folder.metrics_path)
            row.histories.append([line for line in history if line["step"] <= last])
    remark = f"Scored on {data or split}: {len(system.statistics):,} examples."
    remark += f" BLEU is {system.signature}" if isinstance(system, scores.Scored) else ""
    remarks = [remark, *caveats(entries[0].config)]
    return Comparison(
        data or split, task.criterion, task.higher_is_better, rows, rows[0], remarks=remarks
    )


def caveats(config: ConfigDict) -> list[str]:
    generated = is_generated(config.data)
    return ["The corpus is generated, so this is no measure of translation quality."] * generated


def settings(config: ConfigDict) -> dict[str, Any]:
    """Two runs for which these are equal are the same experiment."""
    return {name: value for name, value in flatten(config).items() if name not in INCIDENTAL}


def yardstick(config: ConfigDict, folder: RunFolder) -> dict[str, Any]:
    """What must be equal, beside the data, for two runs' scores to be in the same units."""
    units: dict[str, Any] = {"tasks": config.task}
    if find_task(config.task).predictor is Translator:
        units["languages"] = config.data.source_lang, config.data.target_lang
        bleu = scores.bleu(config.data.target_lang, config.data.tokenized)
        units["BLEU tokenisers (data.tokenized)"] = bleu.tokenizer_signature
    if find_task(config.task).criterion == "loss":
        units["vocabularies, and a loss is per token"] = folder.vocabulary().fingerprint
    return units


def mismatch(yardsticks: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Why the named runs' scores cannot be compared, if they cannot."""
    first = next(iter(yardsticks), "")
    for name, units in yardsticks.items():
        for what, value in yardsticks[first].items():
            if units.get(what) != value:
                return f"{first} and {name} have different {what}"
    return None


def differing_fields(comparison: Comparison) -> str:
    """The settings in which the rows differ, as a table for the terminal."""
    rows = comparison.rows
    if not rows[0].fields:
        return "The configs are the same, seeds aside."
    # A run may be named twice, and headings must differ.
    headings = [f"{i}: {row.label}" for i, row in enumerate(rows, 1)]
    return tables.as_text(
        [
            {"field": name} | {h: str(r.fields[name]) for h, r in zip(headings, rows, strict=True)}
            for name in rows[0].fields
        ]
    )


def check_picture(path: Path) -> None:
    require(path.suffix.lower() in PICTURES, f"{path} must end in one of {', '.join(PICTURES)}.")
    require(path.parent.is_dir(), f"There is no folder {path.parent} to write {path} in.")


def save_curves(comparison: Comparison, path: Path | None = None) -> Path | str | None:
    """By default among the first run's evaluations, unless that folder is read-only."""
    from transformer.analysis import plots

    figure, runs = plots.learning_curves(comparison), [row.runs for row in comparison.rows]
    if path:
        files.write_bytes(path, plots.picture(figure, path.suffix[1:].lower()))
        return path
    name = f"curves-{hashlib.sha256(ascii(runs).encode()).hexdigest()[:8]}.png"
    return files.save_beside_run(split_run(runs[0][0])[0].expanduser(), name, plots.picture(figure))


def _entry(run: Run, checkpoint: str | int, overrides: Mapping[str, Any]) -> Entry:
    path, checkpoint = split_run(run, checkpoint)
    folder = RunFolder.open(path)
    folder.checkpoints.choose(checkpoint)
    return Entry(str(run), folder, str(checkpoint), overridden(folder, overrides))


def _check(entries: Sequence[Entry], split: str, data: str | None) -> None:
    """Refuses what can be refused before any model is run."""
    require(bool(entries), "Name at least one run.")
    if reason := mismatch({e.name: yardstick(e.config, e.folder) for e in entries}):
        raise UserError(f"{reason}, so their scores cannot be compared. Evaluate each alone.")
    if find_task(entries[0].config.task).predictor is Translator:
        hashes = {}
        for entry in entries:
            weightless = Translator(entry.config, entry.folder.vocabulary(), params=None)
            hashes[entry.name] = evaluation.read_examples(weightless, split, data)[1]["data_hash"]
        _require_same_data(hashes, data or split)


def _require_same_data(hashes: Mapping[str, str], data: str) -> None:
    if reason := mismatch({name: {f"{data} data": value} for name, value in hashes.items()}):
        raise UserError(
            f"{reason}, so their scores cannot be compared. Score all on the same files, which "
            "none was trained on, with --data SPEC."
        )


def _by_seed(entries: Sequence[Entry]) -> list[list[Entry]]:
    """A seed that comes again opens another row: a copy of a run is no new evidence."""
    groups: list[list[Entry]] = []
    for entry in entries:
        alike = (group for group in groups if group[0].fields == entry.fields)
        free = (g for g in alike if all(other.config.seed != entry.config.seed for other in g))
        if group := next(free, None):
            group.append(entry)
        else:
            groups.append([entry])
    return groups


def _score(model: Any, split: str, data: str | None) -> tuple[str, System, dict[str, float]]:
    """The data's hash, the criterion example by example, and the task's other scores."""
    if not isinstance(model, Translator):
        report = model.evaluate(split, data)
        figures = {name: report[name] for name in SCORES if name in report}
        return report["data_hash"], scores.Ratio(np.asarray(model.itemized(split, data))), figures
    pairs, heading = evaluation.read_examples(model, split, data)
    sources, references = zip(*pairs, strict=True)
    outputs = model.translate_all(sources)
    bleu = scores.Scored.of(evaluation.bleu_for(model), outputs, references)
    chrf = scores.chrf().corpus_score(outputs, [references]).score
    if find_task(model.config.task).criterion == "bleu":
        return heading["data_hash"], bleu, {"chrf": chrf}
    loss = scores.Ratio(evaluation.losses(model, pairs))
    return heading["data_hash"], loss, {"bleu": bleu.score, "chrf": chrf}
