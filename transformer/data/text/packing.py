"""Tokenised sentences, end to end in one array, and rows of one length that each hold several."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.records.files import batched
from transformer.data.rows import Packed
from transformer.data.store import cached
from transformer.data.tokenizers.vocabulary import Vocabulary

CHUNK = 10_000
WINDOW = 512  # Examples on offer to a row.
MAX_LANES = 128  # Rows that are filled side by side, so that NumPy has work to do at each turn.
ROWS_A_LANE = 500  # The fewest rows in a lane, since each leaves its last rows part empty.


class Sentences(NamedTuple):
    tokens: Int[np.ndarray, " tokens"]
    bounds: Int[np.ndarray, " sentences+1"]  # Sentence i is tokens[bounds[i] : bounds[i + 1]].

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Sentences":
        tokens = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
        return cls(tokens, np.cumsum([0, *map(len, sequences)]))


def cached_tokens(
    key: object, examples: Iterable[Sequence[str]], vocabulary: Vocabulary, end_id: int
) -> list[Sentences]:
    """Returns each side's tokens, memory-mapped from the cache. Every sentence ends in `end_id`."""
    dtype = "<u2" if vocabulary.size <= 1 << 16 else "<i4"

    def write(folder: Path) -> None:
        for chunk in batched(examples, CHUNK):
            for side, lines in enumerate(zip(*chunk, strict=True)):
                tokens, bounds = Sentences.of(vocabulary.encode(lines, is_target=side > 0))
                with (folder / f"{side}.tokens").open("ab") as file:
                    file.write(np.insert(tokens, bounds[1:], end_id).astype(dtype).tobytes())
                with (folder / f"{side}.lengths").open("ab") as file:
                    file.write((np.diff(bounds) + 1).astype("<i4").tobytes())

    def read(path: Path) -> Sentences:
        bounds = np.concatenate([[0], np.fromfile(path.with_suffix(".lengths"), "<i4")]).cumsum()
        return Sentences(np.asarray(np.memmap(path, dtype, "r")), bounds)

    folder = cached("tokens", [key, vocabulary.fingerprint], write)
    return [read(path) for path in sorted(folder.glob("*.tokens"), key=lambda x: int(x.stem))]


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
    rows = _bin_pack(lengths[:, examples], length)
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
    plan = Plan(np.arange(count), np.arange(count + 1))
    alone = PackedRows([Sentences.of(sequences)], plan, length)
    return alone.take(np.where(np.arange(rows) < count, np.arange(rows), -1))[0]


def _runs(sizes: Int[np.ndarray, " runs"]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each element's run and its place in that run, for runs laid end to end."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) - (sizes.cumsum() - sizes)[run]


def _bin_pack(
    lengths: Int[np.ndarray, "sides examples"], length: int
) -> Int[np.ndarray, " examples"]:
    """Returns a row for each example, in linear time. No example may be longer than a row.

    Each lane looks at a window on the shuffled examples. It starts a row with the longest, works
    out how many more of average length would fill it, and takes the one nearest to an equal share
    of the room on every side, until none fits. So rows mix lengths, and the sides fill together.
    """
    count = lengths.shape[1]
    totals = lengths.sum(axis=1, dtype=np.int64)
    fullest = int(totals.argmax())
    lanes = np.arange(np.clip(totals[fullest] // length // ROWS_A_LANE, 1, MAX_LANES))

    # The queue ends in an example that fits nowhere, which fills the windows as they run dry.
    queue = np.append(np.random.RandomState(0).permutation(count), count)
    dtype = np.int16 if len(lengths) * (length + 2) < 1 << 15 else np.int32
    lengths = np.pad(lengths.astype(dtype), ((0, 0), (0, 1)), constant_values=length + 1)
    drawn = len(lanes) * WINDOW
    window = queue.take(np.arange(drawn), mode="clip").reshape(WINDOW, -1).T.copy()
    offered = np.ascontiguousarray(lengths[:, window])

    rows, placed = np.empty(count, np.int64), 0
    room, row = np.full((len(lengths), len(lanes)), -1, dtype), np.zeros_like(lanes)
    while placed < count:
        fits = np.logical_and.reduce(offered <= room[:, :, None])
        full = ~fits.any(axis=1)
        room[:, full], row[full] = length, row[full] + 1
        fits[full] = window[full] < count

        average = offered[fullest].sum(axis=1) // WINDOW + 1
        shares = np.where(full, 1, np.maximum(1, (room[fullest] + average // 3) // average))
        ideal = (room // shares).astype(dtype)
        distance = np.abs(offered - ideal[:, :, None]).sum(axis=0, dtype=dtype)
        choice = np.where(fits, distance, np.iinfo(dtype).max).argmin(axis=1)

        lane = lanes[fits[lanes, choice]]
        slot = choice[lane]
        rows[window[lane, slot]] = row[lane] * len(lanes) + lane
        room[:, lane] -= offered[:, lane, slot]
        window[lane, slot] = queue.take(drawn + placed + np.arange(len(lane)), mode="clip")
        offered[:, lane, slot] = lengths[:, window[lane, slot]]
        placed += len(lane)
    return np.unique(rows, return_inverse=True)[1]
