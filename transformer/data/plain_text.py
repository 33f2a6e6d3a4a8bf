"""Running text for language models: its splits, and the training text as one stream of tokens.

Each stage is cached, as for parallel text.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks, holdout, overlap
from transformer.data.corpora import named, text_corpora
from transformer.data.profile import CorpusProfile
from transformer.data.records import locations
from transformer.data.records.formats import Reading
from transformer.data.records.text_files import TextFiles
from transformer.data.store import cached
from transformer.data.survey import shown
from transformer.data.text.preparation import Preparation, apply_rules, sampled
from transformer.data.text.tokens import Sentences, read_tokens, write_tokens
from transformer.data.text.windows import Windows
from transformer.data.tokenizers import train_vocabulary
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, nearest, require

SAMPLED_CHARACTERS = 1000  # Of a line.
# A file may be named twice by mistake. A text that repeats more often than this is meant to, and
# so is its held-out end.
REPEATED_ON_PURPOSE = 4


@dataclasses.dataclass(frozen=True)
class Prepared:
    vocabulary: Vocabulary
    train: Windows  # `train.text` has the lines, for a task that packs them in another way.
    dev: list[str]
    hashes: dict[str, str]
    corpus: CorpusProfile
    dev_overlap: float | None

    @property
    def assets(self) -> Vocabulary:
        return self.vocabulary


@dataclasses.dataclass(frozen=True)
class Survey:
    files: TextFiles
    key: object  # Of the files, when they were surveyed.
    folder: Path
    hash: str  # Of the training lines.
    size: int  # The first so many lines are for training.
    held_out: list[str]  # The rest.
    held_share: float  # Of the characters.
    repeats: float  # How many times a long span of the training text occurs, on average.
    columns: str  # For the log.
    sample: list[str]  # Lines from all over the text, from its first.
    preparation: dict[str, Any]

    @property
    def seen(self) -> overlap.Seen:
        return np.load(self.folder / "seen.npy", mmap_mode="r")

    def lines(self, title: str) -> Iterator[tuple[str]]:
        yield from zip(shown(itertools.islice(self.files, self.size), title, self.size))
        changed = f"{self.files} changed while being read. Run the command again."
        require(self.files.key() == self.key, changed)


def resolve(data: ConfigDict) -> None:
    """Checks the corpus's name and makes paths absolute. Reads no file."""
    require(
        bool(data.train) or data.corpus in ("", *text_corpora.CORPORA),  # "": an imported run.
        f"This task reads plain text, so data.corpus cannot be {data.corpus!r}. "
        f"{nearest(data.corpus, text_corpora.CORPORA)} Your own files go in data.train.",
    )
    named.resolve_paths(data)


def prepare(data: ConfigDict, vocabulary: Vocabulary | None = None) -> Prepared:
    """Learns a vocabulary unless given one."""
    resolve(data)
    for spec in filter(None, (data.train, data.dev, data.test)):
        TextFiles.locate(data, spec)
    if vocabulary is None:
        train_vocabulary.check_settings(data)
    text = survey_training(data)
    losses = _losses_in_reading(data, text)
    checks.refuse_losses(data, text.files, losses)
    splits = {"dev": read_split(data, "dev"), "test": list(_files(data, "test") or ())}
    if vocabulary is None:
        vocabulary = train_vocabulary.learn_vocabulary(
            data, lambda: text.lines("Sampling lines"), text.size, text.hash
        )
    checks.log_first_example(vocabulary, f"{text.files}{text.columns}", {"text": text.sample[0]})
    if (unknown := checks.unknown_in(vocabulary, text.sample)).share:
        log.info(f"The vocabulary lacks {unknown.share:.2%} of the training tokens.")
    if checks.is_checked(data, "train"):
        checks.refuse_losses(data, text.files, [*losses, checks.loss_to_unknown(unknown)])

    corpus, overlaps = CorpusProfile.of(data, text.preparation, text.seen), {}
    for split, lines in splits.items():
        rules = corpus.preparation_for(data, split).source
        lines[:] = (apply_rules(rules, line) for line in lines)
        overlaps[split] = shares(data, split, lines, vocabulary, corpus.seen)["train_overlap"]

    train = Windows.to_train_on(_tokenise(text, vocabulary), data.max_length, vocabulary.eos_id)
    log.info(f"Training on {len(train.text.tokens):,} tokens, in {text.size:,} lines.")
    corpus.log()
    if text.held_out:
        log.info(f"Held out the last {len(text.held_out):,} lines as dev.")
    checks.log_overlaps(overlaps)
    hashes = {"train": text.hash, "dev": fingerprint(splits["dev"])}
    return Prepared(vocabulary, train, splits["dev"], hashes, corpus, overlaps["dev"])


def read_split(data: ConfigDict, split: str) -> list[str]:
    """The lines of "dev" or "test"."""
    if files := _files(data, split):
        return list(files)
    require(
        split == "dev" and bool(data.train or data.corpus),
        f"This data has no {split} split. Give files: data.{split}, or --data.",
    )
    return survey_training(data).held_out


