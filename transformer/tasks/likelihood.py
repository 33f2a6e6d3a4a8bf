"""The log-probability that a model gives to whole sequences, and the loss that follows from it."""

import math
from collections.abc import Sequence
from typing import Any

from transformer.decoding.shapes import padded_batches
from transformer.tasks.next_token import NextToken


def log_probs(
    objective: NextToken, params: Any, sides: Sequence[Sequence[Sequence[int]]]
) -> list[float]:
    """Of each example's last side, given the others, in one full pass."""
    if not sides[0]:
        return []
    found: dict[int, float] = {}
    for indices, batch in padded_batches(sides):
        found.update(zip(indices, objective.row_losses(params, batch).tolist(), strict=False))
    return [-found[i] for i in range(len(found))]


def loss_and_perplexity(log_prob: float, tokens: int) -> dict[str, float]:
    """Unsmoothed, in nats a token."""
    loss = -log_prob / tokens
    return {"loss": loss, "perplexity": math.exp(min(loss, 700))}  # Beyond that, floats overflow.
