"""Fine-tuning: what a run takes from the one that `train.init_from` names."""

import shlex
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.config import default_config, differences, flatten, override
from transformer.config.tasks import TASKS, TRANSLATES
from transformer.console import log
from transformer.data.vocabulary import Vocabulary
from transformer.errors import require
from transformer.paths import local_path
from transformer.runs.folder import RunFolder, is_architecture, meaning
from transformer.runs.loading import read_weights, split_run

# What stands in for a part that a parent lacks.
COUNTERPARTS = {"encoder": "decoder", "decoder": "encoder", "source": "target", "target": "source"}


def parent(config: ConfigDict) -> RunFolder:
    path, checkpoint = split_run(config.train.init_from)
    require(
        local_path(path).exists(),
        f"train.init_from is {path}, which does not exist. Name a run folder, or make this one "
        f"of a pretrained model, such as BERT:\n"
        f"  transformer import google-bert/bert-base-uncased {shlex.quote(str(path))}",
    )
    folder = RunFolder.open(path)
    folder.checkpoints.choose(checkpoint)
    return folder


def is_fixed(name: str) -> bool:
    """By the weights or the vocabulary. Dropout, for one, is not."""
    return is_architecture(name) or name in ("data.tokenizer", "data.vocab_size")


def take_architecture(config: ConfigDict, source: ConfigDict) -> None:
    require(
        source.model.architecture != "ngram",
        f"{config.train.init_from} is counted, so it has no weights to start from.",
    )
    for name, value in flatten(source).items():
        if is_fixed(name):
            override(config, name, value)
    if config.task != source.task and len(stacks := TASKS[source.task].stacks) == 1:
        layers = source.model[f"{stacks[0]}_layers"]
        config.model.encoder_layers = config.model.decoder_layers = layers
    if config.model.positions != "learned":  # With no table, rows may be of any length.
        config.model.max_positions = None


def take_languages(config: ConfigDict, source: ConfigDict) -> None:
    """For the user's own files, where they name none."""
    data = config.data
    if _alike(config, source) and data.train and not (data.source_lang or data.target_lang):
        data.source_lang, data.target_lang = source.data.source_lang, source.data.target_lang


def take_prefix(config: ConfigDict, source: ConfigDict) -> None:
    """Once the languages are known, since a prefix may name them."""
    data, theirs = config.data, source.data
    if _alike(config, source) and theirs.source_prefix and not data.source_prefix:
        require(
            (data.source_lang, data.target_lang) == (theirs.source_lang, theirs.target_lang),
            f"The prefix of {config.train.init_from}, {theirs.source_prefix!r}, is for "
            f"{theirs.source_lang} to {theirs.target_lang}. Set data.source_prefix to one for "
            f"{data.source_lang} to {data.target_lang}.",
        )
        data.source_prefix = theirs.source_prefix


def replaced(asked: ConfigDict, config: ConfigDict) -> list[str]:
    """The fields that were given one value, and have the parent's instead."""
    changes = differences(asked, config).items()
    return [name for name, (given, _) in changes if is_fixed(name) and given is not None]


def warn_of_replaced(asked: ConfigDict, config: ConfigDict) -> None:
    chosen, values = differences(default_config(), asked), flatten(config)
    if names := [name for name in replaced(asked, config) if name in chosen]:
        fields = ", ".join(f"{name}={values[name]}" for name in names)
        log.warning(f"{config.train.init_from} fixes {fields}, whatever the config says.")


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


def _alike(config: ConfigDict, source: ConfigDict) -> bool:
    both_translate = TASKS.get(config.task) == TASKS[source.task] == TRANSLATES
    return both_translate or config.task == source.task


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
