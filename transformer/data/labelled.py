"""Texts, or pairs of texts, with a label each: their splits, and rows to train a classifier on."""

import collections
import dataclasses
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks, holdout, overlap
from transformer.data.checks import Loss
from transformer.data.corpora import named
from transformer.data.labels import NO_LABEL, check_known, labels_of, labels_seen, listed
from transformer.data.profile import CorpusProfile
from transformer.data.records import headings, locations
from transformer.data.records.columns import Columns
from transformer.data.records.formats import Reading
from transformer.data.records.specs import ExampleFiles
from transformer.data.records.tables import Example
from transformer.data.text import framing
from transformer.data.text.framing import FRAME, LabelledRows
from transformer.data.text.preparation import SAMPLE, Preparation, apply_rules
from transformer.data.tokenizers import train_vocabulary
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require

CORPUS = "sst2"  # The Stanford Sentiment Treebank (Socher et al., 2013), as GLUE has it.


@dataclasses.dataclass(frozen=True)
class Prepared:
    vocabulary: Vocabulary
    train: LabelledRows
    dev: list[Example]  # Each is one text or two, and then the label.
    hashes: dict[str, str]
    corpus: CorpusProfile
    dev_overlap: float | None

    @property
    def assets(self) -> Vocabulary:
        return self.vocabulary


def resolve(data: ConfigDict) -> None:
    """Makes paths absolute, and takes from the training files what is unset of labels and pairs."""
    require(
        bool(data.train) or data.corpus in (CORPUS, ""),  # An imported classifier has none.
        f"A classifier needs labelled text, so data.corpus cannot be {data.corpus!r}. Choose "
        f"{CORPUS}, or give a table as data.train.",
    )
    named.resolve_paths(data)
    if data.text_pairs is None and (data.train or data.corpus):
        data.text_pairs = len(next(iter(_training_files(data)))) == 3
    fewest = FRAME + 2 if data.text_pairs else FRAME
    require(data.max_length > fewest, f"data.max_length must be above {fewest}.")
    if data.labels:
        labels = labels_of(data)
    else:
        files = _training_files(data)
        labels = labels_seen(_whole(list(files), files), files)
    data.labels = json.dumps(labels, ensure_ascii=False)


