"""The tests of significance, against sacreBLEU's, against formulas and against chance."""

import numpy as np
import pytest
from sacrebleu.significance import PairedTest
from scipy import stats

from transformer.metrics import scores
from transformer.metrics.seeds import Sample, seed_p_values
from transformer.metrics.significance import interval, paired_p_value, sacrebleu_p_value

WORDS = np.random.default_rng(0).integers(50, size=(150, 12))
REFERENCES = [" ".join(map(str, row)) for row in WORDS]


def outputs(share_wrong, seed):
    wrong = np.random.default_rng(seed).random(WORDS.shape) < share_wrong
    return [" ".join(map(str, row)) for row in np.where(wrong, 99, WORDS)]


def scored(lines):
    return scores.Scored.of(scores.bleu(), lines, REFERENCES)


def test_identical_outputs_give_one():
    assert paired_p_value([scored(outputs(0.2, 0))], [scored(outputs(0.2, 0))]) == 1


def test_the_p_value_for_papers_is_that_of_sacrebleu():
    systems = [outputs(share, seed) for seed, share in enumerate([0.2, 0.2, 0.21, 0.23, 0.4])]
    test = PairedTest(list(enumerate(systems)), {"BLEU": scores.bleu()}, [REFERENCES], "bs")
    theirs = [result.p_value for result in test()[1]["BLEU"][1:]]
    ours = [sacrebleu_p_value(scored(systems[0]), scored(other)) for other in systems[1:]]
    assert ours == pytest.approx(theirs, abs=1e-9)
    assert min(ours) < 0.01 and max(ours) > 0.1


def test_an_accuracy_has_the_binomial_interval():
    right = np.arange(1000) < 800
    accuracy = scores.Ratio(np.stack([right, np.ones(1000)], axis=1))
    half = 1.96 * (0.8 * 0.2 / 1000) ** 0.5
    assert interval(accuracy) == pytest.approx([0.8 - half, 0.8 + half], abs=0.004)


def test_a_loss_is_per_token_and_not_per_line():
    assert scores.Ratio(np.array([[1.0, 1], [27.0, 9]])).score == 2.8


def mean_of(values):
    return [scores.Ratio(np.stack([values, np.ones(len(values))], axis=1))]


@pytest.mark.parametrize("gap", [0.05, -0.15, 0.3])
def test_for_a_plain_mean_the_bootstrap_agrees_with_the_two_sided_paired_t_test(gap):
    a, noise = np.random.default_rng(0).normal(size=(2, 200))
    b = a + noise - noise.mean() + gap
    ours, theirs = paired_p_value(mean_of(a), mean_of(b)), stats.ttest_rel(a, b).pvalue
    assert stats.norm.isf(ours / 2) == pytest.approx(stats.norm.isf(theirs / 2), rel=0.06)


@pytest.mark.parametrize("changed", [1, 2, 4, 5, 8, 12])
def test_a_few_changed_answers_pass_only_where_the_exact_sign_test_does(changed):
    before, after = np.arange(500) < 400, np.arange(500) < 400 + changed
    exact = stats.binomtest(changed, changed).pvalue
    assert (paired_p_value(mean_of(before), mean_of(after)) < 0.05) == (exact < 0.05)


@pytest.mark.parametrize("size", [1, 2, 19])
def test_too_few_examples_give_no_p_value(size):
    assert paired_p_value(mean_of(np.zeros(size)), mean_of(np.ones(size))) is None


def p_values(rows, selected=False):
    return seed_p_values([Sample.of(row) for row in rows], 0, selected)[1:]


def test_a_pair_of_rows_must_pass_both_welchs_test_and_students():
    for a, b in ([0, 2, 1.5], [3, 9, 4, 6]), ([0, 3], [5, 6, 7, 6.5, 5.5]):
        both = [stats.ttest_ind(a, b, equal_var=equal).pvalue for equal in (True, False)]
        assert p_values([a, b]) == pytest.approx([max(both)])
    # With two degrees of freedom p = 1 - t / sqrt(2 + t^2). Here t^2 is 27 / 4.
    assert p_values([[4], [0, 1, 2]]) == pytest.approx([1 - (6.75 / 8.75) ** 0.5])


def test_a_model_with_no_seed_is_a_fixed_number_to_hold_seeds_against():
    [_, ours] = seed_p_values([Sample.of([4], seeded=False), Sample.of([0, 1, 3])], 0, False)
    assert ours == pytest.approx(stats.ttest_1samp([0, 1, 3], 4).pvalue)


@pytest.mark.parametrize("counts", [[3] * 6, [5, 2, 3, 4, 2, 3]])
def test_a_table_has_the_p_values_of_scipys_dunnett_and_tukey(counts):
    luck = [stats.zscore(np.arange(count), ddof=1) for count in counts]  # All vary alike.
    rows = [x - gap for x, gap in zip(luck, [0, 0.5, 1.5, 2.2, 2.8, 3.5], strict=True)]
    dunnett = stats.dunnett(*rows[1:], control=rows[0], random_state=0).pvalue
    assert p_values(rows) == pytest.approx(dunnett, rel=0.03, abs=0.001)
    tukey = stats.tukey_hsd(*rows).pvalue[0, 1:]
    assert p_values(rows, selected=True) == pytest.approx(tukey, rel=0.03, abs=0.001)


def test_one_unstable_row_hides_no_other_rows_gap():
    rows = [[30, 30.2, 30.1], [29, 29.2, 29.1], [30.1, 29.9, 30], [2, 25, 14]]
    assert stats.dunnett(*rows[1:], control=rows[0], random_state=0).pvalue[0] > 0.9
    real, none, unstable = p_values(rows)
    assert real < 0.001 and none > 0.3 and unstable > 0.05


def test_seeds_that_do_not_vary_and_lone_seeds():
    assert p_values([[1, 1], [1, 1], [2]]) == [1, None]
    assert p_values([[1], [2], [3, 4, 5]])[0] is None
