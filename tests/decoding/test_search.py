import itertools

import jax
import numpy as np
import pytest

from tests.models.test_transformer import VARIANTS
from tests.support import BOS, EOS, PAD, random_model, sentences
from transformer.decoding.generate import CPU, generate
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Sampling, beam_search, top_k
from transformer.tasks.batching import log_probs
from transformer.tasks.cross_entropy import NextToken


def search(model, params, requests, strategy, alpha=0.6, batch_size=None, unwritable=(PAD, BOS)):
    stepper = Stepper((model,), BOS, (EOS,), unwritable)
    return generate(Search(stepper, strategy, alpha), [params], requests, batch_size)


def full_pass(model, params, sources, outputs):
    return log_probs(NextToken(model, BOS), params, (sources, outputs))


@pytest.mark.parametrize("variant", VARIANTS)
def test_cached_decoding_equals_the_full_pass(variant):
    """Through a batch of 4, so that rows are refilled and the cache's ring wraps round."""
    model, params = random_model(layers=1, **VARIANTS[variant])
    sources = sentences(range(2, 20))
    requests = [Request(source, len(source) + 5) for source in sources]
    results = search(model, params, requests, beam_search(3, 2), alpha=3.0, batch_size=4)
    assert sum(len(found[0].tokens) for found in results) > 5 * 32
    for rank in range(2):
        expected = full_pass(model, params, sources, [found[rank].tokens for found in results])
        np.testing.assert_allclose([found[rank].log_prob for found in results], expected, atol=1e-3)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_a_wide_beam_equals_brute_force(alpha):
    model, params = random_model(vocab_size=6, layers=1)
    [source] = sentences([5], vocab_size=6)
    every = [[*ids, EOS] for n in (1, 2, 3) for ids in itertools.product((3, 4, 5), repeat=n)]
    scores = np.array(full_pass(model, params, [source] * len(every), every))
    scores /= [((5 + len(ids)) / 6) ** alpha for ids in every]
    [found] = search(model, params, [Request(source, 4)], beam_search(36, 5), alpha)
    assert [one.tokens for one in found] == [every[i] for i in np.argsort(-scores)[:5]]
    np.testing.assert_allclose([one.score for one in found], np.sort(scores)[:-6:-1], atol=1e-4)


def test_an_output_longer_than_expected_is_searched_to_its_limit():
    model, params = random_model(layers=1)
    [source] = sentences([4])
    [[found]] = search(model, params, [Request(source, 50)], beam_search(2), alpha=10.0)
    assert len(found.tokens) == 50
    assert [found.log_prob] == pytest.approx(
        full_pass(model, params, [source], [found.tokens]), 1e-4
    )


def test_batches_side_by_side_find_what_one_sentence_at_a_time_does(monkeypatch):
    monkeypatch.setattr("transformer.decoding.generate.CPU", CPU._replace(threads=3, beams=8))
    model, params = random_model(layers=1)
    requests = [Request(source, len(source) + 5) for source in sentences([*range(2, 12)] * 2)]
    a, b = (search(model, params, requests, beam_search(2), 3.0, size) for size in (None, 1))
    assert [found.tokens for [found] in a] == [found.tokens for [found] in b]
    assert len({tuple(found.tokens) for [found] in a}) >= 10


def test_samples_do_not_depend_on_the_batch():
    model, params = random_model(layers=1)
    requests = [Request(s, 9, (3, i)) for i, s in enumerate(sentences([4] * 9))]
    a, b = (search(model, params, requests, Sampling(2), batch_size=size) for size in (1, 16))
    assert [[one.tokens for one in found] for found in a] == [[o.tokens for o in f] for f in b]
    assert any(first.tokens != second.tokens for first, second in a)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.1, 0.4, 0.3, 0.2]),
        (Sampling(temperature=0.5), np.array([1, 16, 9, 4]) / 30),
        (Sampling(top_k=2), [0, 4 / 7, 3 / 7, 0]),
        (Sampling(top_p=0.75), [0, 4 / 9, 3 / 9, 2 / 9]),
        (Sampling(temperature=0), [0, 1, 0, 0]),
    ],
)
def test_draws_follow_their_distribution(sampling, expected):
    rows = np.tile(np.log([0.1, 0.4, 0.3, 0.2]), (20_000, 1))
    tokens = jax.jit(sampling.draw)(rows, jax.random.key(0))
    np.testing.assert_allclose(np.bincount(tokens, minlength=4) / 20_000, expected, atol=0.012)


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (0, 0.6), (0, 1e-60), (150, 0.8)])
def test_draws_over_several_blocks_follow_the_sorted_definition(top_k, top_p):
    probs = np.random.default_rng(0).integers(0, 6, 400) ** 3.0  # With ties, and zeros.
    probs[128:256] = 0
    order = np.argsort(-probs, kind="stable")[: top_k or None]
    ranked = probs[order] / probs[order].sum()
    expected = np.zeros(400)
    expected[order] = ranked * (ranked.cumsum() - ranked < top_p)
    expected *= 20_000 / expected.sum()
    with np.errstate(divide="ignore"):
        rows = np.tile(np.log(probs / probs.sum()), (20_000, 1))
    tokens = jax.jit(Sampling(top_k=top_k, top_p=top_p).draw)(rows, jax.random.key(0))
    counts = np.bincount(tokens, minlength=400)
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


@pytest.mark.parametrize("size", [9, 1025, 5000])
def test_top_k_in_two_stages_is_exact(size):
    x = np.random.default_rng(size).normal(size=(5, size)).astype(np.float32)
    x[0, -8:] += 10  # All in the last block, which is a short one.
    values, indices = jax.jit(top_k, static_argnums=1)(x, 8)
    np.testing.assert_array_equal(indices, np.argsort(-x)[:, :8])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :8])
