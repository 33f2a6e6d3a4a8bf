"""The classifier that a config describes, its objective, and its start from a parent's labels."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.rows import Answers, Packed, Typed
from transformer.data.text.framing import FRAME
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.config import model_config
from transformer.models.encoder_only import TextClassifier
from transformer.tasks.classification.data import labels_of
from transformer.tasks.cross_entropy import Answering


def objective(config: ConfigDict, vocabulary: Vocabulary) -> "Labelling":
    model = TextClassifier(model_config(config, vocabulary.size), len(labels_of(config.data)))
    return Labelling.for_training(model, config, has_pairs=bool(config.data.text_pairs))


@dataclasses.dataclass(frozen=True)
class Labelling(Answering):
    """A row has room for an answer to each of the shortest texts that it can hold."""

    has_pairs: bool = False

    def abstract_row(self) -> Any:
        ids = jax.ShapeDtypeStruct((self.length,), jnp.int32)
        each = ids.update(shape=(self.length // FRAME,))
        text = Typed(ids, ids, ids, ids) if self.has_pairs else Packed(ids, ids, ids)
        return text, Answers(each, each, each.update(dtype=bool))

    @property
    def choices(self) -> int:
        return self.model.labels

    @property
    def predictions_per_token(self) -> float:
        return 1 / self.length

    @property
    def logits_per_token(self) -> float:
        return self.choices / FRAME

    def head(self, params: Any) -> Any:
        return params["classifier"]


def match_labels(weights: Any, fresh: Any, parent: ConfigDict, config: ConfigDict) -> None:
    """Gives the parent's head a row for each new label: its row of that name, or a fresh one."""
    if "classifier" not in weights or "classifier" not in fresh:
        return
    head = weights["classifier"]
    old, new = labels_of(parent.data), labels_of(config.data)
    rows = matching_rows(old, new)
    for name in "labels", "bias":
        table = np.array(fresh["classifier"][name])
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
