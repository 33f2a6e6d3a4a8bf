"""From a run folder to a model that is ready to use."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.config import differences, validate, with_changes
from transformer.config.field import Role, has_role
from transformer.config.validation import require_within_limits
from transformer.errors import UserError, require
from transformer.plugins import TASKS
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.weights import read_weights, split_run
from transformer.runtime import check_accelerator, prepare_runtime
from transformer.tasks.predictor import Origin

Run = str | Path


def load(
    run: Run | Sequence[Run],
    checkpoint: str | int = "best",
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """Returns a run's predictor, such as a `Translator`. Several runs make an ensemble.

    `checkpoint` is "best", "last", a step or "avg:N"; "RUN@last" says it for one run.
    `overrides` changes fields that leave the weights' meaning alone, such as "data.dir".
    """
    if not isinstance(run, str | Path):
        return _ensemble([load(one, checkpoint, overrides) for one in run])
    prepare_runtime()
    check_accelerator()
    path, checkpoint = split_run(run, checkpoint)
    folder = RunFolder.open(path)
    model = without_weights(folder, overrides)
    signature = weights_signature(model.config, model.assets)
    steps, weights = read_weights(folder, checkpoint, signature)
    # A fitted model's arrays may be 64 bits wide, and stay with NumPy.
    model.params = jax.tree.map(lambda x: jax.device_put(x) if x.dtype == "float32" else x, weights)
    model.origin = model.origin._replace(steps=steps)
    return model


def without_weights(folder: RunFolder, overrides: Mapping[str, Any] | None = None) -> Any:
    """Returns a run's predictor with no weights, which is enough to read and check examples."""
    config = _overridden(folder, overrides or {})
    record = folder.record()
    origin = Origin(
        folder.path,
        steps=(),
        hashes=record["data_hashes"],
        parent=record.get("parent"),
        overridden=tuple(overrides or ()),
        is_headless=record.get("headless", False),
    )
    task = TASKS[config.task]
    assets = task.assets_in(folder.path)
    return task.predictor(config, assets, None, origin, corpus=folder.corpus())


def _overridden(folder: RunFolder, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a run's config, with changes that leave the meaning of its weights alone."""
    saved = folder.config()
    config = with_changes(saved, overrides)
    changed = differences(saved, config)
    for name, (trained, _) in changed.items():
        require(
            not has_role(name, Role.SIGNED),
            f"{name} cannot be changed: the weights of {folder.path} were trained with "
            f"{trained!r}. Leave it out, or train another run.",
        )
    validate(config)
    require_within_limits({name: new for name, (_, new) in changed.items()})
    return config


def _ensemble(members: Sequence[Any]) -> Any:
    require(bool(members), "Name at least one run.")
    first, *others = members
    try:
        return first.ensemble(others) if others else first
    except UserError as error:
        runs = " and ".join(str(member.origin.folder) for member in members)
        raise UserError(f"{runs} cannot be an ensemble: {error}") from None
