"""What must be equal for the scores of two runs to be ranked together."""

import collections
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from transformer.config import flatten
from transformer.config.field import Role, has_role
from transformer.config.usage import effective_fields, foreign_fields, unread_fields
from transformer.plugins import FIELDS, TASKS
from transformer.runs.folder import RunFolder
from transformer.runs.weights import split_run

# What runs must agree in, by its name in a message. A run to which it does not apply lacks it.
Conditions = dict[str, Any]


def settings(config: ConfigDict) -> dict[str, Any]:
    """Returns the fields that make an experiment what it is."""
    fields = flatten(config)
    # Where another task's field is now unset, earlier releases wrote "" or false.
    unset = {name for name in foreign_fields(config) if not fields.get(name)}
    return {k: x for k, x in fields.items() if k not in unset and not has_role(k, Role.INCIDENTAL)}


def has_seed(config: ConfigDict, folder: RunFolder) -> bool:
    """Whether another seed would give another model, as it would not a counted or imported one."""
    return "seed" not in unread_fields(config) and "imported" not in folder.record()


def plugin_sources(folder: RunFolder) -> dict[str, str]:
    """Returns the hashes of each plug-in's source, as it was in the stretches of a run."""
    sources = collections.defaultdict(list)
    for recorded in folder.plugin_records():
        for module, about in recorded.items():
            sources[f"source of {module}"].append(str(about["source"])[:8])
    return {name: "+".join(dict.fromkeys(hashes)) for name, hashes in sources.items()}


def of_scoring(config: ConfigDict, folder: RunFolder) -> Conditions:
    """Returns what decides, beside the data, how a run's score is taken and in which units."""
    task = TASKS[config.task]
    found: Conditions = {"tasks": config.task, "values of data.prepare": config.data.prepare}
    if task.metrics[task.criterion].is_per_token:
        found["vocabularies, and a loss is per token"] = folder.assets().fingerprint
    for name, value in effective_fields(config).items():
        # Our own tasks know when such a field may differ. Of a plug-in's, that is not known.
        if has_role(name, Role.SCORING) and FIELDS.entries[name].plugin:
            found[f"values of {name}"] = value
    return found | dict(task.comparability(config))


def parent_state(config: ConfigDict, folder: RunFolder, name: str | None = None) -> Conditions:
    """Returns the state in which a fine-tuned run found its parent, which `name` stands for.

    Runs that asked for the same checkpoint of one parent must have been given the same.
    """
    parent = folder.record().get("parent")
    if not parent:
        return {}
    name = name or f"{parent['run']}@{split_run(config.train.init_from or '')[1]}"
    return {f"steps of their parent, {name}": parent["steps"]}


def mismatch(conditions: Mapping[str, Conditions]) -> str | None:
    """Returns why the named runs' scores cannot be compared, if they cannot."""
    seen: dict[str, tuple[str, Any]] = {}
    for name, own in conditions.items():
        for what, value in own.items():
            first, expected = seen.setdefault(what, (name, value))
            if value != expected:
                return f"{first} and {name} have different {what}"
    return None
