"""Fine-tuning: what a run takes from the one that `train.init_from` names."""

import shlex
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.config import flatten, override
from transformer.console import log
from transformer.data.vocabulary import Vocabulary
from transformer.errors import require
from transformer.runs.folder import RunFolder, is_architecture, meaning
from transformer.runs.loading import read_weights, split_run

# The one stack of a task that has no other, and what stands in for a part that a parent lacks.
ONLY_STACK = {"language_model": "decoder", "masked_lm": "encoder", "classification": "encoder"}
COUNTERPARTS = {"encoder": "decoder", "decoder": "encoder", "source": "target", "target": "source"}


def parent(config: ConfigDict) -> RunFolder:
    path, checkpoint = split_run(config.train.init_from)
    require(
        path.expanduser().exists(),
        f"train.init_from is {path}, which does not exist. Name a run folder, or make this one "
        f"of a pretrained model, such as BERT:\n"
        f"  transformer import google-bert/bert-base-uncased {shlex.quote(str(path))}",
    )
    folder = RunFolder.open(path)
    folder.checkpoints.choose(checkpoint)
    return folder


def take_architecture(config: ConfigDict, source: ConfigDict) -> None:
    """The fields that the weights and the vocabulary fix. Dropout stays as the config has it."""
    for name, value in flatten(source).items():
        if is_architecture(name) or name in ("data.tokenizer", "data.vocab_size"):
            override(config, name, value)
    if config.task != source.task and (stack := ONLY_STACK.get(source.task)):
        config.model.encoder_layers = config.model.decoder_layers = source.model[f"{stack}_layers"]
    if config.model.positions != "learned":  # With no table, rows may be of any length.
        config.model.max_positions = None
    if config.task == source.task:
        data = config.data
        data.source_prefix = data.source_prefix or source.data.source_prefix
        if data.train and not (data.source_lang or data.target_lang):
            data.source_lang, data.target_lang = source.data.source_lang, source.data.target_lang


def inherited_weights(
    config: ConfigDict, vocabulary: Vocabulary, fresh: Any
) -> tuple[Any, dict[str, Any]]:
    """The parent's weights, and where they came from. What it lacks stays as in `fresh`."""
    folder, checkpoint = parent(config), split_run(config.train.init_from)[1]
    steps, weights = read_weights(folder, checkpoint, meaning(folder.config(), vocabulary))
    if config.data.labels != folder.config().data.labels:  # The old classifier means other things.
        weights.pop("classifier", None)
    known, new = {_name(path): x for path, x in jax.tree.leaves_with_path(weights)}, []

    def take(path: tuple[Any, ...], x: Any) -> Any:
        name = _name(path)
        other = "/".join(COUNTERPARTS.get(part, part) for part in name.split("/"))
        found = known.get(name, known.get(other))
        if found is None or found.shape != x.shape:
            new.append(name.rpartition("/")[0])
            return x
        return found

    params = jax.tree.map_with_path(take, fresh)
    log.info(
        f"Starting from the architecture, vocabulary and weights of {folder.path}, step "
        f"{', '.join(map(str, steps))}."
        + (f" New weights in: {', '.join(dict.fromkeys(new))}." if new else "")
    )
    return params, {"run": str(folder.path.absolute()), "steps": list(steps)}


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
