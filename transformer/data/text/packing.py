"""Rows of one length, each holding several sentences, gathered from the tokens when asked for."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.rows import Packed
from transformer.data.text.bin_packing import fit
from transformer.data.text.tokens import Sentences


class Plan(NamedTuple):
    """Row r holds examples[bounds[r] : bounds[r + 1]]."""

    examples: Int[np.ndarray, " examples"]
    bounds: Int[np.ndarray, " rows+1"]


@dataclasses.dataclass(frozen=True, eq=False)
class PackedRows:
    """`Rows` in which an example has the same row and segment on every side."""

    sides: Sequence[Sentences]
    plan: Plan
    length: int

    def __len__(self) -> int:
        return len(self.plan.bounds) - 1

    def examples_in(self, indices: Int[np.ndarray, " rows"]) -> tuple[np.ndarray, ...]:
        """Returns the row, the slot in that row and the number of each example in these rows."""
        indices = np.asarray(indices, np.int64)
        first = self.plan.bounds[indices]
        row, slot = _runs(np.where(indices < 0, 0, self.plan.bounds[indices + 1] - first))
        return row, slot, self.plan.examples[first[row] + slot]

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Packed, ...]:
        """Returns a `Packed` for each side. Index -1 gives a row of padding."""
        row, segment, examples = self.examples_in(indices)

        def gather(side: Sentences) -> Packed:
            starts = side.bounds[examples]
            lengths = side.bounds[examples + 1] - starts
            sentence, position = _runs(lengths)
            filled = np.arange(self.length) < np.bincount(row, lengths, len(indices))[:, None]
            packed = Packed(*np.zeros((3, *filled.shape), np.int32))
            packed.tokens[filled] = side.tokens[starts[sentence] + position]
            packed.segments[filled] = segment[sentence] + 1
            packed.positions[filled] = position
            return packed

        return tuple(map(gather, self.sides))


def plan_rows(sides: Sequence[Sentences], length: int) -> Plan:
    """Places every example in a row, except those with a side that is longer than a row."""
    lengths = np.stack([np.diff(side.bounds) for side in sides])
    examples = np.flatnonzero(lengths.max(axis=0) <= length)
    rows = fit(lengths[:, examples], length)
    return Plan(examples[np.argsort(rows, kind="stable")], np.append(0, np.bincount(rows).cumsum()))


def pack(sides: Sequence[Sequence[Sequence[int]]], length: int) -> PackedRows:
    """Packs sequences as they are, in memory. An example longer than a row is left out."""
    sentences = [Sentences.of(side) for side in sides]
    return PackedRows(sentences, plan_rows(sentences, length), length)


def pad(sequences: Sequence[Sequence[int]], rows: int, length: int) -> Packed:
    """Returns one sequence a row, as it is and in order. The remaining rows are padding."""
    count = len(sequences)
    if count > rows or max(map(len, sequences), default=0) > length:
        raise ValueError(f"The sequences do not fit in {rows} rows of {length}.")
    alone = PackedRows(
        [Sentences.of(sequences)], Plan(np.arange(count), np.arange(count + 1)), length
    )
    return alone.take(np.where(np.arange(rows) < count, np.arange(rows), -1))[0]


def _runs(sizes: Int[np.ndarray, " runs"]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each element's run and its place in that run, for runs laid end to end."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) - (sizes.cumsum() - sizes)[run]
