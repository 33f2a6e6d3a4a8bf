"""Reading a run's weights, and writing those that no steps reached: imported or fitted ones."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer.data.text.preparation import CorpusProfile
from transformer.errors import UserError
from transformer.models.stacking import stack_layers, unstack_layers
from transformer.runs import arrays
from transformer.runs.checkpoints import Notes
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.metrics import MetricsLog


def split_run(run: str | Path, checkpoint: str | int = "best") -> tuple[Path, str | int]:
    """Returns the folder and the checkpoint of RUN or RUN@CHECKPOINT. A folder may hold an @."""
    named = re.fullmatch(r"(.+)@([^@/]+)", str(run))
    if named and not Path(run).exists():
        return Path(named[1]), named[2]
    return Path(run), checkpoint


def read_weights(
    folder: RunFolder, checkpoint: str | int, signature: Mapping[str, Any]
) -> tuple[tuple[int, ...], Any]:
    """Returns the steps that `checkpoint` stands for, and the mean of their weights."""
    while True:
        before = folder.checkpoints.steps()
        try:
            steps = tuple(folder.checkpoints.choose(checkpoint))
            return steps, unstack_layers(_mean(folder, steps, signature), list)
        except (UserError, OSError, ValueError):
            # A trainer may have pruned a checkpoint as it was being read. If so, choose again.
            if set(before) <= set(folder.checkpoints.steps()):
                raise


def _mean(folder: RunFolder, steps: Sequence[int], signature: Mapping[str, Any]) -> Any:
    total = None
    for step in steps:
        folder.checkpoints.verify(step, "weights")
        folder.check_signature(step, signature)
        weights = arrays.restore_to_host(folder.checkpoints.folder(step) / "weights")
        if len(steps) == 1:
            return weights
        wide = jax.tree.map(lambda x: x.astype(np.float64), weights)
        total = wide if total is None else jax.tree.map(np.add, total, wide)
    return jax.tree.map(lambda x: (x / len(steps)).astype(np.float32), total)


def write_finished_run(
    folder: RunFolder,
    config: ConfigDict,
    assets: Any,
    params: Any,
    record: Mapping[str, Any],
    metrics: Mapping[str, float] | None = None,
    corpus: CorpusProfile | None = None,
) -> None:
    """Writes one checkpoint, at `train.steps`, in a locked folder. `record` goes into run.json."""
    step, saver = config.train.steps, arrays.Saver()
    folder.describe(config, assets, {"data_hashes": {}, **record}, corpus)
    if metrics:
        with MetricsLog(folder.metrics_path, 0) as log:
            log.write({"step": step, **metrics})
    saver.save(
        folder.checkpoints.partial(step),
        {"weights": stack_layers(params, np.stack)},
        then=lambda: folder.checkpoints.commit(step, Notes(weights_signature(config, assets))),
    )
    saver.wait()
