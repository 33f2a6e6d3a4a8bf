"""Imports a Hugging Face checkpoint as a run folder. Each family of models has its own file."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config import default_config, flatten, with_changes
from transformer.config.field import Role, has_role
from transformer.console import log
from transformer.errors import UserError, require
from transformer.files import PARTIAL
from transformer.interop.imports import bert, generation, gpt2, marian, t5
from transformer.interop.imports.checkpoint import Checkpoint
from transformer.interop.imports.family import Family
from transformer.interop.imports.tokenizer import read_vocabulary
from transformer.models.weights import count_parameters, stack_layers
from transformer.paths import local_path
from transformer.plugins import TASKS
from transformer.runs.folder import LOCK, RunFolder
from transformer.runs.weights import write_finished_run
from transformer.training.parameters import specs_of, stacked_spec
from transformer.training.resolve import resolved

FAMILIES: dict[str, Family] = {
    "gpt2": gpt2.FAMILY,
    "bert": bert.FAMILY,
    "t5": t5.FAMILY,
    "marian": marian.FAMILY,
}
TO_TRY = {
    "translation": "transformer translate {}",
    "language_model": 'transformer generate {} --prompt "Once upon a time"',
    "masked_lm": "transformer train --config=sst2 --config.train.init_from={}",
    "classification": "transformer classify {}",
}


def import_model(
    source: str | Path, run: str | Path, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Writes the model in a folder, or of that name on the hub, as a run. Returns its config.

    `overrides` sets fields that the weights leave open, such as "data.source_prefix".
    """
    folder = RunFolder(local_path(run))
    overrides = dict(overrides or {})
    _check_free(folder)
    _check_overrides(overrides)
    checkpoint = Checkpoint(str(source))
    family, task = _recognise(checkpoint)
    vocabulary = read_vocabulary(checkpoint, family, task)
    fields = family.read_fields(checkpoint, with_changes(default_config(), overrides))
    config = _config(
        {"task": task} | fields | generation.search_fields(checkpoint, task), overrides
    )
    specs = stack_layers(specs_of(TASKS[task].objective(config, vocabulary)), stacked_spec)
    params = family.read_weights(checkpoint, specs)
    record = {"imported": checkpoint.origin, "headless": checkpoint.is_a(bert.HEADLESS)}
    with folder.locked():
        _check_free(folder)
        folder.checkpoints.recover()
        for leftover in folder.path.glob(f".*{PARTIAL}"):
            leftover.unlink()
        write_finished_run(folder, config, vocabulary, params, record)
    log.info(f"{folder.path} is a {task} run of {count_parameters(specs):,} parameters.")
    if record["headless"]:
        log.info(f"{checkpoint.name} has no head, so the run serves only for fine-tuning.")
    if prefix := config.data.source_prefix:
        log.info(f'{prefix!r} goes before every source. --config.data.source_prefix="" clears it.')
    return config


def next_command(config: ConfigDict, run: Path) -> str:
    """Returns a command to try on the new run."""
    return TO_TRY[config.task].format(shlex.quote(str(run)))


def _recognise(checkpoint: Checkpoint) -> tuple[Family, str]:
    kind, classes = checkpoint.settings.get("model_type"), checkpoint.settings.get("architectures")
    require(
        bool(kind),
        f"{checkpoint.name} is not a Hugging Face model: its config.json has no model_type.",
    )
    family = FAMILIES.get(str(kind))
    if family and (name := classes[0] if classes else next(iter(family.tasks))) in family.tasks:
        return family, family.tasks[name]
    supported = ", ".join(name for one in FAMILIES.values() for name in one.tasks)
    raise UserError(
        f"{checkpoint.name} is a {classes[0] if classes else kind} model, which cannot be "
        f"imported. These can: {supported}."
    )


def _config(fields: dict[str, Any], overrides: dict[str, Any]) -> ConfigDict:
    usual = {"data.corpus": "", "data.tokenizer": "imported", "train.steps": 1}
    config = with_changes(default_config(), usual | fields | overrides)
    config.train.batch_tokens = config.data.max_length
    return resolved(config)


def _check_overrides(overrides: dict[str, Any]) -> None:
    for name in overrides:
        fixed = name == "task" or has_role(name, Role.INHERITED)
        require(
            name not in flatten(default_config()) or not (fixed or name.startswith("train.")),
            f"{name} cannot be set on import. To train the model further, import it and name it "
            "in train.init_from.",
        )


def _check_free(folder: RunFolder) -> None:
    """Refuses a folder that holds anything but the remains of an interrupted import."""
    path = folder.path
    if (path / "run.json").is_file():
        free = "imported" in folder.record() and not folder.is_used()
    else:
        leftovers = {path / LOCK, *path.glob(f".run.json.*{PARTIAL}")}
        free = not path.is_file() and leftovers.issuperset(path.glob("*"))
    require(free, f"{path} is not empty. Nothing was touched. Import into a new or empty folder.")
