"""Running a model over rows that are only scored."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from flax import linen as nn

from transformer.console import progress
from transformer.data.rows import Packed, Rows
from transformer.data.text.packing import pack
from transformer.decoding import shapes
from transformer.devices import current_device, with_jax_context
from transformer.tasks.cross_entropy import NextToken
from transformer.tasks.evaluator import HostMap

T = TypeVar("T")


def row_bytes(vocab_size: int, heads: int, length: int) -> int:
    """Returns the memory of scoring one row: its logits, or a layer's attention scores twice."""
    return 4 * length * max(vocab_size, 2 * heads * length)


def in_batches(
    score: Callable[[Any, list[int]], T],
    model: nn.Module,
    rows: Rows,
    indices: Sequence[int],
    length: int,
) -> Iterator[T]:
    """Yields `score(batch, its rows' indices)`, in order. Padding gives every batch one shape."""
    device = current_device()
    most = device.rows_that_fit(
        (2048 if device.platform == "cpu" else 8192) // length,
        lambda: row_bytes(model.config.vocab_size, model.config.num_heads, length),
    )
    size = shapes.rows_for(len(indices), most)

    def one(first: int) -> T:
        own = list(indices[first : first + size])
        return score(rows.take(np.array(own + [-1] * (size - len(own)))), own)

    # Two run at once, so that one keeps the device busy while the other is in Python.
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(with_jax_context(one), range(0, len(indices), size))


def by_row(
    score: Callable[[Any, list[int]], Sequence[T]],
    model: nn.Module,
    rows: Rows,
    length: int,
    host_map: HostMap,
) -> list[T]:
    """Returns a result for every row, from a `score` that gives one for each of its indices."""

    def of_rows(indices: Sequence[int]) -> list[T]:
        found: list[T] = []
        with progress("Scoring", len(indices)) as advance:
            for part in in_batches(score, model, rows, indices, length):
                found.extend(part)
                advance(len(part))
        return found

    return host_map(of_rows, list(range(len(rows))))


def log_probs(
    objective: NextToken, params: Any, sides: Sequence[Sequence[Sequence[int]]]
) -> list[float]:
    """Returns the log-probability of each example's last side given the others, in packed rows."""

    def by_sentence(batch: tuple[Packed, ...], _: object) -> np.ndarray:
        real = batch[-1].segments > 0
        losses = np.asarray(objective.losses(params, batch), np.float64)[real]
        return -np.add.reduceat(losses, np.flatnonzero(batch[-1].positions[real] == 0))

    lengths = np.max([list(map(len, side)) for side in sides], axis=0)
    found = np.zeros(len(lengths))
    with progress("Scoring", len(lengths)) as advance:
        for length, indices in shapes.for_packing(lengths).items():
            rows, sums = pack([[side[i] for i in indices] for side in sides], length), []
            for part in in_batches(by_sentence, objective.model, rows, range(len(rows)), length):
                sums.append(part)
                advance(len(part))
            found[np.take(indices, rows.plan.examples)] = np.concatenate(sums)
    return found.tolist()
