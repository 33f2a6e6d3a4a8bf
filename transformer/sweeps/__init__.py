"""What a sweep tries: grids, named variants, random draws and seeds, crossed and chained.

A sweep file builds its `get_sweep()` from these names, which load no JAX.
"""

import dataclasses
import itertools
import math
import random
import runpy
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ml_collections import ConfigDict

from transformer.config import differences, load_config
from transformer.config.files import call_config, find_config
from transformer.errors import UserError, require
from transformer.plugins import FIELDS, load_installed

VARIANT = "variant"
MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class Point:
    """The changes that one trial makes to the config."""

    changes: dict[str, Any]  # The new value of each field, by its dotted name.
    axes: dict[str, Any]  # The variant's name and the swept values, which name the trial.

    def crossed(self, other: "Point") -> "Point":
        both = sorted(self.changes.keys() & other.changes.keys())
        require(not both, f"The sweep sets {', '.join(both)} twice in one trial. Keep one.")
        names = [point.axes[VARIANT] for point in (self, other) if VARIANT in point.axes]
        variant = {VARIANT: "+".join(names)} if names else {}
        return Point(self.changes | other.changes, self.axes | other.axes | variant)


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A list of trials. `a * b` tries every combination, and `a + b` one and then the other."""

    points: tuple[Point, ...] = (Point({}, {}),)

    def __post_init__(self) -> None:
        _check_count(len(self.points))

    def __mul__(self, other: "Sweep") -> "Sweep":
        require(isinstance(other, Sweep), "Only grid, variants, draws and seeds can be crossed.")
        _check_count(len(self.points) * len(other.points))
        return Sweep(tuple(a.crossed(b) for a in self.points for b in other.points))

    def __add__(self, other: "Sweep") -> "Sweep":
        require(isinstance(other, Sweep), "Only grid, variants, draws and seeds can be chained.")
        return Sweep(self.points + other.points)

    def without(self, fields: Container[str]) -> "Sweep":
        """Returns the sweep with these fields no longer swept."""

        def kept(values: dict[str, Any]) -> dict[str, Any]:
            return {field: x for field, x in values.items() if field not in fields}

        points = (Point(kept(point.changes), kept(point.axes)) for point in self.points)
        return Sweep(tuple({repr(point): point for point in points}.values()))


@dataclasses.dataclass(frozen=True)
class Uniform:
    """A range that includes both its ends. A field that holds whole numbers gets whole numbers."""

    low: float
    high: float
    log: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require(self.low < self.high, f"{self} must go from a lower number to a higher one.")
        require(self.low > 0 or not self.log, f"{self} must start above 0.")

    def at(self, share: float) -> float:
        if self.log:
            return math.exp(math.log(self.low) + share * math.log(self.high / self.low))
        return self.low + share * (self.high - self.low)

    def rounded(self, field: str, value: float) -> float:
        """Rounds to about a thousandth of the range, so that a trial's name is short and exact."""
        if is_whole(field):
            return round(value)
        scale = min(value, self.high - self.low) if self.log else self.high - self.low
        value = round(value, 2 - math.floor(math.log10(scale)))
        return float(min(max(value, self.low), self.high))


class LogUniform(Uniform):
    """A range in which a value is as likely between 1 and 10 as between 10 and 100."""

    log = True


Ranges = Mapping[str, Uniform | Sequence[Any]]  # A list stands for a choice among its values.


@dataclasses.dataclass(frozen=True)
class Adaptive:
    """A sweep of `count` trials, each chosen by Optuna in the light of those before it."""

    count: int
    ranges: Ranges
    startup: int = 5  # So many are drawn at random, and none is pruned until so many have finished.
    prune: bool = True  # Stop a trial whose dev score is below the median at the same step.
    seed: int = 0

    def __post_init__(self) -> None:
        _check_ranges(self.count, self.ranges)


