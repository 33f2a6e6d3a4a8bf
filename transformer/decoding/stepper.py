"""The step function that a search drives: one model's, or an ensemble's."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer.data.rows import Packed
from transformer.decoding.strategies import BLOCK
from transformer.devices import matmul_precision
from transformer.models.cache import DecodeStep


@dataclasses.dataclass(frozen=True)
class Stepper:
    """Modules with `start` and `step` methods, which keep their state in the "cache" collection.

    Every array in that collection has one row a sentence. Several modules are an ensemble, whose
    probabilities are averaged.
    """

    models: tuple[nn.Module, ...]
    bos_id: int
    eos_id: int
    unwritable: tuple[int, ...]

    def start(self, params: Sequence[Any], source: Packed, cursor: DecodeStep) -> list[Any]:
        return [
            _apply(model, {"params": weights}, "start", source, cursor)[1]
            for model, weights in zip(self.models, params, strict=True)
        ]

    def step(
        self,
        params: Sequence[Any],
        caches: list[Any],
        tokens: Int[Array, "batch beams"],
        cursor: DecodeStep,
    ) -> tuple[Float[Array, "batch beams vocabulary"], list[Any]]:
        """The log-probabilities of each beam's next token, and the caches after this step."""
        results = [
            _apply(model, {"params": p, **cache}, "step", tokens, cursor)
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
    """By blocks, whose maximum and sum take one pass over the logits where a row's take two."""
    if logits.shape[-1] % BLOCK:
        return jax.nn.log_softmax(logits)
    blocks = logits.reshape(*logits.shape[:-1], -1, BLOCK)
    return logits - jax.nn.logsumexp(jax.nn.logsumexp(blocks, -1), -1, keepdims=True)
