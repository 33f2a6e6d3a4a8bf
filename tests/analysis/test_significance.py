"""The tests of significance, against sacreBLEU's, against formulas and against chance."""

import numpy as np
import pytest
from sacrebleu.significance import PairedTest

from transformer.analysis import scores
from transformer.analysis.significance import interval, paired_p_value, seed_p_value

WORDS = np.random.default_rng(0).integers(50, size=(150, 12))
REFERENCES = [" ".join(map(str, row)) for row in WORDS]


def outputs(share_wrong, seed):
    wrong = np.random.default_rng(seed).random(WORDS.shape) < share_wrong
    return [" ".join(map(str, row)) for row in np.where(wrong, 99, WORDS)]


def scored(lines):
    return scores.Scored.of(scores.bleu("en"), lines, REFERENCES)


def test_identical_outputs_give_one():
    assert paired_p_value([scored(outputs(0.2, 0))], [scored(outputs(0.2, 0))]) == 1


def test_p_values_are_those_of_sacrebleu():
    systems = [outputs(share, seed) for seed, share in enumerate([0.2, 0.2, 0.21, 0.23, 0.4])]
    test = PairedTest(list(enumerate(systems)), {"BLEU": scores.bleu("en")}, [REFERENCES], "bs")
    theirs = [result.p_value for result in test()[1]["BLEU"][1:]]
    ours = [paired_p_value([scored(systems[0])], [scored(other)]) for other in systems[1:]]
    assert ours == pytest.approx(theirs, abs=0.002)
    assert min(ours) < 0.01 and max(ours) > 0.1


def test_an_accuracy_has_the_binomial_interval():
    right = np.arange(1000) < 800
    accuracy = scores.Ratio(np.stack([right, np.ones(1000)], axis=1))
    half = 1.96 * (0.8 * 0.2 / 1000) ** 0.5
    assert interval(accuracy) == pytest.approx([0.8 - half, 0.8 + half], abs=0.004)


def test_a_loss_is_per_token_and_not_per_line():
    assert scores.Ratio(np.array([[1.0, 1], [27.0, 9]])).score == 2.8


def test_the_test_over_seeds_follows_students_distribution():
    # With two degrees of freedom p = 1 - t / sqrt(2 + t^2). Here t^2 is 9 / 2, and then 27 / 4.
    assert seed_p_value([0, 2], [3, 5]) == pytest.approx(1 - (4.5 / 6.5) ** 0.5)
    assert seed_p_value([4], [0, 1, 2]) == pytest.approx(1 - (6.75 / 8.75) ** 0.5)


def test_seeds_that_do_not_vary_and_lone_seeds():
    assert seed_p_value([1, 1], [1, 1]) == 1 and seed_p_value([1, 1], [2]) is None
    assert seed_p_value([1], [2]) is None


def test_luck_passes_the_test_over_seeds_at_most_one_time_in_twenty():
    luck = np.random.default_rng(0).normal(size=(600, 2, 3))
    assert 0.01 < np.mean([seed_p_value(a, b) < 0.05 for a, b in luck]) < 0.06
