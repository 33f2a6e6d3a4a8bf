import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.support import assert_trees_close
from transformer import ops

NOISE = ops.DropoutRng(jnp.uint32(5), jnp.uint32(0))


def test_the_worked_attention_example():
    q = jnp.array([[1.0, 2.0]])[None, :, None] * 2**0.5  # The example does not scale by √d_k.
    k = jnp.array([[1.0, 1.0], [0.0, 1.0], [2.0, 1.0]])[None, :, None]
    v = jnp.array([[2.0, 0.0], [0.0, 1.0], [4.0, 2.0]])[None, :, None]
    mask = jnp.ones((1, 1, 3), bool)
    weights = ops.attention_weights(q, k, mask).ravel()
    np.testing.assert_allclose(weights, [0.245, 0.090, 0.665], atol=5e-4)
    np.testing.assert_allclose(ops.attention(q, k, v, mask).ravel(), [3.150, 1.421], atol=6e-4)


def test_dropout_has_its_rate_and_keeps_the_mean():
    dropped = np.asarray(ops.dropout(jnp.ones((400, 500)), 0.3, NOISE))
    assert (dropped == 0).mean() == pytest.approx(0.3, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.006)


def test_dropout_is_independent_between_neighbours_and_modules():
    a, b = (ops.dropout(jnp.ones((400, 500)), 0.5, ops.fold_in(NOISE, (name,))) for name in "ab")
    for x, y in (a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1]):
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 0.01


def test_later_rows_and_the_gradient_draw_the_whole_batchs_mask():
    x = jnp.ones((6, 5, 4))
    whole = ops.dropout(x, 0.5, NOISE)
    part = ops.dropout(x[4:], 0.5, NOISE._replace(first_row=jnp.uint32(4)))
    np.testing.assert_array_equal(part, whole[4:])
    np.testing.assert_array_equal(jax.grad(lambda x: ops.dropout(x, 0.5, NOISE).sum())(x), whole)


def test_rdrop_and_its_gradient_equal_the_definition():
    rng = np.random.default_rng(0)
    h, table, bias = (rng.normal(size=s).astype("f4") for s in ((3, 2, 4, 8), (11, 8), (11,)))
    labels, weights = rng.integers(0, 11, (3, 4)), rng.random((3, 4))

    def ours(h, table, bias):
        return (weights * ops.rdrop_loss(h, ops.OutputLayer(table, bias), labels, 0.1, 3.0)).sum()

    def defined(h, table, bias):
        log_p, log_q = jax.nn.log_softmax(h @ table.T + bias).swapaxes(0, 1)
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, 11), 0.1)
        entropy = -(wanted * (log_p + log_q)).sum(-1) / 2
        both = jnp.exp(log_p) * (log_p - log_q) + jnp.exp(log_q) * (log_q - log_p)
        return (weights * (entropy + 3.0 * both.sum(-1) / 2)).sum()

    a, b = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(h, table, bias) for f in (ours, defined))
    assert_trees_close(a, b, atol=1e-4, rtol=1e-4)
