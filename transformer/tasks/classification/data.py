"""A classifier's data: texts, or pairs of texts, with a label each."""

import collections
import dataclasses
import json
import re
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import splits
from transformer.data.checks import Loss
from transformer.data.corpora.named import LABELLED
from transformer.data.overlap import Seen
from transformer.data.prepared import Data, prepare_data
from transformer.data.records.columns import TEXT_HEADINGS, Cells, Columns, are_row_numbers
from transformer.data.records.files import RecordFiles
from transformer.data.records.kinds import Records, ScoredSet
from transformer.data.records.lines import one_line
from transformer.data.records.tables import Example
from transformer.data.text import framing
from transformer.data.text.framing import FRAME, LabelledRows
from transformer.data.text.preparation import Preparation
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require
from transformer.tasks.classification.labels import (
    NO_LABEL,
    labels_of,
    labels_seen,
    listed,
    unknown_label,
)

LABEL_HEADINGS = "label", "labels|class|category|sentiment|intent|topic|target|output"
PAIR_HEADINGS = (
    ("text", "text_pair"),
    ("(text|sentence|question)[ _]?[1a]", "(text|sentence|question)[ _]?[2b]"),
    ("premise", "hypothesis"),
    ("question", "sentence|passage|answer"),
)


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
    gap = (
        "have no text, no label, or a mark for none such as -1",
        "Check the columns, or remove the rows. If the mark is a class, put it in data.labels.",
    )

    def by_field(self, example: Example) -> dict[str, str]:
        return super().by_field(example[:-1]) | {"label": example[-1]}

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
        data.text_pairs = len(next(iter(splits.training_files(RECORDS, data)))) == 3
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
