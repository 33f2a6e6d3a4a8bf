"""Fine-tuning: what a run takes from the one that `train.init_from` names."""

import re
import shlex
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from transformer.config import default_config, differences, flatten, from_dict
from transformer.config.field import Role, has_role
from transformer.config.usage import foreign_fields, unread_fields
from transformer.console import log
from transformer.errors import require
from transformer.paths import local_path
from transformer.plugins import TASKS
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.weights import read_weights, split_run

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


def given_assets(config: ConfigDict, folder: RunFolder) -> Any:
    """Returns the assets of a run that has begun, or else its parent's, if it has one."""
    if folder.is_used():
        return folder.assets()
    return parent(config).assets() if config.train.init_from else None


def with_architecture(config: ConfigDict, source: ConfigDict) -> ConfigDict:
    """Returns the config with the fields that the weights or the vocabulary of `source` decide."""
    require(
        "train.init_from" not in unread_fields(source),
        f"{config.train.init_from} is counted, so it has no weights to start from.",
    )
    wants_types = config.model.token_types  # A table of zeros can be added to any parent.
    inherited = {name: x for name, x in flatten(source).items() if has_role(name, Role.INHERITED)}
    config = from_dict(flatten(config) | inherited)
    model, stacks = config.model, TASKS[source.task].stacks
    has_types = source.model.token_types and "model.token_types" not in foreign_fields(config)
    model.token_types = wants_types or has_types
    if config.task != source.task and len(stacks) == 1:
        model.encoder_layers = model.decoder_layers = source.model[f"{stacks[0]}_layers"]
    if model.positions != "learned":  # With no table, rows may be of any length.
        model.max_positions = None
    return config


def replaced(asked: ConfigDict, config: ConfigDict) -> list[str]:
    """Returns the fields that were given one value, and have the parent's instead."""
    changes = differences(asked, config).items()
    return [name for name, pair in changes if has_role(name, Role.INHERITED) and None not in pair]


def warn_of_replaced(asked: ConfigDict, config: ConfigDict) -> None:
    chosen, values = differences(default_config(), asked), flatten(config)
    names = [name for name in replaced(asked, config) if name in chosen]
    if config.train.init_from and names:
        fields = ", ".join(f"{name}={values[name]}" for name in names)
        log.warning(f"{config.train.init_from} fixes {fields}, whatever the config says.")


def inherited_weights(config: ConfigDict, fresh: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the parent's weights, and where they came from. What it lacks stays as in `fresh`."""
    folder, checkpoint = parent(config), split_run(config.train.init_from)[1]
    source = folder.config()
    steps, weights = read_weights(folder, checkpoint, weights_signature(source, folder.assets()))
    TASKS[config.task].adapt_weights(weights, fresh, source, config)
    known, params, new = flatten_dict(weights), flatten_dict(fresh), []
    types, positions = ("token_types",), ("encoder", "positions")
    if types in known and types not in params and positions in known:
        # All text is now of the first type, which so becomes a part of every position.
        known[positions] = known[positions] + known[types][0]
    for path, x in params.items():
        found = known.get(path, known.get(tuple(COUNTERPARTS.get(part, part) for part in path)))
        if found is not None and found.shape == x.shape:
            params[path] = found
        else:
            new.append(re.sub(r"layer_\d+", "layers", "/".join(path[:-1] or path)))
    log.info(
        f"Starting from the architecture, vocabulary and weights of {folder.path}, step "
        f"{', '.join(map(str, steps))}."
        + (f" New weights in: {', '.join(dict.fromkeys(new))}." if new else "")
    )
    return unflatten_dict(params), {"run": str(folder.path.absolute()), "steps": list(steps)}
