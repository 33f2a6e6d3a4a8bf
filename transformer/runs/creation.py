"""A run whose weights were not reached by steps: an imported model, or a counted one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.data.profile import CorpusProfile
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.stacking import stack_layers
from transformer.runs import arrays
from transformer.runs.checkpoints import Notes
from transformer.runs.folder import RunFolder, meaning
from transformer.runs.metrics import MetricsLog
from transformer.runs.provenance import provenance


def write_finished_run(
    folder: RunFolder,
    config: ConfigDict,
    vocabulary: Vocabulary,
    params: Any,
    record: Mapping[str, Any],
    metrics: Mapping[str, float] | None = None,
    corpus: CorpusProfile | None = None,
) -> None:
    """One checkpoint, at `train.steps`, in a locked folder. `record` goes into run.json."""
    step, saver = config.train.steps, arrays.Saver()
    folder.describe(config, vocabulary, {**provenance(), "data_hashes": {}, **record}, corpus)
    if metrics:
        with MetricsLog(folder.metrics_path, 0) as log:
            log.write({"step": step, **metrics})
    saver.save(
        folder.checkpoints.partial(step),
        {"weights": stack_layers(params, np.stack)},
        then=lambda: folder.checkpoints.commit(step, Notes(meaning(config, vocabulary))),
    )
    saver.wait()
