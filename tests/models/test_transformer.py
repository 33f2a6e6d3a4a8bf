import jax
import numpy as np
import pytest

from tests.support import BOS, assert_trees_close, loss_of, random_model, sentences
from transformer import ops
from transformer.config import load_config
from transformer.data.text.packing import pack, pad
from transformer.models.config import model_config
from transformer.models.positions import rotate
from transformer.models.transformer import Transformer
from transformer.models.weights import count_parameters
from transformer.tasks.batching import log_probs
from transformer.tasks.cross_entropy import NextToken
from transformer.training.parameters import specs_of

VARIANTS = {
    "paper": {},
    "learned": {"positions": "learned", "norm": "pre", "d_key": 4, "d_value": 6},
    "rotary": {"positions": "rotary", "norm_kind": "rms", "gated": True, "activation": "swish"},
    "relative": {"positions": "relative", "tie_embeddings": False, "output_bias": True},
}


@pytest.mark.parametrize(("preset", "d", "d_ff"), [("base", 512, 2048), ("big", 1024, 4096)])
def test_the_parameter_count_is_the_formulas(preset, d, d_ff):
    model = Transformer(model_config(load_config(preset), 37_000))
    attention, network, norm = 4 * d * d, 2 * d * d_ff + d_ff + d, 2 * d
    layers = 6 * (attention + network + 2 * norm) + 6 * (2 * attention + network + 3 * norm)
    assert count_parameters(specs_of(NextToken(model, BOS))) == 37_000 * d + layers


@pytest.mark.parametrize("variant", VARIANTS)
def test_packed_rows_give_the_loss_of_separate_sentences(variant):
    model, params = random_model(layers=1, **VARIANTS[variant])
    sides = sentences([5, 3, 7, 2, 4]), sentences([4, 6, 2, 5, 3], seed=1)
    rows, losses = pack(sides, 16), NextToken(model, BOS).losses
    assert len(rows) == 2
    packed = losses(params, rows.take(np.array([0, 1, -1, -1, -1])))
    alone = losses(params, tuple(pad(side, 5, 16) for side in sides))
    assert float(packed.sum()) == pytest.approx(float(alone.sum()), rel=1e-5)


def test_scores_of_packed_sentences_come_back_in_order():
    """Over several batches, and two lengths of row."""
    model, params = random_model(layers=1, max_positions=256)
    lengths = np.random.default_rng(0).integers(1, 30, (2, 250))
    lengths[:, 7] = 3, 200
    sides = sentences(lengths[0]), sentences(lengths[1], seed=1)
    objective = NextToken(model, BOS)
    alone = [
        -objective.losses(params, (pad([source], 1, 256), pad([target], 1, 256))).sum()
        for source, target in zip(*sides, strict=True)
    ]
    np.testing.assert_allclose(
        log_probs(objective, params, sides), alone, rtol=1e-4, equal_nan=False
    )
    assert log_probs(objective, params, ([], [])) == []


def test_no_position_sees_the_future_or_another_sentence():
    model, params = random_model()
    source, target = pack([sentences([4, 4]), sentences([4, 4], seed=1)], 8).take(np.array([0]))
    apply = jax.jit(model.apply)

    def moved_by(source, target, before=apply({"params": params}, source, target)):  # noqa: B008
        return np.flatnonzero((apply({"params": params}, source, target) != before).any(-1)[0])

    for i in range(8):
        sentence, changed = range(i // 4 * 4, i // 4 * 4 + 4), np.arange(8) == i
        other = target._replace(tokens=np.where(changed, 0, target.tokens))
        assert list(moved_by(source, other)) == [j for j in sentence if j >= i]
        other = source._replace(tokens=np.where(changed, 0, source.tokens))
        assert list(moved_by(other, target)) == list(sentence)


def test_recomputing_layers_leaves_the_gradient_as_it_is():
    model, params = random_model(layers=1, attention_dropout=0.2)
    lean = Transformer(model.config.__class__(**vars(model.config) | {"remat": True}))
    batch, rng = (pad(sentences([5, 3]), 2, 6),) * 2, ops.DropoutRng(np.uint32(7), np.uint32(0))
    a, b = (
        jax.jit(jax.grad(loss_of(NextToken(m, BOS))))(params, batch, rng) for m in (model, lean)
    )
    assert_trees_close(a, b, atol=1e-5)


def test_bfloat16_stays_near_float32():
    model, params = random_model(layers=1)
    half, _ = random_model(layers=1, dtype="bfloat16")
    batch = (pad(sentences([5, 3]), 2, 6),) * 2
    a, b = (NextToken(m, BOS).losses(params, batch).sum(1) for m in (model, half))
    assert not np.array_equal(a, b)
    np.testing.assert_allclose(a, b, rtol=0.02, equal_nan=False)


def test_rotary_scores_depend_on_distance_alone():
    q, k = np.random.default_rng(0).normal(size=(2, 1, 1, 1, 8)).astype(np.float32)

    def score(i, j):
        return float((rotate(q, np.array([[i]])) * rotate(k, np.array([[j]]))).sum())

    assert score(3, 1) == pytest.approx(score(12, 10), abs=1e-5)
    assert score(3, 1) != pytest.approx(score(3, 2), abs=1e-3)