def prepare(data: ConfigDict, vocabulary: Vocabulary | None = None) -> Prepared:
    """Learns a vocabulary unless given one."""
    files = _training_files(data)
    train, dev, losses = _train_and_dev(data)
    texts, hashes = [example[:-1] for example in train], {"train": fingerprint(train)}
    if vocabulary is None:
        vocabulary = train_vocabulary.learn_vocabulary(
            data, lambda: texts, len(texts), hashes["train"]
        )
    first = dict(zip(("text", "pair"), texts[0], strict=False))
    checks.log_first_example(vocabulary, f"{files}{files.columns_taken()}", first, train[0][-1])
    sample = [text for some in texts[:: 1 + len(texts) // (2 * SAMPLE)] for text in some]
    encoded = framing.encode(texts, vocabulary, data.max_length)
    cut = loss_to_length(encoded.lengths, data.max_length, "Raise data.max_length")
    if checks.is_checked(data, "train"):
        unknown = checks.loss_to_unknown(checks.unknown_in(vocabulary, sample))
        checks.refuse_losses(data, f"the texts of {files}", [*losses, cut, unknown])

    corpus = CorpusProfile.of(data, Preparation.of_text(sample).to_dict(), index(train))
    overlaps = {}
    for split in ("dev", "test") if data.test else ("dev",):
        examples = dev if split == "dev" else read_split(data, split)
        preparation = corpus.preparation_for(data, split)
        found = shares(data, split, examples, vocabulary, corpus.seen, preparation)
        overlaps[split] = found["train_overlap"]

    numbers = {label: i for i, label in enumerate(labels_of(data))}
    rows = LabelledRows.of(encoded, [numbers[example[-1]] for example in train], data.max_length)
    _report(train, rows, [*losses, cut])
    corpus.log()
    checks.log_overlaps(overlaps)
    hashes["dev"] = fingerprint(dev)
    return Prepared(vocabulary, rows, dev, hashes, corpus, overlaps["dev"])


def read_split(data: ConfigDict, split: str) -> list[Example]:
    if files := _files(data, split):
        return _read_scored(data, files, refuses=checks.is_checked(data, split))
    require(
        split == "dev" and bool(data.train),
        f"This data has no {split} split. Give files: data.{split}, or --data.",
    )
    return _train_and_dev(data)[1]


def read_spec(data: ConfigDict, spec: str, *, insists: bool = False) -> list[Example]:
    """Returns the examples of a SPEC. `insists`: data.columns was given for these very files."""
    return _read_scored(data, _locate(data, spec, insists=insists), refuses=True)


def read_training(data: ConfigDict) -> list[Example]:
    return _train_and_dev(data)[0]


def columns_of(data: ConfigDict, *, insists: bool = False) -> Columns:
    wanted = "both texts and the label" if data.text_pairs else "the text and the label"
    layouts = headings.for_classification(data.text_pairs)
    return Columns(wanted, layouts, data.columns, insists=insists, strict=Reading.of(data).strict)


def fingerprint(examples: Sequence[Example]) -> str:
    """Scores can be compared only where this is equal."""
    return holdout.content_hash(holdout.hash_sentences(examples))


def index(examples: Sequence[Example]) -> overlap.Seen:
    return np.unique(holdout.hash_sentences(map(_as_one, examples)))


def shares(
    data: ConfigDict,
    split: str,
    examples: Sequence[Example],
    vocabulary: Vocabulary,
    seen: overlap.Seen | None,
    preparation: Preparation,
    spec: str | None = None,
) -> dict[str, Any]:
    """Returns how much of a split, or of a SPEC, is trained on or unknown. Too much is refused."""
    read = [(*(apply_rules(preparation.source, x) for x in one[:-1]), one[-1]) for one in examples]
    forms = [list(map(_as_one, form)) for form in (examples, read)]
    share = None if seen is None else max(overlap.share_of_examples(seen, x) for x in forms)
    unknown = checks.unknown_in(vocabulary, [text for example in read for text in example[:-1]])
    return checks.scored_set(data, split, spec, share, unknown)


def loss_to_length(lengths: np.ndarray, most: int, remedy: str) -> Loss:
    count, enough = int(np.sum(lengths > most)), int(np.quantile(lengths, 0.99, method="higher"))
    what = f"{count:,} are longer than {most:,} tokens, and are cut short"
    return Loss(count / len(lengths), what, f"{remedy} ({enough:,} tokens hold 99%).")


def _as_one(example: Example) -> tuple[str]:
    """The order of a pair's texts matters, so an example is hashed as one text."""
    return ("\n".join(example),)


def _locate(data: ConfigDict, spec: str, *, insists: bool) -> ExampleFiles:
    parts = [[path] for path in locations.files_of(spec)]
    return ExampleFiles(parts, columns_of(data, insists=insists), Reading.of(data))


def _files(data: ConfigDict, split: str) -> ExampleFiles | None:
    if spec := locations.of_split(data, split):
        return _locate(data, spec, insists=split == "train")
    if data.train or data.corpus != CORPUS or split == "test":  # GLUE keeps the test labels.
        return None
    path = locations.plain_or_compressed(named.root(data) / CORPUS / f"{split}.tsv")
    require(
        path.is_file(),
        f"There is no {path}. Unpack train.tsv and dev.tsv there from "
        "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip, or set data.dir to the folder that "
        f"holds {CORPUS}/.",
    )
    return ExampleFiles([[path]], dataclasses.replace(columns_of(data), chosen=None))


def _training_files(data: ConfigDict) -> ExampleFiles:
    if files := _files(data, "train"):
        return files
    raise UserError("There is nothing to train on. Give a labelled table as data.train.")


def _whole(rows: list[Example], files: ExampleFiles) -> list[Example]:
    examples = list(filter(all, rows))
    require(bool(examples), f"No row of {files} has both a text and a label. Check data.columns.")
    require(len(set(map(len, rows))) == 1, f"{files} mix pairs with single texts. Give one kind.")
    return examples


def _read(data: ConfigDict, files: ExampleFiles) -> tuple[list[Example], Loss]:
    """Returns the examples that have both a text and a label."""
    rows = list(files)
    marks = set(filter(NO_LABEL.fullmatch, {row[-1] for row in rows})) - set(labels_of(data))
    rows = [(*row[:-1], "") if row[-1] in marks else row for row in rows]
    examples = _whole(rows, files)
    check_known(examples, data, files)
    gaps = len(rows) - len(examples)
    return examples, Loss(
        gaps / len(rows),
        f"{gaps:,} rows have no text, no label, or a mark for none such as -1",
        "Check the columns, or remove the rows. If the mark is a class, put it in data.labels.",
    )


def _read_scored(data: ConfigDict, files: ExampleFiles, *, refuses: bool) -> list[Example]:
    examples, gaps = _read(data, files)
    if refuses:
        checks.refuse_losses(data, files, [gaps])
    if gaps.share:
        log.info(f"Left out of {files}: {gaps.what}.")
    return examples


def _train_and_dev(data: ConfigDict) -> tuple[list[Example], list[Example], list[Loss]]:
    files = _training_files(data)
    examples, gaps = _read(data, files)
    if _files(data, "dev"):
        return examples, read_split(data, "dev"), [gaps]
    size = min(data.dev_size, max(1, len(examples) // 10))
    hashes = holdout.hash_sentences(_as_one(example[:-1]) for example in examples)
    chosen, kept = holdout.hold_out(hashes, np.ones(len(examples), bool), size)
    require(bool(kept.any()), f"{files}: too few different texts to hold some out. Set data.dev.")
    copies = int(len(examples) - kept.sum() - len(chosen))
    also = f", and left out {copies:,} copies of them" if copies else ""
    log.info(f"Held out {len(chosen):,} texts as dev{also}.")
    return list(itertools.compress(examples, kept)), [examples[i] for i in chosen], [gaps]


def _report(train: Sequence[Example], rows: LabelledRows, losses: Sequence[Loss]) -> None:
    length = rows.packed.length
    log.info(f"Training on {len(train):,} texts, in {len(rows):,} rows of {length} tokens.")
    if lost := [loss.what for loss in losses if loss.share]:
        log.info(f"Of the training file, {'; '.join(lost)}.")
    counts = collections.Counter(example[-1] for example in train)
    log.info("Labels: " + listed([f"{label} ({n:,})" for label, n in counts.most_common()]))
