"""Fine-tuning: what a run takes from the one that `train.init_from` names."""

import glob
import shlex
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer.config import default_config, differences, flatten, override
from transformer.config.tasks import TASKS, TRANSLATES
from transformer.console import log
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require
from transformer.loading import read_weights, split_run
from transformer.paths import local_path
from transformer.runs.folder import RunFolder, is_architecture, meaning
from transformer.tasks.classification.labels import labels_of

# What stands in for a part that a parent lacks.
COUNTERPARTS = {"encoder": "decoder", "decoder": "encoder", "source": "target", "target": "source"}
T5_PREFIX = "translate English to German: "  # What an imported T5 has when nobody asks for another.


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


def given_vocabulary(config: ConfigDict, folder: RunFolder) -> Vocabulary | None:
    """Returns the vocabulary of a run that has begun, or else its parent's, if it has one."""
    if folder.is_used():
        return folder.vocabulary()
    return parent(config).vocabulary() if config.train.init_from else None


def is_fixed(name: str) -> bool:
    """By the weights or the vocabulary. Dropout, for one, is not."""
    return is_architecture(name) or name in ("data.tokenizer", "data.vocab_size")


def take_architecture(config: ConfigDict, source: ConfigDict) -> None:
    require(
        source.model.architecture != "ngram",
        f"{config.train.init_from} is counted, so it has no weights to start from.",
    )
    wants_types = config.model.token_types  # A table of zeros can be added to any parent.
    for name, value in flatten(source).items():
        if is_fixed(name):
            override(config, name, value)
    is_encoder = config.task in TASKS and TASKS[config.task].stacks == ("encoder",)
    config.model.token_types = wants_types or (is_encoder and source.model.token_types)
    if config.task != source.task and len(stacks := TASKS[source.task].stacks) == 1:
        layers = source.model[f"{stacks[0]}_layers"]
        config.model.encoder_layers = config.model.decoder_layers = layers
    if config.model.positions != "learned":  # With no table, rows may be of any length.
        config.model.max_positions = None


def take_languages(config: ConfigDict, source: ConfigDict) -> None:
    """Gives the user's own files the parent's languages, where the config names none.

    Such files may hold any task. So an imported T5's default prefix is handed on only to files
    whose names show the languages that it speaks of.
    """
    data, theirs = config.data, source.data
    if _alike(config, source) and data.train and not (data.source_lang or data.target_lang):
        data.source_lang, data.target_lang = theirs.source_lang, theirs.target_lang
        is_default = theirs.source_prefix == T5_PREFIX and _is_import(source)
        if is_default and data.source_prefix is None and not _is_named_by_language(data):
            data.source_prefix = ""


def take_prefix(config: ConfigDict, source: ConfigDict | None) -> None:
    """Gives an unset prefix the parent's, or none. It may name the languages, which come first."""
    data = config.data
    # A run that began under reader_version 1 took its parent's prefix even when given "".
    is_unset = data.source_prefix is None or (data.reader_version == 1 and not data.source_prefix)
    if is_unset and source and _alike(config, source) and source.data.source_prefix:
        theirs = source.data
        require(
            (data.source_lang, data.target_lang) == (theirs.source_lang, theirs.target_lang),
            f"The prefix of {config.train.init_from}, {theirs.source_prefix!r}, is for "
            f"{theirs.source_lang} to {theirs.target_lang}. Set data.source_prefix to one for "
            f'{data.source_lang} to {data.target_lang}, or to "" for none.',
        )
        data.source_prefix = theirs.source_prefix
    data.source_prefix = data.source_prefix or ""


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
    source = folder.config()
    steps, weights = read_weights(folder, checkpoint, meaning(source, vocabulary))
    if "classifier" in weights and "classifier" in fresh:
        _match_labels(weights["classifier"], fresh["classifier"], source.data, config.data)
    if (
        "token_types" in weights
        and "token_types" not in fresh
        and "positions" in weights["encoder"]
    ):
        # All text is now of the first type, which so becomes a part of every position.
        weights["encoder"]["positions"] = (
            weights["encoder"]["positions"] + weights["token_types"][0]
        )
    known, new = {_name(path): x for path, x in jax.tree.leaves_with_path(weights)}, []

    def take(path: tuple[Any, ...], x: Any) -> Any:
        name = _name(path)
        other = "/".join(COUNTERPARTS.get(part, part) for part in name.split("/"))
        found = known.get(name, known.get(other))
        if found is None or found.shape != x.shape:
            new.append(name.rpartition("/")[0] or name)
            return x
        return found

    params = jax.tree.map_with_path(take, fresh)
    log.info(
        f"Starting from the architecture, vocabulary and weights of {folder.path}, step "
        f"{', '.join(map(str, steps))}."
        + (f" New weights in: {', '.join(dict.fromkeys(new))}." if new else "")
    )
    _log_prefix(config, source)
    return params, {"run": str(folder.path.absolute()), "steps": list(steps)}


def _match_labels(head: Any, fresh: Any, theirs: ConfigDict, data: ConfigDict) -> None:
    """Gives the parent's head a row for each new label: its row of that name, or a fresh one."""
    old, new = labels_of(theirs), labels_of(data)
    rows = matching_rows(old, new)
    for name in "labels", "bias":
        table = np.array(fresh[name])
        table[list(rows)] = head[name][list(rows.values())]
        head[name] = table
    kept = [new[i] if new[i] == old[j] else f"{new[i]} (was {old[j]})" for i, j in rows.items()]
    fates = {
        "Kept from the parent's classifier": kept,
        "New, with random weights": [label for i, label in enumerate(new) if i not in rows],
        "Left out": [label for j, label in enumerate(old) if j not in rows.values()],
    }
    lists = (f"{fate}: {', '.join(labels)}." for fate, labels in fates.items() if labels)
    log.info(f"Labels are matched by name. {' '.join(lists)}")


def matching_rows(old: list[str], new: list[str]) -> dict[int, int]:
    """Returns the index in `old` of each index in `new` whose label has the same name.

    Case counts only where it tells two labels apart. transformers calls an unnamed output LABEL_0,
    which is the label 0, unless the labels are counted from 1.
    """
    keys = [[label.casefold() for label in labels] for labels in (old, new)]
    numbers = [[label.removeprefix("label_") for label in labels] for labels in keys]
    if all("0" in labels for labels in numbers) or set(numbers[1]) <= set(numbers[0]):
        keys = numbers
    if all(len(set(labels)) == len(labels) for labels in keys):
        old, new = keys
    rows = {label: j for j, label in enumerate(old)}
    return {i: rows[label] for i, label in enumerate(new) if label in rows}


def _log_prefix(config: ConfigDict, source: ConfigDict) -> None:
    if prefix := config.data.source_prefix:
        log.info(f'{prefix!r} goes before every source. --config.data.source_prefix="" clears it.')
    elif source.data.source_prefix and _alike(config, source):
        log.info(
            f"Sources get no prefix. Set data.source_prefix to {source.data.source_prefix!r} to "
            "keep the parent's."
        )


def _is_import(config: ConfigDict) -> bool:
    return config.data.tokenizer == "imported" and not config.train.init_from


def _is_named_by_language(data: ConfigDict) -> bool:
    """Whether the training files are such as corpus/train.en and corpus/train.de."""
    prefixes = map(local_path, data.train.split(","))
    return all(any(x.parent.glob(f"{glob.escape(x.name)}.{data.target_lang}*")) for x in prefixes)


def _alike(config: ConfigDict, source: ConfigDict) -> bool:
    both_translate = TASKS.get(config.task) == TASKS[source.task] == TRANSLATES
    return both_translate or config.task == source.task


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
