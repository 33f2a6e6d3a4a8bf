"""Scores that are kept example by example, and the statistics that compare them."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Metric(NamedTuple):
    """How one of a task's scores is shown and ranked."""

    label: str
    format: str = ".4f"
    higher_is_better: bool = True
    has_interval: bool = True  # Whether a report gives its bootstrap interval.
    is_per_token: bool = False  # Then only runs with one vocabulary can be compared by it.

    def signed(self, score: float) -> float:
        """Returns the score, negated where lower is better."""
        return score if self.higher_is_better else -score

    def between(self, interval: Sequence[float]) -> str:
        """Returns an interval as text, such as "27.10 to 28.40"."""
        return " to ".join(format(end, self.format) for end in interval)


LOSS = Metric("loss", higher_is_better=False, has_interval=False)
TOKEN_LOSS = LOSS._replace(is_per_token=True)
PERPLEXITY = TOKEN_LOSS._replace(label="perplexity", format=".2f")


def perplexity(loss: float) -> float:
    """Returns e to the loss, which is in nats a token. Beyond 700, a float would overflow."""
    return loss if loss == math.inf else math.exp(min(loss, 700))
