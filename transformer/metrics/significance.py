"""The paired bootstrap (Koehn, 2004), which tests what a score owes to the choice of examples."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from transformer.metrics.scores import Ratio, Scored

RESAMPLES, SEED = 1000, 12345  # These are sacreBLEU's.
FEWEST_EXAMPLES = 20  # With fewer, the resamples say too little about other examples.
DRAWN_AT_ONCE = 1 << 22

System = Scored | Ratio


def interval(*systems: System) -> list[float]:
    """Returns the 95% interval of a system's score, or of several systems' mean score."""
    return np.percentile(_resampled(systems), [2.5, 97.5]).tolist()


def paired_p_value(a: Sequence[System], b: Sequence[System]) -> float | None:
    """Returns the two-sided p-value of the gap between two groups' mean scores.

    The gap over its bootstrap standard error follows Student's distribution. Only the examples on
    which the groups differ are evidence, so they give the degrees of freedom. With too few
    examples there is no test.
    """
    from scipy import special

    size = len(a[0].statistics)
    if size < FEWEST_EXAMPLES:
        return None
    left, right = (np.mean([one.statistics for one in side], axis=0) for side in (a, b))
    differing = int((~np.isclose(left, right, rtol=1e-9, atol=0)).any(axis=1).sum())
    gap = abs(_mean_score(a) - _mean_score(b))
    if differing < 2 or gap == 0:
        return 1.0
    error = np.std(_resampled(a) - _resampled(b), ddof=1) * np.sqrt(size / (size - 1))
    error *= 1 + (2 * RESAMPLES) ** -0.5  # So few resamples give it only to about this share.
    student = 2 * special.stdtr(differing - 1, -gap / error) if error else 0.0
    # No result is less likely than that all the differing examples favour one side.
    return float(max(student, 0.5 ** (differing - 1)))


def sacrebleu_p_value(a: System, b: System) -> float:
    """Returns the p-value of `sacrebleu --paired-bs`, which papers quote. It gives no verdict here.

    It passes noise about twice as often as it says. Identical outputs give 1, and 0.001 there.
    """
    if np.array_equal(a.statistics, b.statistics):
        return 1.0
    gaps = abs(_resampled([a]) - _resampled([b]))
    return (int((gaps - gaps.mean() > abs(a.score - b.score)).sum()) + 1) / (RESAMPLES + 1)


def _mean_score(systems: Sequence[System]) -> float:
    return float(np.mean([one.score for one in systems]))


def _resampled(systems: Sequence[System]) -> Float[np.ndarray, " resamples"]:
    """Returns the systems' mean score on each resampled set. Every call draws the same sets."""
    size = len(systems[0].statistics)
    parts = _all_counts(size) if size * RESAMPLES <= DRAWN_AT_ONCE else _counts(size)
    return np.concatenate([np.mean([_scores(one, x) for one in systems], axis=0) for x in parts])


def _counts(size: int) -> Iterator[Float[np.ndarray, "resamples examples"]]:
    """Yields how often each example is drawn, for as many resamples at a time as are cheap."""
    rng = np.random.default_rng(SEED)
    step = max(1, DRAWN_AT_ONCE // size)
    for first in range(0, RESAMPLES, step):
        draws = rng.choice(size, (min(step, RESAMPLES - first), size))
        yield np.array([np.bincount(draw, minlength=size) for draw in draws], np.float64)


@functools.lru_cache(maxsize=1)
def _all_counts(size: int) -> list[Float[np.ndarray, "resamples examples"]]:
    return list(_counts(size))


def _scores(
    system: System, counts: Float[np.ndarray, "resamples examples"]
) -> Float[np.ndarray, " resamples"]:
    totals = counts @ system.statistics
    if isinstance(system, Ratio):
        return totals[:, 0] / np.maximum(totals[:, 1], 1)
    resampled = system._replace(statistics=totals.astype(np.int64))
    return np.array([resampled.score_of([i]) for i in range(len(totals))])