def grid(values: Mapping[str, Iterable[Any]]) -> Sweep:
    """Returns every combination of the values: `grid({"model.dropout": [0.1, 0.3], ...})`."""
    sweep = Sweep()
    for field, given in values.items():
        sweep *= Sweep(tuple(Point({field: x}, {field: x}) for x in _listed(field, given)))
    return sweep


def variants(named: Mapping[str, Mapping[str, Any]]) -> Sweep:
    """Returns a trial for each named set of changes. One with none is the report's baseline."""
    return Sweep(tuple(Point(dict(x), {VARIANT: str(name)}) for name, x in named.items()))


def configs(base: ConfigDict, named: Mapping[str, str | Path]) -> Sweep:
    """Returns config files or presets, as variants of the sweep's own config."""
    changes = {name: differences(base, load_config(file)) for name, file in named.items()}
    return variants({name: {k: new for k, (_, new) in changes[name].items()} for name in named})


def seeds(count: int) -> Sweep:
    return grid({"seed": range(count)})


def draws(count: int, ranges: Ranges, seed: int = 0) -> Sweep:
    """Returns random points. A higher count keeps the earlier ones."""

    def draw(index: int, field: str) -> Any:
        # `random()` is the one method whose results Python keeps from version to version.
        share = random.Random(f"{seed} {index} {field}").random()
        among = ranges[field]
        if isinstance(among, Uniform):
            return among.rounded(field, among.at(share))
        return among[int(share * len(among))]

    _check_ranges(count, ranges)
    drawn = ({field: draw(index, field) for field in ranges} for index in range(count))
    return Sweep(tuple(Point(values, values) for values in drawn))


def parse_grid(flags: Sequence[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for text in flags:
        field, _, listed = text.partition("=")
        items = [item.strip() for item in listed.split(",")]
        require(all(items), f"--grid takes FIELD=A,B,C, as in seed=0,1,2, not {text!r}.")
        values.setdefault(field.strip(), []).extend(items)
    return values


def load_sweep(name: str | Path, values: Mapping[str, Any] | None = None) -> Sweep | Adaptive:
    """Returns the file's sweep, crossed with a grid of `values`, which replace the file's own."""
    values = values or {}
    if "get_sweep" not in runpy.run_path(str(find_config(name))):
        require(bool(values), f"{name} defines no get_sweep(). Add one, or use --grid FIELD=A,B.")
        return grid(values)
    sweep = call_config(name, "get_sweep")
    require(
        isinstance(sweep, Sweep | Adaptive),
        f"get_sweep() in {name} must return grid, variants, draws, seeds or Adaptive.",
    )
    if isinstance(sweep, Adaptive):
        require(not values, "An adaptive search chooses its own values, so it takes no --grid.")
        return sweep
    for point in sweep.points:
        if clash := sorted(set(values) & set(point.changes) - set(point.axes)):
            raise UserError(f"A variant of this sweep sets {clash[0]}, so --grid cannot as well.")
    return sweep.without(values) * grid(values)


def _check_count(count: int) -> None:
    require(
        count <= MAX_TRIALS,
        f"The sweep has more than {MAX_TRIALS:,} trials, which is the limit. Try fewer values, "
        "sample the grid with draws(), or split it into several sweeps.",
    )


def _check_ranges(count: int, ranges: Ranges) -> None:
    _check_count(count)
    require(count > 0 and bool(ranges), "A search needs a count above 0, and a field to vary.")
    for field, among in ranges.items():
        if not isinstance(among, Uniform):
            _listed(field, among)


def _listed(field: str, values: Any) -> list[Any]:
    """Returns the values, but only one past the limit: they may be endless."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(itertools.islice(values, MAX_TRIALS + 1)) if is_list else []
    if not listed:
        raise UserError(f"Give {field} a list of values, not {values!r}.")
    # NumPy's numbers, as from np.logspace, are not JSON.
    return [value.item() if hasattr(value, "item") else value for value in listed]


def is_whole(field: str) -> bool:
    load_installed()
    return field in FIELDS and FIELDS[field].kind is int