def shares(
    data: ConfigDict,
    split: str,
    lines: Sequence[str],
    vocabulary: Vocabulary,
    seen: overlap.Seen | None,
    spec: str | None = None,
) -> dict[str, Any]:
    """Returns how much of a split, or of a SPEC, is trained on or unknown. Too much is refused."""
    share = None if seen is None else overlap.share_of_spans(seen, lines)
    is_tail = not spec and split == "dev" and data.train and not data.dev
    may_overlap = bool(is_tail and survey_training(data).repeats > REPEATED_ON_PURPOSE)
    unknown = checks.unknown_in(vocabulary, lines)
    return checks.scored_set(data, split, spec, share, unknown, may_overlap=may_overlap)


def fingerprint(lines: Sequence[str]) -> str:
    """Scores can be compared only where this is equal."""
    return holdout.content_hash(holdout.hash_sentences(zip(lines)))


def line_end(vocabulary: Vocabulary) -> int:
    """Returns the token that ends a line: the end of sentence, unless that ends a document."""
    return getattr(vocabulary, "line_end_id", vocabulary.eos_id)


def encode(lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
    """As the training text is, but in memory."""
    end = line_end(vocabulary)
    return Sentences.of([[*ids, end] for ids in vocabulary.encode(lines)])


def _files(data: ConfigDict, split: str) -> TextFiles | None:
    """None where the split is held out of the training text, or does not exist."""
    if spec := locations.of_split(data, split):
        return TextFiles.locate(data, spec, insists=split == "train")
    if data.train or not data.corpus:
        return None
    paths = text_corpora.files(data.corpus, named.root(data), split)
    return TextFiles(paths, Reading(strict=False)) if paths else None


def survey_training(data: ConfigDict) -> Survey:
    files = _files(data, "train")
    if files is None:
        raise UserError("There is no text to train on. Set data.train or data.corpus.")
    # A named corpus gives up its whole last tenth, as is usual; `data.dev_size` is for one's own.
    most = 0 if _files(data, "dev") else data.dev_size if data.train else None
    key = files.key()
    folder = cached("lines", [key, most], lambda folder: _write_survey(folder, files, most))
    return Survey(files, key, folder, **json.loads((folder / "survey.json").read_text()))


def _write_survey(folder: Path, files: TextFiles, most: int | None) -> None:
    """Holds out the lines that begin in the last tenth of the characters, at most `most`."""
    sizes = np.fromiter((len(line) + 1 for line in shown(files, "Reading lines", None)), np.int64)
    tail = max(1, int(np.sum(sizes.cumsum() - sizes >= 0.9 * sizes.sum())))
    size = len(sizes) - (tail if most is None else min(tail, most))
    sample: list[str] = []
    lines = iter(files)
    hashes = holdout.hash_sentences(zip(sampled(itertools.islice(lines, size), sample)))
    held_out = list(lines)
    if most != 0 and not (holdout.has_no_empty_side(hashes).any() and "".join(held_out).strip()):
        raise UserError(f"{files}: too few lines to hold some out. Set data.dev to another file.")
    training = shown(itertools.islice(files, size), "Indexing lines", size)
    seen, repeats = overlap.index_spans(training, int(sizes[:size].sum()))
    np.save(folder / "seen.npy", seen)
    sample = _shortened(list(filter(str.strip, sample)) or [next(filter(str.strip, files))])
    summary = {
        "hash": holdout.content_hash(hashes),
        "size": size,
        "held_out": held_out,
        "held_share": sizes[size:].sum() / sizes.sum(),
        "repeats": repeats,
        "columns": files.columns_taken(),
        "sample": sample,
        "preparation": Preparation.of_text(sample).to_dict(),
    }
    (folder / "survey.json").write_text(json.dumps(summary))


def _shortened(lines: list[str]) -> list[str]:
    """Returns the start of each line, up to a space. Where lines are few, each may keep more."""
    most = max(SAMPLED_CHARACTERS, 1000 * SAMPLED_CHARACTERS // len(lines))
    return [line if len(line) <= most else line[:most].rsplit(" ", 1)[0] for line in lines]


def _losses_in_reading(data: ConfigDict, text: Survey) -> list[checks.Loss]:
    if not checks.is_checked(data, "train") or text.held_share <= checks.MOST_HELD_OUT:
        return []
    what = "dev is held out in whole lines, and the last line is long"
    return [checks.Loss(text.held_share, what, "Break it into lines, or set data.dev.")]


def _tokenise(text: Survey, vocabulary: Vocabulary) -> Sentences:
    def write(folder: Path) -> None:
        write_tokens(folder, text.lines("Tokenising lines"), vocabulary, line_end(vocabulary))

    return read_tokens(cached("text", [text.hash, vocabulary.fingerprint], write), 0, vocabulary)
