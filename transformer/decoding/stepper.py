"""The step function that a search drives: one model's, or an ensemble's."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Int

from transformer.data.rows import Packed
from transformer.decoding.strategies import BLOCK, LogProbs
from transformer.devices import matmul_precision
from transformer.models.cache import DecodeStep
from transformer.models.transformer import Tokens


@dataclasses.dataclass(frozen=True)
class Stepper:
    """Modules with `start` and `step` methods, which keep their state in the "cache" collection.

    Every array in that collection has one row a request. Several modules are an ensemble, whose
    probabilities are averaged.
    """

    models: tuple[nn.Module, ...]
    bos_id: int | None  # A translator's output follows this token. A decoder has None.
    stop_ids: tuple[int, ...]  # Any of these ends an output.
    unwritable: tuple[int, ...]

    @property
    def continues_prompt(self) -> bool:
        """Whether the output goes on from the input, in one sequence and one cache."""
        return self.bos_id is None

    def start(
        self, params: Sequence[Any], text: Packed, step: DecodeStep
    ) -> tuple[list[Any], Int[Array, " batch"], Int[Array, " batch"]]:
        """Reads the sources or prompts. Returns the caches, and each first input and its position.

        A prompt's last token is left out of the prefill, to be the first step's input.
        """
        if self.bos_id is None:
            position = text.positions.max(1)
            first = text.tokens[jnp.arange(len(position)), position]
            text = text._replace(segments=text.segments * (text.positions < position[:, None]))
        else:
            position = jnp.zeros(len(text.tokens), int)
            first = jnp.full_like(position, self.bos_id)
        caches = [
            _apply(model, {"params": weights}, "start", text, step)[1]
            for model, weights in zip(self.models, params, strict=True)
        ]
        return caches, first, position

    def step(
        self, params: Sequence[Any], caches: list[Any], tokens: Tokens, step: DecodeStep
    ) -> tuple[LogProbs, list[Any]]:
        """Returns the log-probabilities of each beam's next token, and the caches after it."""
        results = [
            _apply(model, {"params": p, **cache}, "step", tokens, step)
            for model, p, cache in zip(self.models, params, caches, strict=True)
        ]
        log_probs = [_log_softmax(logits) for logits, _ in results]
        if len(results) > 1:
            log_probs = [jax.nn.logsumexp(jnp.stack(log_probs), 0) - math.log(len(results))]
        return log_probs[0], [cache for _, cache in results]


def _apply(model: nn.Module, variables: Any, method: str, *args: Any) -> Any:
    with matmul_precision(model.config.dtype):
        return model.apply(variables, *args, method=method, mutable=["cache"])


def _log_softmax(logits: Array) -> Array:
    """Normalises by blocks, whose maximum and sum take one pass where a whole row's take two."""
    if logits.shape[-1] % BLOCK:
        return jax.nn.log_softmax(logits)
    blocks = logits.reshape(*logits.shape[:-1], -1, BLOCK)
    return logits - jax.nn.logsumexp(jax.nn.logsumexp(blocks, -1), -1, keepdims=True)


def for_decoding(params: Any, dtype: str) -> Any:
    """Casts the matrices to the type of the arithmetic, so that the loop need not at each step."""
    return params if dtype == "float32" else _cast(params, dtype)


@functools.partial(jax.jit, static_argnums=1)
def _cast(params: Any, dtype: str) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if x.ndim > 1 else x, params)
