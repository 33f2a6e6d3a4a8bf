"""A classifier's data: texts, or pairs of texts, with a label each, and what counts as a label."""

import collections
import dataclasses
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import splits
from transformer.data.checks import Loss
from transformer.data.corpora.named import LABELLED
from transformer.data.hashing import Seen
from transformer.data.prepared import Data, prepare_data
from transformer.data.records.columns import TEXT_HEADINGS, Cells, Columns, Example, are_row_numbers
from transformer.data.records.files import one_line
from transformer.data.records.kinds import RecordFiles, Records, ScoredSet
from transformer.data.text import framing
from transformer.data.text.framing import FRAME, LabelledRows
from transformer.data.text.preparation import Preparation
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require

LABEL_HEADINGS = "label", "labels|class|category|sentiment|intent|topic|target|output"
PAIR_HEADINGS = (
    ("text", "text_pair"),
    ("(text|sentence|question)[ _]?[1a]", "(text|sentence|question)[ _]?[2b]"),
    ("premise", "hypothesis"),
    ("question", "sentence|passage|answer"),
)
# How public sets and programs mark an example that has no label. Each may also be a class.
NO_LABEL = re.compile(r"-1(\.0)?|-100|-|\?|n/?a|nan|none|null|\\n", re.IGNORECASE)
NAMED = 10  # Labels that a message lists.
ALLOW = "If they are right, list the labels in data.labels."


@dataclasses.dataclass(frozen=True)
class LabelColumns(Columns):
    labels: tuple[str, ...] = ()  # What the last column may hold. Empty until they are known.

    def is_rival(self, heading: str, cells: Cells, header: Cells) -> bool:
        """Whether a column may be a text or, unless another is headed "label", the label."""
        if "label" in header:
            return super().is_rival(heading, cells, header)
        return not re.fullmatch(".*id|idx|index", heading) and not are_row_numbers(cells)


class LabelledTexts(Records):
    """An example is one text or two, each on one line, and then the label."""

    noun = "texts"
    in_memory = True
    gap = (
        "have no text, no label, or a mark for none such as -1",
        "Check the columns, or remove the rows. If the mark is a class, put it in data.labels.",
    )

    def by_field(self, example: Example) -> dict[str, str]:
        return super().by_field(example[:-1]) | {"label": example[-1]}

    def text_sides(self, examples: Iterable[Example]) -> Iterable[Example]:
        return (example[:-1] for example in examples)

    def columns(self, data: ConfigDict) -> Columns:
        either = PAIR_HEADINGS + TEXT_HEADINGS
        texts = {True: PAIR_HEADINGS, False: TEXT_HEADINGS, None: either}[data.text_pairs]
        return LabelColumns(
            "both texts and the label" if data.text_pairs else "the text and the label",
            tuple((*some, label) for some in texts for label in LABEL_HEADINGS),
            labels=tuple(labels_of(data) if data.labels else ()),
        )

    def read(self, files: RecordFiles) -> Iterator[Example]:
        """Yields every example. A mark for no label is a gap, and an unknown label is refused."""
        assert isinstance(files.columns, LabelColumns)
        known = set(files.columns.labels)
        for cells in files.rows():
            *texts, label = [one_line(cell).strip() for cell in cells]
            if known and label not in known:
                if label and all(texts) and not NO_LABEL.fullmatch(label):
                    raise unknown_label(label, texts[0], files.columns.labels, files)
                label = ""
            yield *texts, label

    def scored_set(
        self, given: list[Example], where: object, preparation: Preparation, seen: Seen | None
    ) -> ScoredSet:
        is_mixed = len(set(map(len, given))) > 1
        require(not is_mixed, f"{where} mix pairs with single texts. Give one kind.")
        return super().scored_set(given, where, preparation, seen)


RECORDS = LabelledTexts(
    ("text", "pair", "label"), key=("text", "pair"), not_text=("label",), kind=LABELLED
)


def resolve(config: ConfigDict, parent: ConfigDict | None = None) -> None:
    """Takes data.text_pairs and data.labels from the training files, where they are unset."""
    data = config.data
    if data.text_pairs is None and (data.train or data.corpus):  # An imported run has neither.
        data.text_pairs = len(next(splits.training_files(RECORDS, data).rows())) == 3
    config.model.token_types |= bool(data.text_pairs)
    fewest = FRAME + 2 if data.text_pairs else FRAME
    require(data.max_length > fewest, f"data.max_length must be above {fewest}.")
    labels = labels_of(data) if data.labels else labels_seen(splits.training_files(RECORDS, data))
    data.labels = json.dumps(labels, ensure_ascii=False)


def prepare(config: ConfigDict, vocabulary: Vocabulary | None = None) -> Data:
    return prepare_data(RECORDS, config, vocabulary, _encode)


def loss_to_length(lengths: np.ndarray, most: int, remedy: str) -> Loss:
    count, enough = int(np.sum(lengths > most)), int(np.quantile(lengths, 0.99, method="higher"))
    what = f"{count:,} are longer than {most:,} tokens, and are cut short"
    return Loss(count / len(lengths), what, f"{remedy} ({enough:,} tokens hold 99%).")


def _encode(
    config: ConfigDict, train: splits.TrainingSet, vocabulary: Vocabulary
) -> tuple[LabelledRows, list[Loss]]:
    examples, length = list(train.examples("Tokenising")), config.data.max_length
    counts = collections.Counter(example[-1] for example in examples)
    log.info("Labels: " + listed([f"{label} ({n:,})" for label, n in counts.most_common()]))
    encoded = framing.encode([example[:-1] for example in examples], vocabulary, length)
    numbers = {label: i for i, label in enumerate(labels_of(config.data))}
    rows = LabelledRows.of(encoded, [numbers[example[-1]] for example in examples], length)
    return rows, [loss_to_length(encoded.lengths, length, "Raise data.max_length")]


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
    """Drops the marks for no label: -1 or NA beside 0, 1 and 2, but not -1 beside only 1, or -2."""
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
    """Returns one spelling for Yes and yes, for 1 and 1.0, and for no_fraud and no fraud."""
    folded = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", " ", folded)
