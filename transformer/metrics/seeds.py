"""Tests whether the gaps in a table are due to the seeds, corrected for all its rows at once.

Against a row that was named beforehand this is Dunnett's test (1955). Against the row that came
out on top it is the Tukey-Kramer test, which covers every pair that might have been looked at.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

UNSTABLE = 0.005  # The chance that some row of a table of equal configs is taken for unstable.
DRAWS, QUANTILES = 100_000, 1000


class Sample(NamedTuple):
    """The statistics of one row's scores over its seeds."""

    mean: float
    variance: float  # It is 0 for a single seed.
    df: int  # The variance's degrees of freedom.
    weight: float  # The variance of the mean over that of one seed: 1 / seeds, or 0 with no seed.

    @classmethod
    def of(cls, scores: Sequence[float], seeded: bool = True) -> "Sample":
        variance = float(np.var(scores, ddof=1)) if np.ptp(scores) else 0.0
        weight = 1 / len(scores) if seeded else 0.0
        return cls(float(np.mean(scores)), variance, len(scores) - 1, weight)


def standard_deviation(scores: Sequence[float]) -> float | None:
    """Returns the sample standard deviation, or None for one score or any that is not finite."""
    return float(np.std(scores, ddof=1)) if len(scores) > 1 and np.isfinite(scores).all() else None


def seed_p_values(rows: Sequence[Sample], reference: int, selected: bool) -> list[float | None]:
    """Returns each row's two-sided p-value against the reference, corrected for the whole table.

    `selected` says that the reference was chosen for its score. The reference has no p-value, and
    neither has a row unless its seeds or the reference's vary.
    """
    base = rows[reference]
    most = _largest_stable_variance(rows)
    # Seeds that tie, as they do at a score of 0, say nothing of how the other rows vary.
    stable = [row for row in rows if 0 < row.variance <= most]
    df = sum(row.df for row in stable)
    pooled = sum(row.df * row.variance for row in stable) / max(df, 1)
    others = tuple(sorted(row.weight for i, row in enumerate(rows) if i != reference))
    pairs = math.comb(len(rows), 2) if selected else len(others)

    def p_value(row: Sample) -> float | None:
        gap = abs(row.mean - base.mean)
        largest = max(row.variance, base.variance)
        if not largest:
            return 1.0 if gap == 0 and (row.df or base.df) else None
        # A single seed is taken to vary as the other side does.
        errors = [(x.variance if x.df else largest) * x.weight for x in (row, base)]
        own_df: float = row.df + base.df
        if row.df and base.df:
            own_df = sum(errors) ** 2 / (errors[0] ** 2 / row.df + errors[1] ** 2 / base.df)
        welch = 2 * float(special.stdtr(own_df, -gap / sum(errors) ** 0.5))
        if largest > most:  # The pooled variance does not describe this pair.
            return min(1.0, pairs * welch)
        # The pair's own variance counts where it is above the table's.
        t = gap / max(pooled * (row.weight + base.weight), sum(errors)) ** 0.5
        alone = 2 * float(special.stdtr(df, -t))
        if pairs == 1 or t == 0:
            return max(alone, welch)
        largest_gaps = _ranges(len(rows)) if selected else _gaps_to_reference(base.weight, others)
        # P(M / s > t), where M is the largest gap by chance and df * s^2 is chi-squared.
        together = special.chdtr(df, df * (largest_gaps / t) ** 2).mean()
        return float(np.clip(together, alone, pairs * alone))

    return [None if i == reference else p_value(row) for i, row in enumerate(rows)]


def _largest_stable_variance(rows: Sequence[Sample]) -> float:
    """Returns the variance above which a row is not pooled, so that it hides no other row's gap.

    Each row of the upper half is held against those below it by an F-test.
    """
    varied = sorted((row.variance, row.df) for row in rows if row.variance)
    squares, df = 0.0, 0
    for i, (variance, own_df) in enumerate(varied):
        if 2 * i >= len(varied):
            chance = special.fdtrc(own_df, df, variance * df / squares)
            if chance < UNSTABLE / len(varied):
                return varied[i - 1][0]
        squares += own_df * variance
        df += own_df
    return math.inf


@functools.lru_cache
def _ranges(count: int) -> Float[np.ndarray, " quantiles"]:
    """Returns quantiles of the largest standardised gap between any two of so many equal rows."""
    # The highest of n uniform numbers is U^(1/n), and the others are uniform below it.
    first, second = np.random.default_rng(0).random((2, DRAWS))
    highest = first ** (1 / count)
    lowest = highest * (1 - second ** (1 / (count - 1)))
    return _quantiles((special.ndtri(highest) - special.ndtri(lowest)) / 2**0.5)


@functools.lru_cache
def _gaps_to_reference(weight: float, others: tuple[float, ...]) -> Float[np.ndarray, " quantiles"]:
    """Returns quantiles of the largest standardised gap between a reference and equal rows."""
    rng = np.random.default_rng(0)
    reference = rng.normal(0, weight**0.5, DRAWS)
    largest = np.zeros(DRAWS)
    for own in others:
        if own + weight:
            gap = abs(rng.normal(0, own**0.5, DRAWS) - reference) / (own + weight) ** 0.5
            largest = np.maximum(largest, gap)
    return _quantiles(largest)


def _quantiles(draws: Float[np.ndarray, " draws"]) -> Float[np.ndarray, " quantiles"]:
    return np.sort(draws).reshape(QUANTILES, -1).mean(axis=1)
