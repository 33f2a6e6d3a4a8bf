"""Imports a Hugging Face checkpoint as a run folder. Each family of models has its own file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config import default_config, flatten, with_changes
from transformer.config.field import Role, has_role
from transformer.console import log
from transformer.errors import UserError, require
from transformer.files import PARTIAL
from transformer.interop.imports import bert, gpt2, marian, t5
from transformer.interop.imports.checkpoint import Checkpoint, Family
from transformer.interop.imports.tokenizer import read_vocabulary
from transformer.models.weights import count_parameters, stack_layers
from transformer.paths import local_path
from transformer.plugins import TASKS
from transformer.runs.folder import LOCK, RunFolder
from transformer.runs.weights import write_finished_run
from transformer.training.parameters import specs_of, stacked_spec
from transformer.training.resolve import resolved

FAMILIES = {"gpt2": gpt2.FAMILY, "bert": bert.FAMILY, "t5": t5.FAMILY, "marian": marian.FAMILY}
# These settings choose among a model's outputs. Each does nothing at the value given here.
SEARCH = {
    "do_sample": False,
    "length_penalty": 1.0,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "repetition_penalty": 1.0,
    "sequence_bias": [],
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
    usual = {"task": task, "data.corpus": "", "data.tokenizer": "imported", "train.steps": 1}
    fields = usual | fields | _search_fields(checkpoint, task)
    config = with_changes(default_config(), fields | overrides)
    config.train.batch_tokens = config.data.max_length
    config = resolved(config)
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


def _search_fields(checkpoint: Checkpoint, task: str) -> dict[str, Any]:
    """Returns the `decode` fields that the checkpoint states, and logs what is left out."""
    if task not in ("translation", "language_model"):
        return {}
    settings = checkpoint.generation
    stated = [name for name, off in SEARCH.items() if settings.get(name) not in (None, off)]
    unused = [f"{name}={settings[name]}" for name in stated]
    if any(len(word) > 1 for word in settings.get("bad_words_ids") or ()):
        unused.append("bad_words_ids of several tokens")
    if unused:
        log.info(
            f"{checkpoint.name} suggests generating with {', '.join(unused)}. The run uses its own "
            "settings instead: decode.*, and the flags of each command."
        )
    beams = settings.get("num_beams")
    return {"decode.beam_size": beams} if beams and task == "translation" else {}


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
