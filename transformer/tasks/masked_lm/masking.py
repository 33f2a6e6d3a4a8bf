"""Hiding tokens from an encoder, anew at every step (Devlin et al., 2019, section 3.1)."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.ops.dropout import STRIDE, U32, hash32
from transformer.tasks.answers import Answers


def mask_id(vocabulary: Vocabulary) -> int:
    """BERT has a token for it. Elsewhere the padding's is free, since segments mark padding."""
    return getattr(vocabulary, "mask_id", vocabulary.pad_id)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Masking(Answers):
    """A batch is the text alone. How many of a row's tokens are asked for is fixed, not which."""

    rate: float
    mask_id: int
    frame_ids: tuple[int, int]  # The start, and the end of a row or a line: never asked for.

    def abstract_row(self, length: int) -> Any:
        return super().abstract_row(length)[:1]

    def count(self, batch: tuple[Packed, ...]) -> Array:
        return self._counts(batch[0]).sum()

    def loss(self, params: Any, batch: tuple[Packed, ...], rng: ops.DropoutRng | None) -> Array:
        assert rng is not None
        return super().loss(params, self.hide(batch[0], rng), rng)

    def hide(self, text: Packed, rng: ops.DropoutRng) -> tuple[Packed, Packed]:
        """Of the tokens asked for, 80% become the mask, 10% a random token, and 10% stay."""
        (rows, length), tokens = text.tokens.shape, text.tokens
        order, fate, other = (_bits(rng, tokens, use) for use in ("order", "fate", "other"))
        order = jnp.where(self._askable(text), (order >> 1).astype(jnp.int32), -1)
        places = lax.top_k(order, math.ceil(self.rate * length))[1]
        asked = jnp.arange(places.shape[1]) < self._counts(text)[:, None]

        hidden = jnp.zeros(tokens.shape, bool).at[jnp.arange(rows)[:, None], places].set(asked)
        random = (other % self.model.config.vocab_size).astype(tokens.dtype)
        shown = jnp.select([fate % 10 < 8, fate % 10 == 8], [self.mask_id, random], tokens)
        answers = Packed(jnp.take_along_axis(tokens, places, 1), asked.astype(jnp.int32), places)
        return text._replace(tokens=jnp.where(hidden, shown, tokens)), answers

    def _askable(self, text: Packed) -> Bool[Array, "batch length"]:
        return (text.segments > 0) & ~jnp.isin(text.tokens, jnp.array(self.frame_ids))

    def _counts(self, text: Packed) -> Int[Array, " batch"]:
        askable = self._askable(text).sum(1)
        return jnp.clip(jnp.round(self.rate * askable).astype(int), 1, askable)


def _bits(rng: ops.DropoutRng, like: Array, use: str) -> Array:
    """As dropout draws them: the same for a token however the batch is split."""
    folded = ops.fold_in(rng, ("masking", use))
    assert folded is not None
    return hash32(lax.iota(U32, like.size).reshape(like.shape) * STRIDE + folded.seed_for(like))
