"""A classifier's labels: those in its config, those that a file shows, and what is no label."""

import collections
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from transformer.data.records.tables import Example
from transformer.errors import UserError, require

# How public sets and programs mark an example that has no label. Each may also be a class.
NO_LABEL = re.compile(r"-1(\.0)?|-100|-|\?|n/?a|nan|none|null|\\n", re.IGNORECASE)
NAMED = 10  # Labels that a message lists.
ALLOW = "If they are right, list the labels in data.labels."


def labels_of(data: ConfigDict) -> list[str]:
    try:
        labels = json.loads(data.labels, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        labels = None
    require(
        isinstance(labels, list)
        and all(isinstance(label, str) and label.strip() for label in labels)
        and len(set(labels)) == len(labels) > 1,
        f"data.labels cannot be {data.labels!r}. Give a JSON list of two or more different "
        """labels, such as '["bad", "good"]'.""",
    )
    return labels


def labels_seen(files: Iterable[Example]) -> list[str]:
    """Returns the labels of the training examples, unless they are likely to be a mistake."""
    examples = list(filter(all, files))
    require(bool(examples), f"No row of {files} has both a text and a label. Check data.columns.")
    counts = collections.Counter(example[-1] for example in examples)
    labels = sorted(counts)
    require(len(labels) > 1, f"Every text in {files} has the label {labels[0]!r}. Two are needed.")
    require(
        len(labels) <= max(2, len({example[:-1] for example in examples}) // 2),
        f"{files} has {len(labels):,} different labels in {len(examples):,} rows, such as "
        f"{labels[0][:40]!r}. If that is the wrong column, choose the text and then the label with "
        f'data.columns, such as "2,1". {ALLOW}',
    )
    text, *_, label = examples[0]
    require(
        counts[label] > 1 or len(text.split()) > 2 or 10 * len(labels) > len(examples),
        f"{files} begins with {text!r} and the label {label!r}, which no other row has. If that "
        f"is a header, name the text and the label in data.columns. {ALLOW}",
    )
    forms = collections.Counter(map(_loosely, labels))
    alike = [label for label in labels if forms[_loosely(label)] > 1]
    require(
        not alike,
        f"{files} has labels that differ only in their spelling: {listed(alike)} Spell each class "
        f"in one way. {ALLOW}",
    )
    return _without_no_label(labels, files)


def unknown_label(label: str, text: str, labels: Sequence[str], files: object) -> UserError:
    remedy = "Mend the file, or train with all the labels in data.labels."
    if all(re.fullmatch(r"LABEL_\d+", name) for name in labels):
        numbers = json.dumps([name.removeprefix("LABEL_") for name in labels[:NAMED]])
        remedy = (
            "The imported model does not name its classes. Import it again with the file's "
            f"labels in their order, as in --config.data.labels='{numbers}'."
        )
    return UserError(
        f"{files} has the label {label[:60]!r} (for {text[:40]!r}), which is unseen in training. "
        f"The labels are {listed(labels)} {remedy}"
    )


def listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - NAMED:,} more" if len(labels) > NAMED else ""
    return f"{', '.join(labels[:NAMED])}{more}."


def _without_no_label(labels: list[str], files: object) -> list[str]:
    """Beside 0, 1 and 2, neither -1 nor NA is a class. Beside 1 alone, or beside -2, -1 is one."""
    others = [label for label in labels if not NO_LABEL.fullmatch(label)]
    if len(others) < 2 or any(label.startswith(("-", "+")) for label in others):
        return labels
    if not all(re.fullmatch(r"[\d.]+", label) for label in others):  # Then None may be a class.
        return [label for label in labels if label in others or not label.startswith("-")]
    numbers = [label.removesuffix(".0") for label in labels]
    require(
        numbers != ["-1", "0", "1"],
        f"{files} has the labels -1, 0 and 1, where -1 may be a class or mean no label. Say which "
        f"with data.labels: '{json.dumps(labels)}', or '{json.dumps(others)}' to leave it out.",
    )
    return others


def _loosely(label: str) -> str:
    """Returns the same for Yes and yes, for 1 and 1.0, and for no_fraud and no fraud."""
    folded = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", " ", folded)
