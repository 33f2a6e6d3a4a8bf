"""Rows of scores, each held against a reference: is the difference more than chance?"""

import dataclasses
import functools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from transformer.analysis import significance, tables
from transformer.analysis.significance import System

LEVEL = 0.05
# Each score's heading, and how it is printed.
SCORES = {
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "accuracy": ("accuracy", ".2%"),
    "loss": ("loss", ".4f"),
    "perplexity": ("perplexity", ".2f"),
}
NOISE, UNTESTED = "within noise", "needs seeds"

History = list[dict[str, float]]  # The lines of a metrics.jsonl.


@dataclasses.dataclass
class Row:
    """Runs that differ only in their seed."""

    label: str
    columns: dict[str, Any]  # What stands for it in the table.
    fields: dict[str, Any]  # The settings in which the rows differ.
    chosen: Sequence[str] = ()  # Those that a sweep set. Others may follow, as d_key the heads.
    runs: list[str] = dataclasses.field(default_factory=list)
    scores: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # One for each run.
    systems: list[System] = dataclasses.field(default_factory=list)  # If scored by example.
    histories: list[History] = dataclasses.field(default_factory=list)
    missing: int = 0  # Runs that have no score.

    def add(self, run: str, scores: dict[str, float]) -> None:
        self.runs.append(run)
        for name, score in scores.items():
            self.scores.setdefault(name, []).append(score)


@dataclasses.dataclass
class Comparison:
    data: str  # What was scored: a split or a SPEC.
    criterion: str
    higher_is_better: bool
    rows: list[Row]
    reference: Row | None  # None: the scores cannot be held against each other.
    role: str = "reference"  # What the table calls that row.
    remarks: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def results(self) -> list[dict[str, Any]]:
        """Each row's figures."""
        return [self._figures(row) | self._against_reference(row) for row in self.rows]

    def to_dict(self) -> dict[str, Any]:
        about = {"data": self.data, "criterion": self.criterion}
        return about | {"rows": self.results, "notes": self.notes()}

    def render(self, style: str = "text") -> str:
        """The table, as "text", "markdown", "latex" or "csv"."""
        if style == "csv":
            return tables.as_csv(list(map(_numbers, self.rows, self.results)))
        write = {"text": tables.as_text, "markdown": tables.as_markdown, "latex": tables.as_latex}
        return write[style](list(map(self._printed, self.rows, self.results)), self.notes())

    def notes(self) -> list[str]:
        """What the table means, in words."""
        notes, tested = [], [r for r in self.results if r["difference"] is not None]
        if any(len(row.runs) > 1 for row in self.rows):
            notes.append("± is the standard deviation over seeds.")
        if self.reference:
            other = self.reference.label
            phrases = {
                "better": f"Better than {other} (p < {LEVEL})",
                "worse": f"Worse than {other} (p < {LEVEL})",
                NOISE: f"Within the noise, so not shown to differ from {other}",
            }
            for verdict, phrase in phrases.items():
                if labels := [r["label"] for r in tested if r["verdict"] == verdict]:
                    notes.append(f"{phrase}: {'; '.join(labels)}.")
            unproven = [r["runs"] for r in tested if r["verdict"] == NOISE]
            if any(max(len(runs), len(self.reference.runs)) == 2 for runs in unproven):
                notes.append("With two seeds even a large difference can fail the test. Add more.")
        if any(r["verdict"] == UNTESTED for r in tested):
            notes.append(
                "With one seed a side, or seeds that tie, a difference cannot be told from luck. "
                "Add seeds. `transformer compare` tests it against the choice of sentences."
            )
        elif any(r["seed_p_value"] is None for r in tested):
            notes.append(
                "With one seed a side, the p-value covers only the choice of test sentences, not "
                "the luck of training; so too where seeds tie. Train more seeds, and name them all."
            )
        return notes + self.remarks

    def __str__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str:
        return self.render("markdown")

    def _figures(self, row: Row) -> dict[str, Any]:
        figures: dict[str, Any] = {"label": row.label, "runs": row.runs, "fields": row.fields}
        for name, scores in row.scores.items():
            figures[name] = statistics.fmean(scores)
            figures[f"{name}_spread"] = significance.spread(scores)
            figures[f"{name}_by_seed"] = scores
        has_interval = row.systems and math.isfinite(figures[self.criterion])
        return figures | {"interval": significance.interval(*row.systems) if has_interval else None}

    def _against_reference(self, row: Row) -> dict[str, Any]:
        """A difference counts only if it passes every test that can be made."""
        reference, difference, by_sentence, by_seed = self.reference, None, None, None
        verdict = self.role if row is reference else None
        ours = row.scores.get(self.criterion, [])
        theirs = reference.scores[self.criterion] if reference else []
        if not all(map(math.isfinite, ours + theirs)):  # As the loss of unsmoothed counts can be.
            verdict = verdict or "not finite"
        elif reference and row is not reference and ours:
            difference = statistics.fmean(ours) - statistics.fmean(theirs)
            by_seed = significance.seed_p_value(ours, theirs)
            if row.systems:
                by_sentence = significance.paired_p_value(row.systems, reference.systems)
            worst = max((p for p in (by_sentence, by_seed) if p is not None), default=None)
            side = "better" if (difference > 0) == self.higher_is_better else "worse"
            verdict = UNTESTED if worst is None else side if worst < LEVEL else NOISE
        tests = {"p_value": by_sentence, "seed_p_value": by_seed}
        return {"difference": difference, **tests, "verdict": verdict}

    def _printed(self, row: Row, result: dict[str, Any]) -> dict[str, Any]:
        style, count = SCORES[self.criterion][1], len(row.runs)
        cells = row.columns | {
            "seeds": f"{count} of {count + row.missing}" if row.missing else count
        }
        for name in dict.fromkeys(name for other in self.rows for name in other.scores):
            cells[SCORES[name][0]] = mean_and_spread(name, row.scores.get(name, []))
            if name == self.criterion and result["interval"]:
                cells["95% interval"] = " to ".join(format(x, style) for x in result["interval"])
        difference = result["difference"]
        return cells | {
            "difference": None if difference is None else format(difference, "+" + style),
            "p (sentences)": _p(result["p_value"]),
            "p (seeds)": _p(result["seed_p_value"]),
            "verdict": result["verdict"],
        }


def mean_and_spread(name: str, scores: Sequence[float]) -> str | None:
    if not scores:
        return None
    figures = statistics.fmean(scores), significance.spread(scores)
    return " ± ".join(format(x, SCORES[name][1]) for x in figures if x is not None)


def _numbers(row: Row, result: dict[str, Any]) -> dict[str, Any]:
    """One value to a cell, for a spreadsheet."""
    cells = row.columns | {"seeds": len(row.runs), "seeds_missing": row.missing or None}
    for name, value in result.items():
        if name == "interval":
            cells["interval_low"], cells["interval_high"] = value or (None, None)
        elif name != "label" and not isinstance(value, list | dict):
            cells[name] = value
    return cells


def _p(value: float | None) -> str | None:
    return None if value is None else "<0.001" if value < 0.0005 else f"{value:.3f}"
