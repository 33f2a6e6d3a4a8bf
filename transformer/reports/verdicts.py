"""Rows of scores, each held against a reference: is the difference more than chance?"""

import dataclasses
import functools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from transformer.display import tables
from transformer.metrics import Metric, seeds, significance
from transformer.metrics.scores import Scored
from transformer.metrics.significance import FEWEST_EXAMPLES, System

LEVEL = 0.05
NOISE = "within noise"
NEEDS_SEEDS, NEEDS_EXAMPLES, NOT_TESTED = "needs seeds", "too few examples", "not tested"
REMEDIES = {
    NEEDS_SEEDS: "Without seeds that vary, a gap cannot be told from the luck of training. Train "
    "three or more seeds of each.",
    NEEDS_EXAMPLES: f"A verdict needs at least {FEWEST_EXAMPLES} examples. Score more.",
    NOT_TESTED: "Counted models have no seed. `transformer compare` tests them over the examples.",
}
P_VALUES = {
    "sacrebleu_p_value": "p (sacreBLEU)",
    "p_value": "p (sentences)",
    "seed_p_value": "p (seeds)",
}
# What a score is tied to. Each is in a report's header under the same name.
ORIGIN = ("data_hash", "preparation", "parent", "steps")
SHARES = {
    "train_overlap": "in train",
    "unknown_share": "unknown tokens",
    "majority_share": "majority",
}

History = list[dict[str, float]]  # The lines of a metrics.jsonl.


@dataclasses.dataclass(eq=False)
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
    seeded: bool = True  # False for a counted or an imported model.
    # Rows that name the same trainings are checkpoints or settings of the same runs.
    trainings: set[str] = dataclasses.field(default_factory=set)
    origins: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # One for each run.

    def add(self, run: str, scores: dict[str, float], report: dict[str, Any] | None = None) -> None:
        """Adds a run with its scores, and what its report says of where they came from."""
        self.runs.append(run)
        self.origins.append({name: (report or {}).get(name) for name in (*ORIGIN, *SHARES)})
        for name, score in scores.items():
            self.scores.setdefault(name, []).append(score)


