"""Plain text for language models: its splits, and the training text as one stream of tokens.

A SPEC here is text files joined by commas. Each stage is cached, as for parallel text.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import corpora, holdout, learning, specs, text_corpora
from transformer.data.store import cached, stamp
from transformer.data.survey import shown
from transformer.data.symbols import UNKNOWN, Symbols
from transformer.data.text import read_lines
from transformer.data.tokens import Sentences, read_tokens, write_tokens
from transformer.data.vocabulary import Vocabulary
from transformer.data.windows import Windows
from transformer.errors import UserError, nearest, require


@dataclasses.dataclass(frozen=True)
class Prepared:
    vocabulary: Vocabulary
    train: Windows  # `train.text` has the lines, for a task that packs them in another way.
    dev: list[str]
    hashes: dict[str, str]


@dataclasses.dataclass(frozen=True)
class TextFiles:
    paths: Sequence[Path]
    encoding: str = "utf-8-sig"

    def __iter__(self) -> Iterator[str]:
        """Every line, blank ones too, as it stands."""
        for path in self.paths:
            has_text = False
            for line in read_lines(path, self.encoding):
                has_text = has_text or bool(line.strip())
                yield line
            require(has_text, f"{path} is empty. Give a file with text in it.")

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    def key(self) -> object:
        return [(path.suffixes, stamp(path)) for path in self.paths], self.encoding


@dataclasses.dataclass(frozen=True)
class Survey:
    files: TextFiles
    key: object  # Of the files, when they were surveyed.
    folder: Path
    hash: str  # Of the training lines.
    size: int  # The first so many lines are for training.
    held_out: list[str]  # The rest.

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
    corpora.resolve_paths(data)


def prepare(data: ConfigDict, vocabulary: Vocabulary | None = None) -> Prepared:
    """Learns a vocabulary unless given one."""
    resolve(data)
    for spec in filter(None, (data.train, data.dev, data.test)):
        _locate(data, spec)
    if vocabulary is None:
        learning.check_settings(data)
    dev, text = read_split(data, "dev"), _survey(data)
    if vocabulary is None:
        vocabulary = learning.learn_vocabulary(
            data, lambda: text.lines("Sampling lines"), text.size, text.hash
        )
    train = Windows.to_train_on(_tokenise(text, vocabulary), data.max_length, vocabulary.eos_id)
    if isinstance(vocabulary, Symbols) and (unknown := np.mean(train.text.tokens == UNKNOWN)):
        log.info(f"{unknown:.2%} of the training tokens are <unk>.")
    _report(text, train, {"dev": dev, "test": list(_files(data, "test") or ())})
    return Prepared(vocabulary, train, dev, {"train": text.hash, "dev": fingerprint(dev)})


def read_split(data: ConfigDict, split: str) -> list[str]:
    """The lines of "dev" or "test"."""
    if files := _files(data, split):
        return list(files)
    require(
        split == "dev" and bool(data.train or data.corpus),
        f"This data has no {split} split. Give files: data.{split}, or --data.",
    )
    return _survey(data).held_out


def read_spec(data: ConfigDict, spec: str) -> list[str]:
    """The lines of the files, in the config's encoding."""
    return list(_locate(data, spec))


def read_examples(data: ConfigDict, split: str, spec: str | None) -> list[str]:
    """What a command scores: the files that it was given, or else the split."""
    if spec:
        return read_spec(data, spec)
    resolve(data)
    return read_split(data, split)


def fingerprint(lines: Sequence[str]) -> str:
    """Scores can be compared only where this is equal."""
    return holdout.content_hash(holdout.hash_sentences(zip(lines)))


def line_end(vocabulary: Vocabulary) -> int:
    """The end of sentence; but GPT-2's, which is also its start, ends a whole document."""
    if vocabulary.bos_id == vocabulary.eos_id:
        return vocabulary.encode(["\n"])[0][-1]
    return vocabulary.eos_id


def encode(lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
    """As the training text is, but in memory."""
    end = line_end(vocabulary)
    return Sentences.of([[*ids, end] for ids in vocabulary.encode(lines)])


def _locate(data: ConfigDict, spec: str) -> TextFiles:
    paths = [specs.plain_or_gzipped(path) for path in specs.paths_of(spec)]
    for path in paths:
        require(not path.is_dir(), f"{path} is a folder. Give its text files, joined by commas.")
        require(path.is_file(), f"There is no file {path}. Check the path.")
    return TextFiles(paths, data.encoding)


def _files(data: ConfigDict, split: str) -> TextFiles | None:
    """None where the split is held out of the training text, or does not exist."""
    if spec := specs.of_split(data, split):
        return _locate(data, spec)
    if data.train or not data.corpus:
        return None
    paths = text_corpora.files(data.corpus, corpora.root(data), split)
    return TextFiles(paths) if paths else None


def _survey(data: ConfigDict) -> Survey:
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
    lines = iter(files)
    hashes = holdout.hash_sentences(zip(itertools.islice(lines, size)))
    held_out = list(lines)
    if most != 0 and not (holdout.has_no_empty_side(hashes).any() and "".join(held_out).strip()):
        raise UserError(f"{files}: too few lines to hold some out. Set data.dev to another file.")
    np.save(folder / "lines.npy", np.sort(hashes[:, 0]))
    summary = {"hash": holdout.content_hash(hashes), "size": size, "held_out": held_out}
    (folder / "survey.json").write_text(json.dumps(summary))


def _tokenise(text: Survey, vocabulary: Vocabulary) -> Sentences:
    def write(folder: Path) -> None:
        write_tokens(folder, text.lines("Tokenising lines"), vocabulary, line_end(vocabulary))

    return read_tokens(cached("text", [text.hash, vocabulary.fingerprint], write), 0, vocabulary)


def _report(text: Survey, train: Windows, splits: dict[str, list[str]]) -> None:
    log.info(f"Training on {len(train.text.tokens):,} tokens, in {text.size:,} lines.")
    if text.held_out:
        log.info(f"Held out the last {len(text.held_out):,} lines as dev.")
    known = np.load(text.folder / "lines.npy", mmap_mode="r")
    for split, lines in splits.items():
        hashes = holdout.hash_sentences(zip(filter(str.strip, lines)))
        if seen := int(holdout.contains(known, hashes).sum()):
            share = f"{seen:,} of {len(hashes):,} {split} lines ({seen / len(hashes):.1%})"
            log.info(f"{share} are also in train.")
