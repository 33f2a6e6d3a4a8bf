"""Running a model over rows that are only scored."""

from collections.abc import Callable, Sequence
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
Score = Callable[[Any, list[int]], Sequence[T]]  # Its arguments: a batch, and its rows' indices.


def row_bytes(vocab_size: int, heads: int, length: int) -> int:
    """Returns the memory of scoring one row: its logits, or a layer's attention scores twice."""
    return 4 * length * max(vocab_size, 2 * heads * length)


def in_batches(
    score: Score[T],
    model: nn.Module,
    rows: Rows,
    indices: Sequence[int],
    length: int,
    advance: Callable[[int], None],
) -> list[T]:
    """Returns the results of these rows, in order. Padding gives every batch one shape."""
    device = current_device()
    most = device.rows_that_fit(
        (2048 if device.platform == "cpu" else 8192) // length,
        lambda: row_bytes(model.config.vocab_size, model.config.num_heads, length),
    )
    size, found = shapes.rows_for(len(indices), most), list[T]()

    def one(first: int) -> Sequence[T]:
        own = list(indices[first : first + size])
        return score(rows.take(np.array(own + [-1] * (size - len(own)))), own)

    # Two run at once, so that one keeps the device busy while the other is in Python.
    with ThreadPoolExecutor(2) as pool:
        for part in pool.map(with_jax_context(one), range(0, len(indices), size)):
            found.extend(part)
            advance(len(part))
    return found


def by_row(score: Score[T], model: Any, rows: Rows, length: int, host_map: HostMap) -> list[T]:
    """Returns a result for every row, from a `score` that gives one for each of its indices."""

    def of_rows(indices: Sequence[int]) -> list[T]:
        with progress("Scoring", len(indices)) as advance:
            return in_batches(score, model, rows, indices, length, advance)

    return host_map(of_rows, list(range(len(rows))))


def log_probs(
    objective: NextToken, params: Any, sides: Sequence[Sequence[Sequence[int]]]
) -> list[float]:
    """Returns the log-probability of each example's last side given the others, in packed rows."""

    def by_sentence(batch: tuple[Packed, ...], _: object) -> list[float]:
        real = batch[-1].segments > 0
        losses = np.asarray(objective.losses(params, batch), np.float64)[real]
        return np.add.reduceat(-losses, np.flatnonzero(batch[-1].positions[real] == 0)).tolist()

    lengths = np.max([list(map(len, side)) for side in sides], axis=0)
    found = np.zeros(len(lengths))
    with progress("Scoring", len(lengths)) as advance:
        for length, indices in shapes.for_packing(lengths).items():
            rows = pack([[side[i] for i in indices] for side in sides], length)
            sums = in_batches(by_sentence, objective.model, rows, range(len(rows)), length, advance)
            found[np.take(indices, rows.plan.examples)] = sums
    return found.tolist()
