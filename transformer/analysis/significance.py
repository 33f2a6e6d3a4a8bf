"""How much a score owes to chance: to the test sentences (Koehn, 2004), and to the seeds."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from transformer.analysis.scores import Ratio, Scored

RESAMPLES, SEED = 1000, 12345  # sacreBLEU's.

System = Scored | Ratio


def interval(*systems: System) -> list[float]:
    """The 95% interval of a system's score, or of several systems' mean score."""
    return np.percentile(_resampled(systems), [2.5, 97.5]).tolist()


def paired_p_value(a: Sequence[System], b: Sequence[System]) -> float:
    """sacreBLEU's paired bootstrap test, between the mean scores of two groups of systems.

    Ties count here, so identical outputs give 1, where sacreBLEU gives 0.001.
    """
    observed = abs(np.mean([one.score for one in a]) - np.mean([one.score for one in b]))
    gaps = abs(_resampled(a) - _resampled(b))
    return (int((gaps - gaps.mean() >= observed).sum()) + 1) / (RESAMPLES + 1)


def seed_p_value(a: Sequence[float], b: Sequence[float]) -> float | None:
    """Welch's two-sided t-test between the scores of two groups of seeds.

    A side with one seed is taken to vary as the other does. With one seed a side there is no test.
    """
    from scipy import stats

    if len(a) == len(b) == 1:
        return None
    if np.ptp(a) == np.ptp(b) == 0:  # Seeds tie on a small dev set, which proves no difference.
        return 1.0 if a[0] == b[0] else None
    left, right = ((np.mean(x), spread(x) or 0.0, len(x)) for x in (a, b))
    return float(stats.ttest_ind_from_stats(*left, *right, equal_var=1 in (len(a), len(b))).pvalue)


def spread(scores: Sequence[float]) -> float | None:
    """The sample's standard deviation."""
    return float(np.std(scores, ddof=1)) if len(scores) > 1 and np.isfinite(scores).all() else None


def _resampled(systems: Sequence[System]) -> Float[np.ndarray, " resamples"]:
    """The systems' mean score on each resampled test set. Every call draws the same sets."""
    rng, size = np.random.default_rng(SEED), len(systems[0].statistics)
    draws = (rng.choice(size, size) for _ in range(RESAMPLES))
    return np.array([np.mean([one.score_of(draw) for one in systems]) for draw in draws])
