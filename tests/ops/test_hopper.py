"""The Hopper kernels against the plain path: on a Hopper GPU, or else in the interpreter."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.support import BOS, loss_of, random_params, sentences, small_config
from transformer import ops
from transformer.data.text.packing import pack
from transformer.models.config import model_config
from transformer.models.layer import FeedForward
from transformer.models.transformer import Transformer
from transformer.ops import dispatch
from transformer.tasks.cross_entropy import NextToken

GPU = jax.default_backend() == "gpu"
TOKENS = 8192 if GPU else 256
NOISE = ops.DropoutRng(np.uint32(2**31 + 5), np.uint32(0))
rng = np.random.default_rng(0)

pytestmark = pytest.mark.skipif(
    jax.__version__ not in dispatch.CHECKED_JAX
    or (GPU and jax.devices()[0].compute_capability != "9.0"),
    reason=f"the kernels need jax {dispatch.CHECKED_JAX}, on a Hopper GPU or a CPU",
)


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    """The interpreter cannot take a product's left side from registers, so stage it."""
    if GPU:
        yield
        return
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    from transformer.ops.hopper import attention, tiles

    def staged(a, b, staging):
        staging[...] = a
        plgpu.commit_smem()
        return tiles.dot(staging, b)

    def dot(a, b):
        if isinstance(jax.typeof(getattr(a, "ref", a)), jax.ref.AbstractRef):
            return tiles.dot(a, b)
        return pl.run_scoped(functools.partial(staged, a, b), tiles.shared_tiles(*a.shape))

    monkeypatch.setattr(attention, "dot", dot)
    monkeypatch.setattr(dispatch, "device_offers", lambda: "hopper")
    plgpu.set_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True))
    yield
    plgpu.set_gpu_interpret_mode(None)


def on_gpu(case):
    """A case at the base model's size, which the interpreter has no time for."""
    return [case] if GPU else []


def normal(*shape, scale=1.0):
    """Values that bfloat16 holds exactly, so that both paths see the same inputs."""
    return (rng.standard_normal(shape) * scale).astype(jnp.bfloat16).astype(np.float32)


def error(a, b):
    """The relative error. A NaN fails here, since `max` would pass over it."""
    a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
    assert a.shape == b.shape and np.isfinite(a).all() and np.isfinite(b).all() and b.any()
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def check(f, activations, parameters=()):
    """f(kernels, *inputs) and its gradients: the kernel's in bfloat16, the plain path's exact."""
    cotangent = normal(*jax.eval_shape(lambda: f("plain", *activations, *parameters)).shape)

    def run(kernels, dtype, activations, parameters, cotangent):
        inputs = (*(x.astype(dtype) for x in activations), *parameters)
        value, pull_back = jax.vjp(functools.partial(f, kernels), *inputs)
        return value, *pull_back(cotangent.astype(value.dtype))

    inputs = activations, parameters, cotangent
    fast = jax.jit(functools.partial(run, "hopper", jnp.bfloat16))
    assert "wgmma" in (program := str(fast.trace(*inputs).jaxpr)) or "add_norm_forward" in program
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(functools.partial(run, "plain", jnp.float32))(*inputs)
    results = fast(*inputs)
    assert max(jax.tree.map(error, results, expected)) < 1e-2
    for _ in range(10 if GPU else 0):  # A result that moves is a race.
        assert all(map(np.array_equal, results, fast(*inputs)))


@pytest.mark.parametrize(
    ("kind", "length", "size"),
    [("own", 64, 64), ("causal", 192, 64), ("cross", 128, 128), *on_gpu(("causal", 128, 64))],
)
def test_attention(kind, length, size):
    rows = TOKENS // 128
    segments = 1 + np.cumsum(rng.random((rows, length)) < 0.05, axis=1, dtype=np.int32)
    segments[:, -9:], segments[0] = 0, 0

    def f(kernels, q, k, v):
        ids = jnp.asarray(segments)
        mask = ops.Segments(ids, ids[:, ::-1] if kind == "cross" else ids, kind == "causal")
        return ops.attention(q, k, v, mask, kernels=kernels) * (ids > 0)[..., None, None]

    check(f, [normal(rows, length, 2, size, scale=1.5) for _ in range(3)])


@pytest.mark.parametrize(("d", "rate"), [(128, 0.1), (1024, 0.0), *on_gpu((512, 0.1))])
def test_residual_and_norm(d, rate):
    def f(kernels, x, y, gain, shift):
        rng = jax.tree.map(jnp.asarray, NOISE._replace(first_row=np.uint32(3)))
        return ops.add_norm(x, y, gain, shift, 1e-5, rate, rng, kernels)

    shape = TOKENS // 128, 32, d
    check(f, [normal(*shape) + 1, normal(*shape)], [normal(d), normal(d)])


