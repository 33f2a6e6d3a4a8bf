"""Hiding tokens from an encoder, anew at every step (Devlin et al., 2019, section 3.1)."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int
from ml_collections import ConfigDict

from transformer import ops
from transformer.data.rows import Answers, Packed
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.config import model_config
from transformer.models.encoder_only import MaskedLanguageModel
from transformer.ops.dropout import STRIDE, U32, hash32
from transformer.tasks.cross_entropy import Answering
from transformer.tasks.objective import Hyperparameters


def objective(config: ConfigDict, vocabulary: Vocabulary) -> "Masking":
    return Masking.for_training(
        MaskedLanguageModel(model_config(config, vocabulary.size)),
        config,
        rate=config.train.mask_rate,
        mask_id=mask_id(vocabulary),
        frame_ids=(vocabulary.bos_id, vocabulary.eos_id),
    )


def mask_id(vocabulary: Vocabulary) -> int:
    """Returns the mask's id. Without one the padding's is free, since segments mark padding."""
    return getattr(vocabulary, "mask_id", vocabulary.pad_id)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Masking(Answering):
    """A batch is the text alone. How many of a row's tokens are asked for is fixed, not which."""

    rate: float
    mask_id: int
    frame_ids: tuple[int, int]  # The start, and the end of a row or a line: never asked for.

    def abstract_row(self) -> Any:
        ids = jax.ShapeDtypeStruct((self.length,), jnp.int32)
        return (Packed(ids, ids, ids),)

    def predictions(self, batch: tuple[Packed]) -> Int[Array, " batch"]:
        askable = self._askable(batch[0]).sum(1)
        return jnp.clip(jnp.round(self.rate * askable).astype(int), 1, askable)

    def loss(self, model: Any, batch: tuple[Packed], rng: Any, hyper: Hyperparameters) -> Array:
        return super().loss(model, self.hide(batch[0], rng), rng, hyper)

    @property
    def predictions_per_token(self) -> float:
        return self.rate

    def head(self, params: Any) -> Any:
        return params["prediction"]

    def hide(self, text: Packed, rng: ops.DropoutRng) -> tuple[Packed, Answers]:
        """Hides tokens and asks for them: 80% become the mask, 10% a random token, and 10% stay."""
        tokens = text.tokens
        rows, length = tokens.shape
        order, fate, other = (_bits(rng, tokens, use) for use in ("order", "fate", "other"))
        order = jnp.where(self._askable(text), (order >> 1).astype(jnp.int32), -1)
        places = lax.top_k(order, math.ceil(self.rate * length))[1]
        asked = jnp.arange(places.shape[1]) < self.predictions((text,))[:, None]

        hidden = jnp.zeros(tokens.shape, bool).at[jnp.arange(rows)[:, None], places].set(asked)
        random = (other % self.model.config.vocab_size).astype(tokens.dtype)
        shown = jnp.select([fate % 10 < 8, fate % 10 == 8], [self.mask_id, random], tokens)
        answers = Answers(places, jnp.take_along_axis(tokens, places, 1), asked)
        return text._replace(tokens=jnp.where(hidden, shown, tokens)), answers

    def _askable(self, text: Packed) -> Bool[Array, "batch length"]:
        return (text.segments > 0) & ~jnp.isin(text.tokens, jnp.array(self.frame_ids))


def _bits(rng: ops.DropoutRng, like: Array, use: str) -> Array:
    """Returns random bits, which are the same for a token however the batch is split."""
    folded = ops.fold_in(rng, ("masking", use))
    assert folded is not None
    return hash32(lax.iota(U32, like.size).reshape(like.shape) * STRIDE + folded.seed_for(like))
