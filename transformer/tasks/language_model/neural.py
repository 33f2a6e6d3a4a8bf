"""A network as a language model: scored in rows, and sampled through its cache."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from transformer.data.rows import Packed
from transformer.data.text.packing import pad
from transformer.data.text.tokens import Sentences
from transformer.data.text.windows import Windows
from transformer.decoding import shapes
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Sampling
from transformer.models.decoder_only import DecoderOnly, reading
from transformer.tasks.batching import by_row
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.language_model.objective import NextInText, build_model
from transformer.tasks.language_model.predictor import LanguageModel


class NeuralLanguageModel(LanguageModel):
    @functools.cached_property
    def model(self) -> nn.Module:
        return build_model(self.config, self.vocabulary.size)

    @property
    def context(self) -> int | None:
        return self.model.config.max_positions if isinstance(self.model, DecoderOnly) else None

    def token_losses(
        self, text: Sentences, host_map: HostMap = on_one_host
    ) -> Float[np.ndarray, " tokens"]:
        """Each from the first row that holds it, which is the one where it has the most context."""
        data = self.config.data
        objective = NextInText(self.scoring_model, self.vocabulary.bos_id)
        length = min(data.max_length, shapes.length_for(len(text.tokens)))
        stride = length + 1 - min(data.min_context, length)
        windows = Windows(text, length, stride, self.vocabulary.eos_id)

        def losses(batch: Any, own: list[int]) -> list[np.ndarray]:
            return list(np.asarray(objective.losses(self.params, batch))[: len(own)])

        rows = by_row(losses, objective.model, windows, length, host_map)
        fresh = np.diff(windows.starts(np.arange(len(rows))), prepend=-length)
        kept = [row[length - count :] for row, count in zip(rows, fresh, strict=True)]
        return np.concatenate(kept, dtype=np.float64)[: len(text.tokens)]

    def draws(
        self, prompt: Sequence[int], count: int, sampling: Sampling, seed: int
    ) -> Iterator[int]:
        """When the context is full, the model starts again from its later half."""
        v, params = self.vocabulary, [self.decoding_params]
        slots = shapes.length_for(len(prompt) + count - 1 if self.context else len(prompt))
        slots = min(slots, self.context or slots)
        writer = Writer(Stepper((self.model,), v.bos_id, v.eos_id, v.unwritable), sampling, slots)
        seen, caches = list(prompt), None
        for number in range(count):
            if self.context and len(seen) > slots:
                seen, caches = seen[-max(1, slots // 2) :], None
            if caches is None:
                length = min(slots, shapes.length_for(len(seen) - 1))
                caches = writer.start(params, pad([seen[:-1]], 1, length))
            state = np.array([seen[-1], len(seen) - 1, seed, number], np.uint32)
            token, caches = writer.step(params, caches, state)
            seen.append(int(token))
            yield seen[-1]


@dataclasses.dataclass(frozen=True)
class Writer:
    """The two compiled programs of generation: reading a prompt, and drawing one token."""

    stepper: Stepper
    sampling: Sampling
    slots: int

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, params: Sequence[Any], prompt: Packed) -> list[Any]:
        return self.stepper.start(params, prompt, reading(1, 0, 1, self.slots))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
    def step(
        self, params: Sequence[Any], caches: list[Any], state: Array
    ) -> tuple[Array, list[Any]]:
        """`state` is the last token, its position, the seed and the draw's number."""
        (token, position), (seed, number) = state[:2].astype(jnp.int32), state[2:]
        cursor = reading(1, position, 1, self.slots)
        [log_probs], caches = self.stepper.step(params, caches, token[None, None], cursor)
        log_probs = log_probs.at[:, np.array(self.stepper.unwritable, int)].set(-jnp.inf)
        key = jax.random.fold_in(jax.random.key(seed), number)
        return self.sampling.draw(log_probs, key)[0], caches
