"""What must be equal for the scores of two runs to be ranked together."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from transformer.config import flatten
from transformer.data.corpora.named import corpus_of
from transformer.loading import split_run
from transformer.runs.folder import RunFolder
from transformer.tasks import find_task
from transformer.tasks.usage import base_task

# These follow from the machine or allow an input, and leave the result alone.
INCIDENTAL = (
    "data.dir",
    "data.reader_version",
    "data.max_lost",
    "data.max_overlap",
    "data.max_unknown",
    "train.micro_batch_tokens",
)

# What runs must agree in, by its name in a message. A run to which it does not apply lacks it.
Conditions = dict[str, Any]


def settings(config: ConfigDict) -> dict[str, Any]:
    """Returns the fields that make an experiment what it is."""
    return {name: value for name, value in flatten(config).items() if name not in INCIDENTAL}


def has_seed(config: ConfigDict, folder: RunFolder) -> bool:
    """Whether another seed would give another model, as it would not a counted or imported one."""
    return config.model.architecture != "ngram" and "imported" not in folder.record()


def has_context(config: ConfigDict) -> bool:
    """Whether it is a language model that is scored in rows of `data.max_length` tokens."""
    return base_task(config) == "language_model" and config.model.architecture != "ngram"


def measure(config: ConfigDict, folder: RunFolder) -> Conditions:
    """Returns what decides, beside the data, how a run's score is taken and in which units."""
    data, model, task = config.data, config.model, base_task(config)
    found: Conditions = {"tasks": config.task, "values of data.prepare": data.prepare}
    if task == "translation":
        found["languages"] = data.source_lang, data.target_lang
        # Unset, it follows the references, which must be the same too.
        found["BLEU tokenisers"] = data.bleu_tokenizer or ("none" if data.tokenized else None)
    if find_task(config.task).criterion == "loss":
        if task == "classification":
            found["labels"] = data.labels
        else:
            found["vocabularies, and a loss is per token"] = folder.vocabulary().fingerprint
    if task == "masked_lm":
        found["values of data.max_length"] = data.max_length
    if has_context(config):
        is_bengio = model.architecture == "bengio"
        if not is_bengio or data.min_context < model.order - 1:  # Else it always sees all it can.
            found["values of data.min_context"] = data.min_context
            if is_bengio:  # Longer rows give it no more context, only fewer first tokens.
                found["values of data.max_length"] = data.max_length
    return found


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


def caveats(configs: list[ConfigDict]) -> list[str]:
    """Returns what a reader of a table of these configs' scores must know."""
    notes = []
    if any(corpus_of(config.data).generated for config in configs):
        notes.append("The corpus is generated, so this is no measure of translation quality.")
    if len({config.data.max_length for config in configs if has_context(config)}) > 1:
        notes.append("Each model is scored with its own context, of up to data.max_length tokens.")
    return notes
