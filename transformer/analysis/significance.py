"""How much a score owes to the choice of test sentences, by bootstrap resampling (Koehn, 2004)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from transformer.analysis.scores import Scored

RESAMPLES, SEED = 1000, 12345  # sacreBLEU's.


def interval(scored: Scored) -> list[float]:
    """The 95% interval."""
    return np.percentile(_resampled([scored]), [2.5, 97.5]).tolist()


def paired_p_value(a: Sequence[Scored], b: Sequence[Scored]) -> float:
    """sacreBLEU's paired bootstrap test, between the mean scores of two groups of systems.

    Ties count here, so identical outputs give 1, where sacreBLEU gives 0.001.
    """
    observed = abs(np.mean([one.score for one in a]) - np.mean([one.score for one in b]))
    gaps = abs(_resampled(a) - _resampled(b))
    return (int((gaps - gaps.mean() >= observed).sum()) + 1) / (RESAMPLES + 1)


def _resampled(systems: Sequence[Scored]) -> Float[np.ndarray, " resamples"]:
    """The systems' mean score on each resampled test set. Every call draws the same sets."""
    rng, size = np.random.default_rng(SEED), len(systems[0].statistics)
    draws = (rng.choice(size, size) for _ in range(RESAMPLES))
    return np.array([np.mean([one.score_of(draw) for one in systems]) for draw in draws])
