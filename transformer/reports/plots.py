"""Pictures of a comparison: the learning curves, and the score against each field."""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from transformer.display import fonts
from transformer.metrics.seeds import standard_deviation
from transformer.reports.verdicts import Comparison, Row

COLOURS = 10  # Rows past so many are drawn in grey.


@contextlib.contextmanager
def plain_text() -> Iterator[None]:
    """Draws labels as plain text in any script, so that two dollar signs are not mathematics."""
    plain: Any = {"text.parse_math": False, "text.usetex": False, "font.family": fonts.families()}
    with matplotlib.rc_context(plain):
        yield


@plain_text()
def learning_curves(comparison: Comparison) -> Figure:
    """Draws the learning curves, with a colour for each row and a line for each of its seeds."""
    rows, criterion = comparison.rows, comparison.criterion
    titles = {"train/loss": "training loss", "dev/loss": "dev loss"}
    titles[f"dev/{criterion}"] = f"dev {comparison.metrics[criterion].label}"
    logged = {name for row in rows for lines in row.histories for line in lines for name in line}
    names = [name for name in titles if name in logged] or [f"dev/{criterion}"]
    figure = Figure((4 * len(names) + 2, 3.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for i, row in reversed(list(enumerate(rows))):
            for history in row.histories:
                points = [(line["step"], line[name]) for line in history if name in line]
                marker = "o" if len(points) < 15 else None
                # Another checkpoint of the same run lies under its line, and shows by being wider.
                under = sum(h[:1] == history[:1] for above in rows[:i] for h in above.histories)
                style: Any = {"marker": marker, "ms": 3 + 3 * under, "lw": 1 + 2.5 * under}
                axes.plot(*np.reshape(points, (-1, 2)).T, c=_colour(i), **style)
        _dress(axes, "step", titles[name])
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5], integer=True))
        if name.endswith("loss"):
            axes.set_yscale("log")
            _plain_log_ticks(axes.yaxis)
    labels = [row.label for row in rows[:COLOURS]]
    if len(rows) > COLOURS:
        labels.append(f"{len(rows) - COLOURS} more")
    handles = [Line2D([], [], c=_colour(i)) for i in range(len(labels))]
    # The legend stands outside the figure, so that long names squeeze nothing.
    figure.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 0.98), frameon=False)
    return figure


@plain_text()
def scores_by_field(comparison: Comparison) -> Figure:
    """Draws the score against each field. A line joins the rows that differ in nothing else."""
    rows = [row for row in comparison.rows if row.runs]
    fields = list(dict.fromkeys(field for row in rows for field in row.chosen))
    count = max(len(fields), 1)
    width, height = min(count, 3), math.ceil(count / 3)
    figure = Figure((4.2 * width + 0.6, 3.4 * height), layout="constrained")
    for i, field in enumerate(fields):
        axes = figure.add_subplot(height, width, i + 1, sharey=figure.axes[0] if i else None)
        _dress(axes, field, f"{comparison.data} {comparison.metrics[comparison.criterion].label}")
        _against(axes, _lines(rows, field), field, comparison.criterion)
    return figure


@plain_text()
def picture(figure: Figure, kind: str = "png") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=130, bbox_inches="tight")
    return file.getvalue()


def _lines(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    """Returns the rows that show a field's effect, grouped and named by their other settings."""
    lines: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        rest = tuple((name, row.fields[name]) for name in row.chosen if name != field)
        lines.setdefault(rest, []).append(row)
    # Where no two rows agree in the rest, as with random draws, each is a point of its own.
    points = {rest: line for rest, line in lines.items() if not rest or field in line[0].chosen}
    lines = {rest: line for rest, line in lines.items() if len(line) > 1} or points
    common = [x for x in next(iter(lines)) if all(x in rest for rest in lines)]
    return {
        ", ".join(f"{k.rpartition('.')[2]}={x}" for k, x in rest if (k, x) not in common): line
        for rest, line in lines.items()
    }


def _against(axes: Axes, lines: dict[str, list[Row]], field: str, criterion: str) -> None:
    values = list(dict.fromkeys(row.fields[field] for line in lines.values() for row in line))
    numeric = all(type(value) in (int, float) for value in values)
    place = {x: x if numeric else sorted(values, key=str).index(x) for x in values}
    joined = any(len(line) > 1 for line in lines.values())
    for i, (label, line) in enumerate(lines.items()):
        points = sorted((place[row.fields[field]], row.scores[criterion]) for row in line)
        colour = _colour(i if joined else 0)
        means = [np.mean(y) for _, y in points]
        spreads = [standard_deviation(y) or 0 for _, y in points]
        places, style = [x for x, _ in points], "o-" if numeric else "o"
        axes.errorbar(places, means, spreads, fmt=style, c=colour, capsize=3, label=label)
        for x, scores in points:
            axes.plot([x] * len(scores), scores, ".", c=colour, alpha=0.4)
    if not joined and len(lines) > 1:
        axes.set_xlabel(f"{field} (others vary too)")
    if numeric and min(values) > 0 and np.median(values) < max(values) / 3:
        axes.set_xscale("log")
        _plain_log_ticks(axes.xaxis)
    if not numeric or (joined and len(values) <= 7):
        axes.set_xticks(list(place.values()), list(map(str, place)))
    if not numeric:
        axes.set_xlim(-0.5, len(values) - 0.5)
    if joined and 1 < len(lines) <= COLOURS:
        axes.legend(fontsize="x-small", frameon=False)


def _colour(index: int) -> str:
    return f"C{index}" if index < COLOURS else "0.82"


def _dress(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())
