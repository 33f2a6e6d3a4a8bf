"""Texts as an encoder reads them: start, text, end; or start, text, end, second text, end."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.rows import Answers, Packed, Typed
from transformer.data.text.packing import CHUNK, PackedRows, Sentences, plan_rows
from transformer.data.tokenizers.vocabulary import Vocabulary

FRAME = 2  # A text stands between the start and the end token.


class Encoded(NamedTuple):
    texts: Sentences
    lengths: Int[np.ndarray, " texts"]  # The texts' lengths before they were cut.
    seconds: Int[np.ndarray, " texts"] | None  # In pairs, the position of the second text.

    def at(self, indices: Sequence[int]) -> "Encoded":
        tokens, bounds = self.texts
        texts = Sentences.of([tokens[bounds[i] : bounds[i + 1]].tolist() for i in indices])
        seconds = None if self.seconds is None else self.seconds[indices]
        return Encoded(texts, self.lengths[indices], seconds)


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    """`Rows` of (text, answers), in which each text's label is asked for at its first token."""

    packed: PackedRows
    labels: Int[np.ndarray, " texts"]
    seconds: Int[np.ndarray, " texts"] | None

    @classmethod
    def of(cls, encoded: Encoded, labels: Sequence[int], length: int) -> "LabelledRows":
        packed = PackedRows([encoded.texts], plan_rows([encoded.texts], length), length)
        return cls(packed, np.asarray(labels), encoded.seconds)

    def __len__(self) -> int:
        return len(self.packed)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Packed | Typed, Answers]:
        [text] = self.packed.take(indices)
        row, slot, examples = self.packed.examples_in(indices)
        # A row has room for an answer to each of the shortest texts that it can hold.
        places, labels, seconds = np.zeros((3, len(indices), self.packed.length // FRAME), np.int32)
        places[row, slot] = np.nonzero((text.positions == 0) & (text.segments > 0))[1]
        labels[row, slot] = self.labels[examples]
        is_real = np.arange(places.shape[1]) < text.segments.max(1)[:, None]
        answers = Answers(places, labels, is_real)
        if self.seconds is None:
            return text, answers
        seconds[row, slot] = self.seconds[examples]
        second = np.take_along_axis(seconds, text.segments - 1, axis=1)
        types = (text.segments > 0) & (text.positions >= second)
        return Typed(*text, types.astype(np.int32)), answers


def encode(examples: Sequence[Sequence[str]], vocabulary: Vocabulary, most: int) -> Encoded:
    """Frames each text, or each pair of texts, and cuts it to `most` tokens in all."""
    parts, lengths, seconds = [np.zeros(0, np.int32)], [], []
    start_id, end_id = vocabulary.bos_id, vocabulary.eos_id
    for first in range(0, len(examples), CHUNK):
        columns, rows = zip(*examples[first : first + CHUNK], strict=True), []
        for texts in zip(*map(vocabulary.encode, columns), strict=True):
            lengths.append(1 + sum(len(ids) + 1 for ids in texts))
            kept = _cut(texts, most - 1 - len(texts))
            rows.append([start_id, *(i for ids in kept for i in (*ids, end_id))])
            seconds.append(len(kept[0]) + FRAME)
        parts.append(Sentences.of(rows).tokens)
    texts_cut = Sentences(np.concatenate(parts), np.cumsum([0, *np.minimum(lengths, most)]))
    are_pairs = bool(examples) and len(examples[0]) == 2
    return Encoded(texts_cut, np.array(lengths), np.array(seconds) if are_pairs else None)


def _cut(texts: Sequence[list[int]], room: int) -> list[list[int]]:
    """Cuts the texts to fit the room. Of two, the longer loses tokens first, as in BERT."""
    if len(texts) == 1:
        return [texts[0][:room]]
    first, second = texts
    half = (room + (len(first) > len(second))) // 2
    first = first[: max(half, room - len(second))]
    return [first, second[: room - len(first)]]
