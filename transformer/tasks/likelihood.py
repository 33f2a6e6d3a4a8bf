"""The log-probability that a model gives to whole sequences, and the loss that follows from it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from transformer.console import progress
from transformer.data.rows import Packed
from transformer.data.text.packing import pack
from transformer.decoding import shapes
from transformer.tasks.batching import in_batches
from transformer.tasks.next_token import NextToken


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


def perplexity(loss: float) -> float:
    """Returns e to the loss, which is in nats a token. Beyond 700, a float would overflow."""
    return loss if loss == math.inf else math.exp(min(loss, 700))
