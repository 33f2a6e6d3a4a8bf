"""Fine-tuning a classifier from another, whose labels are matched by name."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.tasks.classification.data import labels_of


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
