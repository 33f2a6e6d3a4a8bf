"""Reads a sweep from its file and from `--grid` flags."""

import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from transformer.config.files import call_config, find_config
from transformer.errors import UserError, require
from transformer.sweeps.space import Adaptive, Sweep, grid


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
