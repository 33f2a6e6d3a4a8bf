"""Running text, which language models and masked ones read as one stream of tokens.

It is cut into rows wherever they fall: a row may begin or end inside a line.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from transformer.console import log, with_progress
from transformer.data import checks, hashing
from transformer.data.corpora.named import PLAIN
from transformer.data.hashing import Seen
from transformer.data.records.columns import TEXT_HEADINGS, Columns
from transformer.data.records.kinds import RecordFiles, Records, ScoredSet, Selection
from transformer.data.splits import TrainingSet
from transformer.data.text.packing import Sentences, cached_tokens
from transformer.data.text.preparation import Preparation, apply_rules, rules_of, sampled
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require

SAMPLED_CHARACTERS = 1000  # Of a line.
# A file may be named twice by mistake. A text that repeats more often than this is meant to, and
# so is its held-out end.
REPEATED_ON_PURPOSE = 4
# A text with fewer rows than this gets more, which overlap, so that it is not cut at the same
# places in every epoch.
ENOUGH_ROWS = 1 << 18


class RunningText(Records):
    """An example is a line as it stands, which may be blank. A record may hold many."""

    noun = "lines"

    def by_field(self, example: str) -> dict[str, str]:
        return {"text": example}

    def text_sides(self, examples: Iterable[str]) -> Iterable[tuple[str]]:
        return zip(examples)

    def columns(self, data: ConfigDict) -> Columns:
        return dataclasses.replace(super().columns(data), wanted="the text", layouts=TEXT_HEADINGS)

    def read(self, files: RecordFiles) -> Iterator[str]:
        has_text = False
        for [path] in files.parts:
            for [text] in files.table(path).examples:
                has_text = has_text or bool(text.strip())
                if "\n" in text:
                    yield from text.replace("\r\n", "\n").removesuffix("\n").split("\n")
                else:
                    yield text
        require(has_text, f"{files} is empty. Give a file with text in it.")

    def select(self, files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
        """Holds out the lines that begin in the last tenth of the characters, at most `size`."""
        sizes = np.fromiter((len(x) + 1 for x in with_progress(files, "Reading lines")), np.int64)
        tail = max(1, int(np.sum(sizes.cumsum() - sizes >= 0.9 * sizes.sum())))
        size = min(size, tail)
        count = max(0, len(sizes) - size * len(splits))
        lines, sample = iter(files), list[str]()
        hashes = hashing.hash_sentences(zip(sampled(itertools.islice(lines, count), sample)))
        held_out = {split: list(itertools.islice(lines, size)) for split in splits}
        has_text = hashing.has_no_empty_side(hashes).any()
        require(
            all(has_text and "".join(held).strip() for held in held_out.values()),
            f"{files}: too few lines to hold some out. Set data.dev to another file.",
        )
        training = with_progress(itertools.islice(files, count), "Indexing lines", count)
        seen, repeats = hashing.index_spans(training, int(sizes[:count].sum()))
        sample = _shortened(list(filter(str.strip, sample)) or [next(filter(str.strip, files))])
        long_tail = checks.Loss(
            sizes[count:].sum() / sizes.sum(),
            "dev is held out in whole lines, and the last line is long",
            "Break it into lines, or set data.dev.",
        )
        return Selection(
            np.arange(len(sizes)) < count,
            hashing.content_hash(hashes),
            seen,
            held_out,
            sample,
            Preparation(rules_of(sample)),
            [long_tail] if long_tail.share > checks.MOST_HELD_OUT else [],
            may_overlap=repeats > REPEATED_ON_PURPOSE,
        )

    def scored_set(
        self, given: list[str], where: object, preparation: Preparation, seen: Seen | None
    ) -> ScoredSet:
        lines = [apply_rules(preparation.source, line) for line in given]
        share = None if seen is None else hashing.share_of_spans(seen, lines)
        return ScoredSet(lines, hashing.hash_of(zip(lines)), lines, share)


RECORDS = RunningText(("text",), kind=PLAIN)


class Window(NamedTuple):
    """`Packed` rows of one segment, and the token that stands before each of theirs."""

    tokens: Any
    segments: Any
    positions: Any
    previous: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Windows:
    """`Rows` that begin every `stride` tokens. The last is moved back to end with the text."""

    text: Sentences  # Its lines, each with its end.
    length: int
    stride: int
    opening_id: int  # The token that stands before the text's first.

    def __len__(self) -> int:
        return 1 - (-self._last_start // self.stride)

    def starts(self, indices: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        return np.minimum(np.asarray(indices, np.int64) * self.stride, self._last_start)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Window]:
        """Returns the windows at these indices. Index -1 gives a row of padding."""
        tokens, positions = self.text.tokens, np.arange(self.length)
        places = self.starts(indices)[:, None] + positions
        real = (np.asarray(indices)[:, None] >= 0) & (places < len(tokens))
        own, before = (tokens.take(at, mode="clip").astype(np.int32) for at in (places, places - 1))
        arrays = own, 1, positions, np.where(places == 0, self.opening_id, before)
        return (Window(*(np.where(real, x, 0).astype(np.int32) for x in arrays)),)

    @property
    def _last_start(self) -> int:
        return max(0, len(self.text.tokens) - self.length)


def line_end(vocabulary: Vocabulary) -> int:
    """Returns the token that ends a line: the end of sentence, unless that ends a document."""
    return getattr(vocabulary, "line_end_id", vocabulary.eos_id)


def encode(lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
    """Returns the tokens of the lines in memory, each line with its end, as in training."""
    end = line_end(vocabulary)
    return Sentences.of([[*ids, end] for ids in vocabulary.encode(lines)])


def windows(
    config: ConfigDict, train: TrainingSet, vocabulary: Vocabulary, frame: int = 0
) -> Windows:
    """Returns the training text in rows, each with room for `frame` more tokens."""
    lines = zip(train.examples("Tokenising"))
    [text] = cached_tokens(train.key, lines, vocabulary, line_end(vocabulary))
    log.info(f"Training on {len(text.tokens):,} tokens.")
    length = config.data.max_length - frame
    stride = min(max(1, len(text.tokens) // ENOUGH_ROWS), length)
    return Windows(text, length, stride, vocabulary.eos_id)


def _shortened(lines: list[str]) -> list[str]:
    """Returns the start of each line, up to a space. Where lines are few, each may keep more."""
    most = max(SAMPLED_CHARACTERS, 1000 * SAMPLED_CHARACTERS // len(lines))
    return [line if len(line) <= most else line[:most].rsplit(" ", 1)[0] for line in lines]