@pytest.mark.parametrize("d", [128, 1024 if GPU else 576, *on_gpu(512)])
def test_feed_forward(d):
    d_ff = 4 * d if GPU else 128
    weights = normal(d, d_ff, scale=d**-0.5), normal(d_ff), normal(d_ff, d, scale=d_ff**-0.5)

    def f(kernels, x, w1, b1, w2, b2):
        changes = {"model.d_model": d, "model.d_ff": d_ff, "model.kernels": kernels}
        network = FeedForward(model_config(small_config(**changes), 128))
        return network.apply({"params": {"w1": w1, "b1": b1, "w2": w2, "b2": b2}}, x)

    check(f, [normal(1, TOKENS, d)], (*weights, normal(d, scale=0.1)))


@pytest.mark.parametrize(
    ("d", "spread"), [(128, 8.0), (1024 if GPU else 576, 1.0), *on_gpu((512, 1.0))]
)
def test_cross_entropy(d, spread):
    size = 4096 if GPU else 128
    labels = rng.integers(0, size, (1, TOKENS), np.int32)

    def f(kernels, h, table):
        return ops.cross_entropy(h, ops.OutputLayer(table), labels, 0.1, kernels)

    check(f, [normal(1, TOKENS, d, scale=spread)], [normal(size, d, scale=d**-0.5)])


def stand_in_for_the_kernels(monkeypatch):
    """The interpreter is one device. On several, plain functions check the way to the kernels."""

    def attention(qkv, q_segments, k_segments, heads, causal):
        parts = jnp.split(jnp.concatenate(qkv, 1), 3, 1)
        q, k, v = (x.reshape(*q_segments.shape, heads, -1) for x in parts)
        mask = ops.Segments(q_segments, k_segments, causal)
        return ops.attention(q, k, v, mask).reshape(parts[0].shape)

    def add_norm(x, y, bias, gain, shift, seed, rate, epsilon):
        return ops.add_norm(x, y, gain, shift, epsilon, rate, ops.DropoutRng(seed, jnp.uint32(0)))

    def feed_forward(x, w1, b1, w2):
        return ops.linear(jax.nn.relu(ops.linear(x, w1, b1)), w2)

    def cross_entropy(h, table, labels, smoothing):
        logits = ops.logits(h, ops.OutputLayer(table))
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, len(table)), smoothing)
        return optax.softmax_cross_entropy(logits, wanted)

    for f in attention, add_norm, feed_forward, cross_entropy:
        monkeypatch.setattr(f"transformer.ops.hopper.{f.__name__}.{f.__name__}", f)


@pytest.mark.parametrize("norm", ["post", "pre"] if GPU else ["post"])
def test_the_whole_model_with_dropout_on_a_data_mesh(norm, monkeypatch):
    if not GPU and jax.device_count() > 1:
        stand_in_for_the_kernels(monkeypatch)
    sizes = {"d_model": 128, "d_ff": 128, "num_heads": 2, "norm": norm}
    config = model_config(small_config(**{f"model.{k}": v for k, v in sizes.items()}), 128)
    rows = 4 * jax.device_count()
    sides = [sentences(rng.integers(5, 30, 5 * rows), 128, seed) for seed in (0, 1)]
    batch = pack(sides, 64).take(np.arange(rows))
    params = random_params(Transformer(config), *batch)
    params = jax.tree.map(lambda x: x * 0.2 if x.ndim > 1 else x, params)

    def gradients(kernels, dtype):
        model = Transformer(config.replace(kernels=kernels, dtype=dtype))
        loss = loss_of(NextToken(model, BOS, smoothing=0.1, kernels=kernels))
        return jax.jit(jax.value_and_grad(loss))(params, batch, NOISE)

    with jax.default_matmul_precision("highest"):
        expected_loss, expected = gradients("plain", "float32")
    auto = (jax.sharding.AxisType.Auto,) * 2
    with jax.set_mesh(jax.make_mesh((jax.device_count(), 1), dispatch.ROW_AXES, auto)):
        loss, found = gradients("hopper", "bfloat16")
    assert float(loss) == pytest.approx(float(expected_loss), rel=3e-3)
    assert max(jax.tree.leaves(jax.tree.map(error, found, expected))) < 0.1
