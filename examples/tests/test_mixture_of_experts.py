import jax
import numpy as np
import pytest
from flax import linen as nn
from transformer_examples.mixture_of_experts import Experts

from transformer import UserError, ops
from transformer.config import load_config, with_changes
from transformer.data.text.packing import pack, pad
from transformer.decoding.generate import generate
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Sampling
from transformer.models.attention import AttentionInputs
from transformer.models.config import model_config
from transformer.models.transformer import DecoderOnly
from transformer.models.weights import count_parameters, count_products, parameter_specs

D, D_FF, EXPERTS, ACTIVE = 16, 24, 4, 2
TEXTS = [[5, 9, 4, 7, 3], [8], [6, 6, 11]]


def small(**fields):
    sizes = {"d_model": D, "d_ff": D_FF, "num_heads": 2, "decoder_layers": 2, "activation": "relu"}
    fields = sizes | {"layer": "moe", "experts": EXPERTS, "active_experts": ACTIVE} | fields
    config = with_changes(load_config("tiny"), {f"model.{k}": v for k, v in fields.items()})
    return model_config(config, vocab_size=12)


@pytest.fixture(scope="module")
def boxed():
    return jax.jit(DecoderOnly(small()).init)(jax.random.key(0), pad(TEXTS, 3, 8))["params"]


def test_the_output_the_load_and_the_loss_are_those_of_a_loop_over_real_tokens(boxed):
    params = jax.device_get(nn.unbox(boxed)["decoder"]["layer_1"]["experts"])
    x = np.random.default_rng(0).normal(size=(3, 6, D)).astype(np.float32)
    segments = np.array([[1, 1, 1, 2, 2, 2], [1, 1, 1, 0, 0, 0], [0] * 6])
    inputs = AttentionInputs(ops.Segments(segments, segments))
    y, sown = Experts(small(balance_weight=0.5)).apply(
        {"params": params}, x, inputs, None, mutable=["losses", "metrics"]
    )
    [balance], [loads] = sown["losses"]["balance"], sown["metrics"]["load"]

    for row, tokens in enumerate([6, 3, 0]):
        load, mean_probs = np.zeros((2, EXPERTS))
        for token, result in zip(x[row, :tokens], y[row], strict=False):
            probs = np.exp(token @ params["router"])
            probs /= probs.sum()
            expected = np.zeros(D)
            for e in np.argsort(-probs)[:ACTIVE]:
                expected += probs[e] * np.maximum(token @ params["w1"][e], 0) @ params["w2"][e]
                load[e] += 1 / (ACTIVE * tokens)
            mean_probs += probs / tokens
            np.testing.assert_allclose(result, expected, atol=1e-5)
        assert [loads[f"expert_{e}"][row] for e in range(EXPERTS)] == pytest.approx(load)
        assert balance[row] == pytest.approx(0.5 * EXPERTS * load @ mean_probs, rel=1e-5)


def test_only_the_second_layer_has_experts_and_only_the_active_ones_are_counted(boxed):
    specs = parameter_specs(boxed)["decoder"]
    assert "experts" not in specs["layer_0"] and "feed_forward" not in specs["layer_1"]
    experts = specs["layer_1"]["experts"]
    assert count_parameters(experts) == D * EXPERTS + EXPERTS * 2 * D * D_FF
    assert count_products(experts) == D * EXPERTS + ACTIVE * 2 * D * D_FF
    assert experts["w1"].batch_axes == experts["w2"].batch_axes == 1


def test_packed_rows_and_cached_decoding_agree_with_a_full_pass(boxed):
    model, params = DecoderOnly(small()), nn.unbox(boxed)
    search = Search(Stepper((model,), None, (), ()), Sampling())
    outputs = [one for [one] in generate(search, [params], [Request(ids, 6) for ids in TEXTS])]
    texts = [ids + output.tokens for ids, output in zip(TEXTS, outputs, strict=True)]

    rows = pack([texts], 32)
    [row] = rows.take(np.array([0]))
    [log_probs] = jax.nn.log_softmax(jax.jit(model.apply)({"params": params}, row))
    of_next = np.asarray(log_probs)[np.arange(32), np.roll(row.tokens[0], -1)]
    assert len(rows.plan.examples) == 3 and len(rows) == 1
    for segment, i in enumerate(rows.plan.examples, 1):
        expected = of_next[row.segments[0] == segment][-7:-1]
        np.testing.assert_allclose(outputs[i].token_log_probs, expected, atol=1e-4)


def test_recomputation_keeps_the_gradient_of_the_balance_loss(boxed):
    def balance(params, remat):
        model = DecoderOnly(small(remat=remat))
        _, sown = model.apply({"params": params}, pad(TEXTS, 3, 8), mutable=["losses"])
        [by_row] = jax.tree.leaves(sown)
        return by_row.sum()

    gradient = jax.jit(jax.grad(balance), static_argnums=1)
    plain, recomputed = (
        gradient(nn.unbox(boxed), remat)["decoder"]["layer_1"]["experts"]["router"]
        for remat in (False, True)
    )
    assert plain.any()
    np.testing.assert_allclose(plain, recomputed, atol=1e-7)


def test_more_active_experts_than_there_are_is_refused():
    with pytest.raises(UserError, match=r"model\.active_experts is 5"):
        jax.eval_shape(DecoderOnly(small(active_experts=5)).init, jax.random.key(0), pad([], 1, 1))
