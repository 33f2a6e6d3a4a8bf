"""Texts with a label each: their splits, their labels, and rows to train a classifier on."""

import collections
import dataclasses
import itertools
import json
import unicodedata
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import corpora, holdout, learning, specs
from transformer.data.label_columns import LabelColumns
from transformer.data.packing import PackedRows, plan_rows
from transformer.data.rows import Packed
from transformer.data.tokens import CHUNK, Sentences
from transformer.data.vocabulary import Vocabulary
from transformer.errors import UserError, require

CORPUS = "sst2"  # The Stanford Sentiment Treebank (Socher et al., 2013), as GLUE has it.
FRAME = 2  # A text stands between the start and the end token.
NAMED = 10  # Labels that a message lists.

Example = tuple[str, str]  # A text and its label.


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    """`Rows` of (text, answers): each text's label, and the place of its first token."""

    packed: PackedRows

    @classmethod
    def of(cls, texts: Sentences, labels: Sequence[int], length: int) -> "LabelledRows":
        answers = Sentences(np.asarray(labels, np.int32), np.arange(len(labels) + 1))
        return cls(PackedRows([texts, answers], plan_rows([texts], length), length))

    def __len__(self) -> int:
        return len(self.packed)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Packed, Packed]:
        text, answers = self.packed.take(indices)
        firsts = (text.positions == 0) & (text.segments > 0)
        answers.positions[answers.segments > 0] = np.nonzero(firsts)[1]
        return text, Packed(*(x[:, : self.packed.length // FRAME] for x in answers))


@dataclasses.dataclass(frozen=True)
class Prepared:
    vocabulary: Vocabulary
    train: LabelledRows
    dev: list[Example]
    hashes: dict[str, str]


def resolve(data: ConfigDict) -> None:
    """Makes paths absolute. Unless the labels are given, reads the training files for them."""
    require(
        bool(data.train) or data.corpus in (CORPUS, ""),  # An imported classifier has none.
        f"A classifier needs labelled text, so data.corpus cannot be {data.corpus!r}. Choose "
        f"{CORPUS}, or give a TSV, CSV or JSON Lines file as data.train.",
    )
    require(data.max_length > FRAME, f"data.max_length must be above {FRAME}.")
    corpora.resolve_paths(data)
    labels = labels_of(data) if data.labels else _labels_seen(data)
    data.labels = json.dumps(labels, ensure_ascii=False)


def labels_of(data: ConfigDict) -> list[str]:
    try:
        labels = json.loads(data.labels, parse_int=str, parse_float=str)
    except ValueError:
        labels = None
    require(
        isinstance(labels, list)
        and all(isinstance(label, str) and label.strip() for label in labels)
        and len(set(labels)) == len(labels) > 1,
        f"data.labels cannot be {data.labels!r}. Give a JSON list of two or more different "
        """labels, such as '["bad", "good"]'.""",
    )
    return labels


def prepare(data: ConfigDict, vocabulary: Vocabulary | None = None) -> Prepared:
    """Learns a vocabulary unless given one."""
    train, dev = _train_and_dev(data)
    test = read_spec(data, data.test) if data.test else []
    texts, hashes = [text for text, _ in train], {"train": fingerprint(train)}
    if vocabulary is None:
        vocabulary = learning.learn_vocabulary(
            data, lambda: zip(texts), len(texts), hashes["train"]
        )
    encoded, lengths = encode(texts, vocabulary, data.max_length)
    numbers = {label: i for i, label in enumerate(labels_of(data))}
    rows = LabelledRows.of(encoded, [numbers[label] for _, label in train], data.max_length)
    log.info(
        f"Training on {len(train):,} texts, in {len(rows):,} rows of {data.max_length} tokens."
    )
    if cut := int(np.sum(lengths > data.max_length)):
        log.warning(f"{cut:,} of them are longer than data.max_length, and are cut short to it.")
    _report(train, {"dev": dev, "test": test})
    return Prepared(vocabulary, rows, dev, hashes | {"dev": fingerprint(dev)})


def encode(
    texts: Sequence[str], vocabulary: Vocabulary, most: int
) -> tuple[Sentences, Int[np.ndarray, " texts"]]:
    """Each text in its frame, cut to `most` tokens in all; and how long each was before."""
    parts, lengths, v = [np.zeros(0, np.int32)], [], vocabulary
    for start in range(0, len(texts), CHUNK):
        ids = v.encode(texts[start : start + CHUNK])
        lengths += [len(one) + FRAME for one in ids]
        parts.append(Sentences.of([[v.bos_id, *x[: most - FRAME], v.eos_id] for x in ids]).tokens)
    bounds = np.cumsum([0, *np.minimum(lengths, most)])
    return Sentences(np.concatenate(parts), bounds), np.array(lengths)


def read_split(data: ConfigDict, split: str) -> list[Example]:
    if files := _files(data, split):
        return _read(files, labels_of(data))
    require(
        split == "dev" and bool(data.train),
        f"This data has no {split} split. Give files: data.{split}, or --data.",
    )
    return _train_and_dev(data)[1]


def read_spec(data: ConfigDict, spec: str) -> list[Example]:
    """The examples of tables that are joined by commas. Each must have one of the labels."""
    return _read(_locate(data, spec), labels_of(data))


def fingerprint(examples: Sequence[Example]) -> str:
    """Scores can be compared only where this is equal."""
    return holdout.content_hash(holdout.hash_sentences(examples))


def _locate(data: ConfigDict, spec: str) -> specs.PairFiles:
    paths = [specs.plain_or_gzipped(path) for path in specs.paths_of(spec)]
    for path in paths:
        require(path.is_file(), f"There is no file {path}. Give a TSV, CSV or JSON Lines file.")
    return specs.PairFiles(
        [[path] for path in paths], LabelColumns(chosen=data.columns), data.encoding
    )


def _files(data: ConfigDict, split: str) -> specs.PairFiles | None:
    if spec := specs.of_split(data, split):
        return _locate(data, spec)
    if data.train or data.corpus != CORPUS or split == "test":  # GLUE keeps the test labels.
        return None
    path = specs.plain_or_gzipped(corpora.root(data) / CORPUS / f"{split}.tsv")
    require(
        path.is_file(),
        f"There is no {path}. Unpack train.tsv and dev.tsv there from "
        "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip, or set data.dir to the folder that "
        f"holds {CORPUS}/.",
    )
    return specs.PairFiles([[path]], LabelColumns())


def _read(files: specs.PairFiles | None, labels: Sequence[str] | None) -> list[Example]:
    """The examples that have both a text and a label."""
    if files is None:
        raise UserError("There is nothing to train on. Give a labelled table as data.train.")
    rows = list(files)
    examples = [row for row in rows if all(row)]
    require(bool(examples), f"No row of {files} has both a text and a label. Check data.columns.")
    if labels is None:
        return examples
    if len(examples) < len(rows):
        log.warning(
            f"Rows of {files} left out for no text or no label: {len(rows) - len(examples):,}."
        )
    known = set(labels)
    for text, label in examples:
        if label not in known:
            raise UserError(
                f"{files} has the label {label[:60]!r} (for {text[:40]!r}), which is unseen in "
                f"training. The labels are {_listed(labels)} "
                "Mend the file, or train with all the labels in data.labels."
            )
    return examples


def _labels_seen(data: ConfigDict) -> list[str]:
    files = _files(data, "train")
    examples = _read(files, None)
    labels = sorted({label for _, label in examples})
    require(len(labels) > 1, f"Every text in {files} has the label {labels[0]!r}. Two are needed.")
    require(
        len(labels) <= max(2, len({text for text, _ in examples}) // 2),
        f"{files} has {len(labels):,} different labels in {len(examples):,} rows, such as "
        f"{labels[0][:40]!r}. If that is the wrong column, choose the text and then the label with "
        'data.columns, such as "2,1". If it is right, list the labels in data.labels.',
    )
    return labels


def _train_and_dev(data: ConfigDict) -> tuple[list[Example], list[Example]]:
    files, labels = _files(data, "train"), labels_of(data)
    examples = _read(files, labels)
    if dev := _files(data, "dev"):
        return examples, _read(dev, labels)
    size = min(data.dev_size, max(1, len(examples) // 10))
    chosen, kept = holdout.hold_out(_text_hashes(examples), np.ones(len(examples), bool), size)
    require(bool(kept.any()), f"{files}: too few different texts to hold some out. Set data.dev.")
    copies = len(examples) - kept.sum() - len(chosen)
    log.info(
        f"Held out {len(chosen):,} texts as dev"
        + f", and left out {copies:,} copies of them" * bool(copies)
        + "."
    )
    return list(itertools.compress(examples, kept)), [examples[i] for i in chosen]


def _text_hashes(examples: Sequence[Example]) -> holdout.Hashes:
    return holdout.hash_sentences(example[:1] for example in examples)


def _report(train: Sequence[Example], splits: dict[str, list[Example]]) -> None:
    counts = collections.Counter(label for _, label in train)
    log.info("Labels: " + _listed([f"{label} ({n:,})" for label, n in counts.most_common()]))
    if lone := [label for label, count in counts.items() if count == 1]:
        log.warning(
            f"Labels with a single text: {_listed(lone)} If one is a heading, name the columns in "
            "data.columns."
        )
    folded = collections.Counter(map(_loosely, counts))
    if alike := sorted(label for label in counts if folded[_loosely(label)] > 1):
        log.warning(f"These look alike, and are trained as different labels: {_listed(alike)}")
    known = {text for text, _ in train}
    for split, examples in splits.items():
        if seen := sum(text in known for text, _ in examples):
            share = f"{seen:,} of {len(examples):,} {split} texts ({seen / len(examples):.1%})"
            log.info(f"{share} are also in train.")


def _loosely(label: str) -> str:
    """The same for Yes and yes, and for 1 and 1.0."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")


def _listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - NAMED:,} more" * (len(labels) > NAMED)
    return f"{', '.join(labels[:NAMED])}{more}."
