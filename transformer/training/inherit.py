"""Fine-tuning: what a run takes from the one that `train.init_from` names."""

from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.config import flatten, override
from transformer.console import log
from transformer.data.vocabulary import Vocabulary
from transformer.errors import require
from transformer.runs.folder import RunFolder, is_architecture, meaning
from transformer.runs.loading import read_weights, split_run


def parent(config: ConfigDict) -> RunFolder:
    return RunFolder.open(split_run(config.train.init_from)[0])


def take_architecture(config: ConfigDict, source: ConfigDict) -> None:
    """The fields that the weights and the vocabulary fix. Dropout stays as the config has it."""
    for name, value in flatten(source).items():
        if is_architecture(name) or name in ("data.tokenizer", "data.vocab_size"):
            override(config, name, value)
    if config.model.positions != "learned":  # With no table, rows may be of any length.
        config.model.max_positions = None
    if config.task == source.task and not config.data.source_prefix:
        config.data.source_prefix = source.data.source_prefix


def inherited_weights(config: ConfigDict, vocabulary: Vocabulary, fresh: Any) -> Any:
    """The parent's weights. What it lacks, such as a new task's head, stays as in `fresh`."""
    folder, checkpoint = parent(config), split_run(config.train.init_from)[1]
    steps, weights = read_weights(folder, checkpoint, meaning(folder.config(), vocabulary))
    known, new = dict(jax.tree.leaves_with_path(weights)), []
    if config.data.labels != folder.config().data.labels:  # The old classifier means other things.
        known = {path: x for path, x in known.items() if path[0].key != "classifier"}

    def take(path: tuple[Any, ...], x: jax.Array) -> jax.Array:
        if path in known and known[path].shape == x.shape:
            return jax.make_array_from_callback(x.shape, x.sharding, known[path].__getitem__)
        new.append(jax.tree_util.keystr(path, simple=True, separator="/"))
        return x

    params = jax.tree.map_with_path(take, fresh)
    require(
        not any("/layers/" in name for name in new),
        f"train.init_from is a {folder.config().task} run, which lacks layers that {config.task} "
        "needs. Start from a run of the same kind of model.",
    )
    started = f"Starting from {folder.path}, step {', '.join(map(str, steps))}."
    log.info(started + (f" New weights: {', '.join(new)}." if new else ""))
    return params
