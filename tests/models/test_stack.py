"""The stack over plain vectors, and the randomness of its modules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from tests.support import random_params, small_config
from transformer import ops
from transformer.models.attention import AttentionInputs
from transformer.models.config import model_config
from transformer.models.layer import Norm, Stack

CONFIG = model_config(small_config(model__norm="post"), vocab_size=0)
RNG = ops.DropoutRng(jnp.uint32(5), jnp.uint32(0))
X = np.random.default_rng(0).normal(size=(2, 6, 16)).astype(np.float32)


def test_a_stack_knows_no_order_and_its_mask_hides_padding():
    stack = Stack(CONFIG.replace(positions="rotary"), depth=1)
    variables, apply = {"params": random_params(stack, X)}, jax.jit(stack.apply)
    order = np.array([2, 0, 3, 1, 5, 4])
    np.testing.assert_allclose(
        apply(variables, X[:, order]), apply(variables, X)[:, order], atol=1e-5
    )

    is_real = np.tile(np.arange(6) < 4, (2, 1))
    inputs = AttentionInputs(is_real[:, :, None] & is_real[:, None])
    np.testing.assert_array_equal(inputs.is_real, is_real)
    masked = apply(variables, X, inputs)[:, :4]
    np.testing.assert_allclose(masked, apply(variables, X[:, :4]), atol=1e-5)


class Shift(nn.Module):
    """A layer that adds dropped-out copies of a condition, as many as its index."""

    config: object
    index: int

    def __call__(self, x, self_inputs, cross_inputs, rng, condition):
        return x + self.index * ops.dropout(condition, 0.5, ops.rng_for(self, rng))


def test_each_layer_is_given_its_index_and_the_extra_inputs():
    y = Stack(CONFIG, 4, Shift).apply({}, X, None, None, None, np.ones_like(X))
    np.testing.assert_allclose(y, X + 1 + 2 + 3, atol=1e-5)


@pytest.mark.parametrize("remat", [False, True])
def test_a_module_that_is_called_twice_draws_two_masks(remat):
    def twice(stack, condition):
        return jnp.stack([stack(0 * X, None, None, RNG, condition) for _ in range(2)])

    apply = nn.apply(twice, Stack(CONFIG.replace(remat=remat), 2, Shift))
    ones = np.ones_like(X)
    (first, second), pull_back = jax.vjp(lambda condition: apply({}, condition), ones)
    np.testing.assert_array_equal(first, ops.dropout(ones, 0.5, ops.fold_in(RNG, ("layer_1",))))
    assert 0.35 < np.mean(first == second) < 0.65
    np.testing.assert_array_equal(pull_back(jnp.stack([0 * ones, ones]))[0], second)
    np.testing.assert_array_equal(apply({}, ones), [first, second])


def test_a_rows_key_does_not_depend_on_how_the_batch_is_split():
    def noise(rng, rows):
        return jax.vmap(jax.random.normal)(rng.row_keys(rows))

    whole = noise(RNG, 6)
    np.testing.assert_array_equal(noise(RNG._replace(first_row=np.uint32(4)), 2), whole[4:])
    assert len({*whole.tolist(), *noise(ops.fold_in(RNG, ("other",)), 6).tolist()}) == 12


def test_annotated_shapes_are_checked_in_these_tests():
    with pytest.raises(TypeError, match="gain"):  # Unchecked, this gain would broadcast.
        Norm(CONFIG).apply({"params": {"gain": np.ones(1, "f4"), "shift": np.ones(16, "f4")}}, X)
