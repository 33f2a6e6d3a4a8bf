"""Counted n-grams as a language model: fitted at once, and then used like any other."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from transformer.baselines import ngrams
from transformer.console import log
from transformer.data.text.packing import Sentences
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.decoding.strategies import Sampling
from transformer.errors import UserError, require, stripped
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.language_model.predictor import LanguageModel

REMEDY = "Train with model.smoothing=kneser_ney or add_k."


@dataclasses.dataclass(frozen=True)
class Counting:
    order: int
    smoothing: str

    def fit(self, data: Any) -> ngrams.Tables:
        return ngrams.count(data.train.text, data.assets, self.order, self.smoothing)


def objective(config: ConfigDict, vocabulary: Vocabulary) -> Counting:
    return Counting(config.model.order, config.model.smoothing)


class CountedLanguageModel(LanguageModel):
    @functools.cached_property
    def model(self) -> ngrams.NGrams:  # type: ignore[override]
        settings = self.config.model
        return ngrams.NGrams(self.params, self.vocabulary, settings.smoothing, settings.add_k)

    def probability(self, token: str, context: str = "") -> float:
        """Returns P(token | context), where the context is the start of a line."""
        texts = [stripped(token, "The token"), stripped(context, "The context")]
        self.warn_of_unknown(texts, "the token and its context")
        ids, before = self.vocabulary.encode([token, context])
        require(len(ids) == 1, f"{token!r} is {len(ids)} tokens, not one.")
        return float(self.model.distribution(before)[ids[0]])

    def token_losses(
        self, text: Sentences, host_map: HostMap = on_one_host
    ) -> Float[np.ndarray, " tokens"]:
        probabilities = self.model.probabilities(text)
        if impossible := np.sum(probabilities == 0):
            log.warning(
                f"{impossible:,} of {len(probabilities):,} tokens never followed their context in "
                f"training, so the loss is infinite. {REMEDY}"
            )
        with np.errstate(divide="ignore"):
            return -np.log(probabilities)

    def draws(
        self, prompt: Sequence[int], count: int, sampling: Sampling, seed: int
    ) -> Iterator[int]:
        seen = list(prompt)
        for number in range(count):
            probabilities = self.model.distribution(seen)
            probabilities[list(self.vocabulary.unwritable)] = 0
            if not probabilities.any():
                raise UserError(f"Nothing followed this prompt in training. {REMEDY}")
            seen.append(int(_draw(sampling, probabilities, np.uint32(seed), number)))
            yield seen[-1]


@functools.partial(jax.jit, static_argnums=0)
def _draw(sampling: Sampling, probabilities: Array, seed: Array, number: Array) -> Array:
    key = jax.random.fold_in(jax.random.key(seed), number)
    return sampling.draw(jax.numpy.log(probabilities)[None], key)[0]
