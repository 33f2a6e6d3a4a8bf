"""A network as a language model: scored in rows, and sampled through its cache."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.data.plain_text import Windows
from transformer.data.text.packing import Sentences
from transformer.decoding import shapes
from transformer.decoding.continuous_batch import DIVERGED
from transformer.decoding.generate import generate, stream
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Sampling
from transformer.errors import TrainingFailed
from transformer.models.transformer import DecoderOnly
from transformer.tasks.batching import by_row
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.language_model.objective import NextInText
from transformer.tasks.language_model.predictor import LanguageModel

STRETCH = 4096  # A model with no context reads its text again after at least so many tokens.


class NeuralLanguageModel(LanguageModel):
    @property
    def context(self) -> int | None:
        return self.model.config.max_positions if isinstance(self.model, DecoderOnly) else None

    def token_losses(
        self, text: Sentences, host_map: HostMap = on_one_host
    ) -> Float[np.ndarray, " tokens"]:
        """Scores each token in the first row that holds it, where it has the most context."""
        data = self.config.data
        objective = NextInText(self.scoring_model, self.vocabulary.bos_id)
        length = min(data.max_length, shapes.length_for(len(text.tokens)))
        stride = length + 1 - min(data.min_context, length)
        windows = Windows(text, length, stride, self.vocabulary.eos_id)

        def losses(batch: Any, indices: list[int]) -> list[np.ndarray]:
            return list(np.asarray(objective.losses(self.params, batch))[: len(indices)])

        rows = by_row(losses, objective.model, windows, length, host_map)
        fresh = np.diff(windows.starts(np.arange(len(rows))), prepend=-length)
        kept = [row[length - count :] for row, count in zip(rows, fresh, strict=True)]
        return np.concatenate(kept, dtype=np.float64)[: len(text.tokens)]

    def draws(
        self, prompt: Sequence[int], count: int, sampling: Sampling, seed: int
    ) -> Iterator[int]:
        drawn: list[int] = []
        while request := self._request(prompt, drawn, count, seed):
            for token in stream(self._search(sampling), [self.decoding_params], request):
                drawn.append(token)
                yield token

    def batch_draws(
        self, prompts: Sequence[Sequence[int]], count: int, sampling: Sampling, seeds: Sequence[int]
    ) -> list[list[int]]:
        drawn: list[list[int]] = [[] for _ in prompts]
        while requests := {
            i: request
            for i, prompt in enumerate(prompts)
            if (request := self._request(prompt, drawn[i], count, seeds[i]))
        }:
            results = generate(self._search(sampling), [self.decoding_params], [*requests.values()])
            if not all(results):
                raise TrainingFailed(DIVERGED)
            for i, [hypothesis] in zip(requests, results, strict=True):
                drawn[i] += hypothesis.tokens
        return drawn

    def _search(self, sampling: Sampling) -> Search:
        stepper = Stepper((self.model,), None, self.stop_ids, self.vocabulary.unwritable)
        return Search(stepper, sampling)

    def _request(
        self, prompt: Sequence[int], drawn: list[int], count: int, seed: int
    ) -> Request | None:
        """Returns the request for the next stretch of an output, or None if it is complete.

        When the context is full, the model starts again from its later half.
        """
        if len(drawn) == count or (drawn and drawn[-1] in self.stop_ids):
            return None
        seen = [*prompt, *drawn]
        if self.context and len(seen) > self.context:
            seen = seen[-max(1, self.context // 2) :]
        room = self.context + 1 - len(seen) if self.context else max(STRETCH, len(seen))
        return Request(seen, min(room, count - len(drawn)), (seed,), len(drawn))
