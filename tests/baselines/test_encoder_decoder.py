import functools

import jax
import numpy as np
import pytest

import transformer
from tests.support import BOS, EOS, PAD, random_params, sentences, small_config
from transformer.data.text.packing import pack, pad
from transformer.decoding.generate import generate
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import beam_search
from transformer.tasks.batching import log_probs
from transformer.tasks.cross_entropy import NextToken
from transformer.tasks.translation.objective import build_model

every_form = pytest.mark.parametrize(("cell", "attends"), [("lstm", True), ("gru", False)])


@functools.cache
def untrained(cell, attends, layers=2):
    config = small_config(model__architecture=cell, model__bahdanau=attends)
    config.model.decoder_layers = layers
    model, one = build_model(config, 24), pad([[3]], 1, 1)
    return model, random_params(model, one, one)


@every_form
def test_sentences_that_share_a_row_do_not_see_each_other(cell, attends):
    model, params = untrained(cell, attends)
    sides = sentences([5, 1, 17, 9]), sentences([7, 3, 2, 11], seed=1)
    rows, objective = pack(sides, 32), NextToken(model, BOS)
    assert len(rows) == 1
    alone = objective.losses(params, tuple(pad(side, 4, 32) for side in sides)).sum(1)
    np.testing.assert_allclose(
        log_probs(objective, params, sides), -alone, rtol=1e-5, equal_nan=False
    )


@every_form
def test_beam_search_scores_its_hypotheses_as_a_full_pass_does(cell, attends):
    model, params = untrained(cell, attends)
    search = Search(Stepper((model,), BOS, (EOS,), (PAD, BOS)), beam_search(2, 2), 5.0)
    for source in sentences([4, 9]):
        [found] = generate(search, [params], [Request(source, 10)])
        assert len(found[0].tokens) > 4
        sides = [source] * 2, [one.tokens for one in found]
        expected = log_probs(NextToken(model, BOS), params, sides)
        np.testing.assert_allclose([one.log_prob for one in found], expected, rtol=1e-4)


def test_the_attending_decoder_follows_bahdanaus_equations():
    model, params = untrained("rnn", True, layers=1)
    p, source, inputs = jax.device_get(params), [5, 9, 4, EOS], [BOS, 7, 11]
    table = p["embeddings"]["shared"]

    def dense(layer, *parts):
        return np.concatenate(parts, -1) @ layer["kernel"] + layer.get("bias", 0)

    def advance(name, s, *parts):
        cell = p[name]["step"]["cell"]
        return np.tanh(dense(cell["i"], *parts) + dense(cell["h"], s))

    def read(name, tokens):
        s = np.zeros(16)
        return np.array([s := advance(name, s, 4 * table[token]) for token in tokens])

    ahead, behind = read("forwards_0", source), read("backwards_0", source[::-1])[::-1]
    h, step = np.hstack([ahead, behind]), p["decoder_0"]["step"]
    s, expected = np.tanh(dense(p["bridge"], ahead[-1], behind[0])), []
    for token in inputs:
        weights = np.exp(np.tanh(dense(step["query"], s) + dense(p["keys"], h)) @ step["score"])
        context = weights / weights.sum() @ h
        s = advance("decoder_0", s, 4 * table[token], context)
        expected.append(table @ np.tanh(dense(p["readout"], s, context, 4 * table[token])))
    found = jax.jit(model.apply)({"params": params}, pad([source], 1, 6), pad([inputs], 1, 4))
    np.testing.assert_allclose(found[0, :3], expected, atol=1e-4)


@pytest.mark.slow
def test_a_recurrent_translator_learns_through_the_same_loop_and_commands(tmp_path, command):
    config = small_config(model__architecture="gru", train__steps=60, train__checkpoint_every=30)
    transformer.train_and_evaluate(config, tmp_path / "run")
    first, last = (transformer.load(tmp_path / "run", step).evaluate() for step in (30, 60))
    assert last["loss"] < first["loss"] < 5
    (tmp_path / "in.txt").write_text("hace 12 horas\n\n")
    status, out, _ = command("translate", tmp_path / "run", "--input", tmp_path / "in.txt")
    assert status == 0 and [bool(line) for line in out.splitlines()] == [True, False]
