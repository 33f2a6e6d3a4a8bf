"""Generation after prompts. `test_search.py` has the same for translators."""

import jax
import numpy as np
import pytest

from tests.support import sentences
from tests.tasks.test_language_model import CHARACTERS, LENGTH, VARIANTS, untrained
from transformer.decoding.generate import generate, stream
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import SEEDS_APART, Sampling, beam_search
from transformer.errors import TrainingFailed

STOP = 5
PROMPTS = sentences([1, 14, 2, 9, 5, 12, 3, 7, 1, 11, 4, 8], CHARACTERS.size)


def search_of(model, strategy, stop_ids=(STOP,)):
    return Search(Stepper((model.model,), None, stop_ids, CHARACTERS.unwritable), strategy)


@pytest.mark.parametrize(
    "variant", [pytest.param(x, marks=() if x == "rotary" else pytest.mark.slow) for x in VARIANTS]
)
@pytest.mark.parametrize(
    "strategy", [Sampling(2, 2.0), pytest.param(beam_search(3, 2), marks=pytest.mark.slow)]
)
def test_log_probabilities_after_mixed_prompts_are_those_of_full_passes(variant, strategy):
    """The batch has 4 rows, so that they are refilled and the cache's ring wraps round."""
    model, after = untrained(variant)
    requests = [Request(ids, 18 - i % 3, (i,)) for i, ids in enumerate(PROMPTS)]
    results = generate(search_of(model, strategy), [model.params], requests, batch_size=4)
    for (prompt, limit, *_), hypotheses in zip(requests, results, strict=True):
        assert len(hypotheses) == 2
        for tokens, token_log_probs, log_prob, _ in hypotheses:
            assert STOP not in tokens[:-1] and (tokens[-1] == STOP or len(tokens) == limit)
            expected = [after(prompt + tokens[:i])[token] for i, token in enumerate(tokens)]
            np.testing.assert_allclose(token_log_probs, expected, atol=1e-4)
            assert log_prob == pytest.approx(sum(expected), abs=1e-3)
    if isinstance(strategy, Sampling):
        assert {one.tokens[-1] == STOP for pair in results for one in pair} == {True, False}


def test_a_batch_draws_what_each_prompt_streams_alone():
    model, _ = untrained("rotary")
    search = search_of(model, Sampling(temperature=2.0))
    requests = [Request(ids, 18, (i,)) for i, ids in enumerate(PROMPTS)]
    batched = [one.tokens for [one] in generate(search, [model.params], requests)]
    assert batched == [list(stream(search, [model.params], request)) for request in requests]
    assert len(set(map(len, batched))) > 2


@pytest.mark.slow
def test_a_list_of_prompts_goes_on_past_the_context_as_each_does_alone():
    model, _ = untrained("rotary")
    prompts, count = ["", "the cat", "the cat", "a" * LENGTH], 2 * LENGTH
    alone = [model.generate(x, count, seed=7 + i * SEEDS_APART) for i, x in enumerate(prompts)]
    assert model.generate(prompts, count, seed=7) == alone
    assert alone[1] != alone[2] and model.generate([]) == []


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["a", ["a"]])
def test_weights_that_are_not_finite_are_reported(prompt):
    model, _ = untrained("rotary")
    broken = type(model)(model.config, CHARACTERS, jax.tree.map(lambda x: x * np.nan, model.params))
    with pytest.raises(TrainingFailed, match="diverged"):
        broken.generate(prompt, 20)
