"""A run whose weights were not reached by steps: an imported model, or a fitted one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.data.profile import CorpusProfile
from transformer.models.stacking import stack_layers
from transformer.runs import arrays
from transformer.runs.checkpoints import Notes
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.metrics import MetricsLog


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
