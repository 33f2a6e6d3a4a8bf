"""The rate of false verdicts and the power, by the simulation in benchmarks/verdicts.py."""

from functools import partial

import pytest

from benchmarks.verdicts import checkpoints, finds_the_gain, losses, share, shows_a_verdict, sweep


@pytest.mark.parametrize(
    ("draw", "count"),
    [
        (partial(sweep, rows=2, baseline=True), 500),
        (partial(sweep, rows=6), 500),
        (partial(sweep, rows=6, baseline=True, seeds=[2, 5, 1, 3]), 500),
        (partial(sweep, rows=20), 250),
        (partial(losses, examples=20), 500),
        (partial(checkpoints, rows=4, examples=60), 150),
    ],
)
def test_about_one_table_of_equal_configs_in_twenty_shows_a_verdict_at_most(draw, count):
    error = (0.05 * 0.95 / count) ** 0.5
    assert share(draw, shows_a_verdict, count) <= 0.05 + 1.5 * error


@pytest.mark.parametrize(
    "draw", [partial(sweep, rows=6, gain=5), partial(checkpoints, rows=2, examples=500, gain=0.04)]
)
def test_a_real_difference_is_found(draw):
    assert share(draw, finds_the_gain, 40) > 0.85
