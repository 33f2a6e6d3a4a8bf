"""From a run folder to a model that is ready to use."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer import limits
from transformer.config import differences, validate, with_changes
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require
from transformer.models.stacking import unstack_layers
from transformer.runs import arrays
from transformer.runs.folder import RunFolder, is_meaning, meaning
from transformer.runtime import check_accelerator, prepare_runtime
from transformer.tasks import find_task
from transformer.tasks.task import Origin

Run = str | Path


def load(
    run: Run | Sequence[Run],
    checkpoint: str | int = "best",
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """A run's model: a `Translator` for translation. Several runs make an ensemble.

    `checkpoint` is "best", "last", a step or "avg:N"; "RUN@last" says it for one run.
    `overrides` changes fields that leave the weights' meaning alone, such as "data.dir".
    """
    if not isinstance(run, str | Path):
        return _ensemble([load(one, checkpoint, overrides) for one in run])
    prepare_runtime()
    check_accelerator()
    path, checkpoint = split_run(run, checkpoint)
    folder = RunFolder.open(path)
    config, vocabulary = overridden(folder, overrides or {}), folder.vocabulary()
    steps, weights = read_weights(folder, checkpoint, meaning(config, vocabulary))
    # A counted model's arrays are 64 bits wide, and stay with NumPy.
    params = jax.tree.map(
        lambda x: jax.device_put(x) if x.dtype == np.float32 else x, unstack_layers(weights, list)
    )
    return _predictor(folder, config, vocabulary, params, steps, overrides or {})


def without_weights(folder: RunFolder, overrides: Mapping[str, Any] | None = None) -> Any:
    """Returns a run's model with no weights, which is enough to read and check examples."""
    config = overridden(folder, overrides or {})
    return _predictor(folder, config, folder.vocabulary(), None, (), overrides or {})


def _predictor(
    folder: RunFolder,
    config: ConfigDict,
    vocabulary: Vocabulary,
    params: Any,
    steps: tuple[int, ...],
    overrides: Mapping[str, Any],
) -> Any:
    record = folder.record()
    origin = Origin(
        folder.path,
        steps,
        record["data_hashes"],
        record.get("parent"),
        (*overrides,),
        record.get("headless", False),
    )
    predictor = find_task(config.task).predictor(config, vocabulary, params, origin)
    predictor.corpus = folder.corpus()
    return predictor


def overridden(folder: RunFolder, overrides: Mapping[str, Any]) -> ConfigDict:
    """A run's config, with changes that leave the meaning of its weights alone."""
    saved = folder.config()
    config = with_changes(saved, overrides)
    changed = differences(saved, config)
    for name, (trained, _) in changed.items():
        require(
            not is_meaning(name),
            f"{name} cannot be changed: the weights of {folder.path} were trained with "
            f"{trained!r}. Leave it out, or train another run.",
        )
    validate(config)
    limits.require_fields_within({name: new for name, (_, new) in changed.items()})
    return config


def split_run(run: Run, checkpoint: str | int = "best") -> tuple[Path, str | int]:
    """The folder and the checkpoint of RUN or RUN@CHECKPOINT. A folder's name may hold an @."""
    named = re.fullmatch(r"(.+)@([^@/]+)", str(run))
    return (
        (Path(named[1]), named[2]) if named and not Path(run).exists() else (Path(run), checkpoint)
    )


def read_weights(
    folder: RunFolder, checkpoint: str | int, expected: Mapping[str, Any]
) -> tuple[tuple[int, ...], Any]:
    """The steps that `checkpoint` stands for, and the mean of their weights, layers stacked."""
    while True:
        before = folder.checkpoints.steps()
        try:
            steps = tuple(folder.checkpoints.choose(checkpoint))
            return steps, _mean(folder, steps, expected)
        except (UserError, OSError, ValueError):
            # A trainer may have pruned a checkpoint as it was being read. If so, choose again.
            if set(before) <= set(folder.checkpoints.steps()):
                raise


def _mean(folder: RunFolder, steps: Sequence[int], expected: Mapping[str, Any]) -> Any:
    total = None
    for step in steps:
        folder.checkpoints.verify(step, "weights")
        folder.check_meaning(folder.checkpoints.notes(step).meaning, expected)
        weights = arrays.restore_to_host(folder.checkpoints.folder(step) / "weights")
        if len(steps) == 1:
            return weights
        wide = jax.tree.map(lambda x: x.astype(np.float64), weights)
        total = wide if total is None else jax.tree.map(np.add, total, wide)
    return jax.tree.map(lambda x: (x / len(steps)).astype(np.float32), total)


def _ensemble(members: Sequence[Any]) -> Any:
    require(bool(members), "Name at least one run.")
    first, *others = members
    for other in others:
        pair = f"{first.origin.folder} and {other.origin.folder} cannot be an ensemble"
        translate = hasattr(first, "translate") and hasattr(other, "translate")
        require(translate, f"{pair}: only translation runs can.")
        same = first.vocabulary.fingerprint == other.vocabulary.fingerprint
        require(same, f"{pair}: their vocabularies differ. Train both on the same data settings.")
        for name in "source_lang", "target_lang", "source_prefix":
            same = first.config.data[name] == other.config.data[name]
            require(same, f"{pair}: data.{name} differs.")
    return dataclasses.replace(first, others=others) if others else first
