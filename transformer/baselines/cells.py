"""Flax's recurrent cells over packed rows, or one step of them in decoding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.attention import States
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.weights import normal, vector

CELLS = {"rnn": nn.SimpleCell, "lstm": nn.OptimizedLSTMCell, "gru": nn.GRUCell}
# A cell's memory, in float32: its output last, and in an LSTM the cell state before that.
State = tuple[Float[Array, "batch query d"], ...]


class Source(NamedTuple):
    """What a decoder attends to."""

    states: Float[Array, "batch key width"]
    keys: Float[Array, "batch key d"]  # U h, which is the same at every step.


class Token(NamedTuple):
    """A cell's inputs. The second axis is time in a row, and the beams at a step of decoding."""

    x: Float[Array, "batch query width"]
    fresh: Bool[Array, "batch query 1"]  # A sentence begins, so the state is `initial`.
    real: Bool[Array, "batch query 1"]  # Padding leaves the state as it is.
    initial: Float[Array, "batch query d"] | None = None  # The default is zeros.
    visible: Bool[Array, "batch query key"] | None = None  # The mask over the source.


class Step(nn.Module):
    """sᵢ = f(sᵢ₋₁, xᵢ), or with a source f(sᵢ₋₁, xᵢ, cᵢ), in which case cᵢ is output too."""

    config: ModelConfig
    cell: str

    @nn.compact
    def __call__(self, before: State, token: Token, source: Source | None) -> tuple[State, Array]:
        c = self.config
        initial = 0.0 if token.initial is None else token.initial
        state = tuple(jnp.where(token.fresh, initial, part) for part in before)
        read = [] if source is None else [self._attend(state[-1], source, token.visible)]
        cell = CELLS[self.cell](c.d_model, dtype=c.dtype, name="cell")
        carry = state if self.cell == "lstm" else state[0]
        carry, y = cell(carry, jnp.concatenate([token.x, *read], -1))
        after = zip(jax.tree.leaves(carry), before, strict=True)
        state = tuple(jnp.where(token.real, new, old) for new, old in after)
        return state, jnp.concatenate([y.astype(c.dtype), *read], -1)

    @nn.nowrap
    def _attend(self, s: Array, source: Source, visible: Any) -> Float[Array, "batch query width"]:
        """cᵢ = Σⱼ softmaxⱼ(vᵀ tanh(W sᵢ₋₁ + U hⱼ)) hⱼ (Bahdanau, Cho and Bengio, 2015)."""
        c = self.config
        query = nn.Dense(c.d_model, use_bias=False, dtype=c.dtype, name="query")(s)
        v = vector(self, "score", normal(c.d_model**-0.5), size=c.d_model)
        scores = (jnp.tanh(query[:, :, None] + source.keys[:, None]) * v).sum(-1)
        weights = jax.nn.softmax(jnp.where(visible, scores, -1e30))
        return weights.astype(c.dtype) @ source.states


class Recurrence(nn.Module):
    """One recurrent layer, with dropout on its input."""

    config: ModelConfig
    cell: str
    reverse: bool = False

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch query width"],
        layout: Packed | DecodeStep,
        rng: ops.DropoutRng | None = None,
        state: State | None = None,
        source: Source | None = None,
        **given: Any,
    ) -> tuple[States, State]:
        """Returns the outputs and the last state. Decoding takes one step on from `state`.

        `given` are fields of `Token`.
        """
        c = self.config
        x = ops.dropout(x.astype(c.dtype), c.dropout, ops.rng_for(self, rng))
        fresh = layout.positions[..., None] == 0
        if isinstance(layout, DecodeStep):
            token = Token(x, fresh, jnp.ones_like(fresh), **given)
            after, y = Step(c, self.cell, name="step")(layout.of_parents(state), token, source)
            return y, after
        if self.reverse:  # A sentence's last token is the one before a first, or before padding.
            fresh = jnp.roll(fresh, -1, axis=1)
        tokens = Token(x, fresh, layout.segments[..., None] > 0, **given)
        scan = nn.scan(
            Step,
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=(1, nn.broadcast),
            out_axes=1,
            reverse=self.reverse,
        )
        state, y = scan(c, self.cell, name="step")(
            blank_state(c, self.cell, (len(x), 1)),
            jax.tree.map(lambda array: array[:, :, None], tokens),
            source,
        )
        return y[:, :, 0], state


def blank_state(config: ModelConfig, cell: str, shape: Sequence[int]) -> State:
    parts = 2 if cell == "lstm" else 1
    return tuple(jnp.zeros((*shape, config.d_model), jnp.float32) for _ in range(parts))