@dataclasses.dataclass
class Comparison:
    data: str  # What was scored: a split or a SPEC.
    metrics: Mapping[str, Metric]  # The first is the criterion.
    rows: list[Row]
    reference: Row | None  # None: the scores cannot be held against each other.
    role: str = "reference"  # What the table calls that row.
    remarks: list[str] = dataclasses.field(default_factory=list)
    selected: bool = False  # Whether the reference was chosen for its score.
    adaptive: bool = False  # Whether scores decided which seeds were trained, which no test allows.

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))

    @functools.cached_property
    def results(self) -> list[dict[str, Any]]:
        """Each row's figures. A selected reference is "best" only if every other row is worse."""
        results = [self._figures(row) | self._against_reference(row) for row in self.rows]
        others = {result["verdict"] for result in results if result["runs"]} - {self.role}
        if self.selected and others == {"worse"}:
            next(result for result in results if result["verdict"] == self.role)["verdict"] = "best"
        return results

    def to_dict(self) -> dict[str, Any]:
        about = {"data": self.data, "criterion": self.criterion}
        return about | {"rows": self.results, "notes": self.notes()}

    def render(self, style: str = "text") -> str:
        """Returns the table, as "text", "markdown", "latex" or "csv"."""
        if style == "csv":
            return tables.as_csv(list(map(_numbers, self.rows, self.results)))
        write = {"text": tables.as_text, "markdown": tables.as_markdown, "latex": tables.as_latex}
        return write[style](list(map(self._printed, self.rows, self.results)), self.notes())

    def notes(self) -> list[str]:
        """Returns what the table means, in words."""
        tested = [result for result in self.results if result["difference"] is not None]
        verdicts = {result["verdict"] for result in tested}
        notes = []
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
            if self.selected and tested and all(r["verdict"] != "best" for r in self.results):
                notes.append(f"{other} ranks first, but is not shown to be the best.")
        notes += [text for verdict, text in REMEDIES.items() if verdict in verdicts]
        if len(tested) > 1 and verdicts - REMEDIES.keys():
            choice = ", and for the choice of the first" if self.selected else ""
            notes.append(f"The p-values are corrected for {len(tested) + 1} rows{choice}.")
        if any(r["sacrebleu_p_value"] is not None for r in tested):
            notes.append(
                "p (sacreBLEU) is that of sacreBLEU's paired bootstrap, to quote in a paper. It is "
                "uncorrected, ignores the seeds, and decides no verdict."
            )
        return notes + self._overlap_notes() + self.remarks

    def __str__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str:
        return self.render("markdown")

    def _figures(self, row: Row) -> dict[str, Any]:
        figures: dict[str, Any] = {"label": row.label, "runs": row.runs, "fields": row.fields}
        for name, scores in row.scores.items():
            figures[name] = statistics.fmean(scores)
            figures[f"{name}_spread"] = seeds.standard_deviation(scores)
            figures[f"{name}_by_seed"] = scores
        for name in SHARES:
            shares = [origin[name] for origin in row.origins]
            figures[name] = None if None in shares else max(shares, default=None)
        figures |= {name: row.origins[0][name] if row.origins else None for name in ORIGIN[:-1]}
        figures["steps_by_seed"] = [origin["steps"] for origin in row.origins]
        size = len(row.systems[0].statistics) if row.systems else 0
        has_interval = self._is_finite(row) and size >= FEWEST_EXAMPLES
        return figures | {"interval": significance.interval(*row.systems) if has_interval else None}

    def _overlap_notes(self) -> list[str]:
        scored = [result for result in self.results if result["runs"]]
        unknown = [result["label"] for result in scored if result["train_overlap"] is None]
        notes = []
        if len(unknown) < len(scored):
            notes.append('"In train" is the overlap of the scored data with the training set.')
        if unknown:
            rows = "" if len(unknown) == len(scored) else f" for {'; '.join(unknown)}"
            notes.append(f"The overlap with the training set is not known{rows}.")
        return notes

    def _is_finite(self, row: Row) -> bool:
        """Whether the row has scores, all finite. The loss of unsmoothed counts may not be."""
        return bool(row.runs) and all(map(math.isfinite, row.scores[self.criterion]))

    @functools.cached_property
    def _seed_p_values(self) -> dict[Row, float | None]:
        """The p-value over seeds of each row that takes part in that test."""
        rows = list(filter(self._is_finite, self.rows))
        samples = [seeds.Sample.of(row.scores[self.criterion], row.seeded) for row in rows]
        assert self.reference
        found = seeds.seed_p_values(samples, rows.index(self.reference), self.selected)
        return dict(zip(rows, found, strict=True))

    def _against_reference(self, row: Row) -> dict[str, Any]:
        """Returns the gap, its p-values and the verdict. A gap must pass each test that applies."""
        reference = self.reference
        result: dict[str, Any] = dict.fromkeys(("difference", *P_VALUES, "verdict"))
        if row is reference:
            return result | {"verdict": self.role}
        if not row.runs:
            return result
        if not self._is_finite(row) or (reference and not self._is_finite(reference)):
            return result | {"verdict": "not finite"}
        if not reference:
            return result
        ours, theirs = (statistics.fmean(x.scores[self.criterion]) for x in (row, reference))
        result["difference"] = ours - theirs
        needed = {}  # Each test that applies, with the verdict where it cannot be made.
        same_runs = row.trainings and row.trainings == reference.trainings
        if (row.seeded or reference.seeded) and not same_runs:  # Training's luck lies between them.
            needed["seed_p_value"] = NEEDS_SEEDS
            result["seed_p_value"] = None if self.adaptive else self._seed_p_values[row]
        if row.systems:
            needed["p_value"] = NEEDS_EXAMPLES
            result |= self._over_examples(row.systems, reference.systems)
        if lacking := [verdict for name, verdict in needed.items() if result[name] is None]:
            return result | {"verdict": lacking[0]}
        if not needed:
            return result | {"verdict": NOT_TESTED}
        side = "better" if self.metrics[self.criterion].signed(ours - theirs) > 0 else "worse"
        return result | {"verdict": side if all(result[x] < LEVEL for x in needed) else NOISE}

    def _over_examples(self, ours: list[System], theirs: list[System]) -> dict[str, float]:
        """Returns the p-values of the paired bootstrap, ours with Bonferroni's correction."""
        alone = significance.paired_p_value(ours, theirs)
        if alone is None:
            return {}
        found = {"p_value": min(1.0, alone * (sum(map(self._is_finite, self.rows)) - 1))}
        if len(ours) == len(theirs) == 1 and isinstance(ours[0], Scored):
            found["sacrebleu_p_value"] = significance.sacrebleu_p_value(ours[0], theirs[0])
        return found

    def _printed(self, row: Row, result: dict[str, Any]) -> dict[str, Any]:
        n = len(row.runs)
        cells = row.columns | {"seeds": f"{n} of {n + row.missing}" if row.missing else n}
        for name in dict.fromkeys(name for other in self.rows for name in other.scores):
            metric = self.metrics[name]
            cells[metric.label] = mean_and_spread(metric, row.scores.get(name, []))
            if name == self.criterion and result["interval"]:
                cells["95% interval"] = metric.between(result["interval"])
        for name, heading in SHARES.items():
            is_shown = result[name] or (name == "train_overlap" and result[name] is not None)
            cells[heading] = f"{result[name]:.1%}" if is_shown else None
        gap = result["difference"]
        style = self.metrics[self.criterion].format
        cells["difference"] = None if gap is None else format(gap, "+" + style)
        cells |= {heading: _p(result[name]) for name, heading in P_VALUES.items()}
        return cells | {"verdict": result["verdict"]}


def mean_and_spread(metric: Metric, scores: Sequence[float]) -> str | None:
    if not scores:
        return None
    figures = statistics.fmean(scores), seeds.standard_deviation(scores)
    return " ± ".join(format(x, metric.format) for x in figures if x is not None)


def _numbers(row: Row, result: dict[str, Any]) -> dict[str, Any]:
    """Returns a row with one value to a cell, for a spreadsheet."""
    cells = row.columns | {"seeds": len(row.runs), "seeds_missing": row.missing or None}
    for name, value in result.items():
        if name == "interval":
            cells["interval_low"], cells["interval_high"] = value or (None, None)
        elif name != "label" and not isinstance(value, list | dict):
            cells[name] = value
    return cells


def _p(value: float | None) -> str | None:
    return None if value is None else "<0.001" if value < 0.0005 else f"{value:.3f}"
