"""Reading a sweep from its file and from `--grid` flags."""

import runpy
from collections.abc import Sequence
from pathlib import Path

from transformer.config.files import call_config, find_config
from transformer.errors import require
from transformer.sweeps.space import Adaptive, Sweep, grid


def load_sweep(name: str | Path, grids: Sequence[str] = ()) -> Sweep | Adaptive:
    """The file's sweep, crossed with each "FIELD=A,B". That replaces the file's own values."""
    values: dict[str, list[str]] = {}
    for text in grids:
        field, _, listed = text.partition("=")
        items = [item.strip() for item in listed.split(",")]
        require(all(items), f"--grid takes FIELD=A,B,C, as in seed=0,1,2, not {text!r}.")
        values.setdefault(field.strip(), []).extend(items)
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
    return sweep.without(values) * grid(values)
