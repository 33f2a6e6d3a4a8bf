"""A language model in use: what is the same for a network and for counts."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.data import plain_text
from transformer.data.text.packing import Sentences
from transformer.decoding.strategies import SEEDS_APART, Sampling
from transformer.errors import UserError, require, stripped
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.language_model.detokenize import detokenize
from transformer.tasks.text_predictor import RunningTextPredictor

MAX_TOKENS = 200
Losses = Float[np.ndarray, " tokens"]


class LanguageModel(RunningTextPredictor):
    @property
    def context(self) -> int | None:
        """The most tokens that a prompt may have, or None if there is no limit."""
        return None

    def token_losses(self, text: Sentences, host_map: HostMap = on_one_host) -> Losses:
        """Returns -log p of every token of a text, in nats."""
        raise NotImplementedError

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """The tokens that end a document. There are none where the end token only ends a line."""
        vocabulary = self.vocabulary
        if plain_text.line_end(vocabulary) == vocabulary.eos_id:
            return ()
        return tuple(getattr(vocabulary, "stop_ids", [vocabulary.eos_id]))

    def draws(self, prompt: list[int], count: int, sampling: Sampling, seed: int) -> Iterator[int]:
        """Yields the next `count` ids. It may end sooner, after one of `stop_ids`."""
        raise NotImplementedError

    def batch_draws(
        self, prompts: list[list[int]], count: int, sampling: Sampling, seeds: Sequence[int]
    ) -> Sequence[Iterable[int]]:
        """Returns the `draws` of each prompt."""
        return [self.draws(prompt, count, sampling, seeds[i]) for i, prompt in enumerate(prompts)]

    def generate(
        self,
        prompt: str | Sequence[str] = "",
        max_tokens: int = MAX_TOKENS,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> Any:
        """Returns the text that follows the prompt, or a list of texts for a list of prompts.

        Temperature 0 is greedy. In a list, a sample depends on the seed and the prompt's index.
        """
        if isinstance(prompt, str) or not isinstance(prompt, Sequence):
            return "".join(self.stream(prompt, max_tokens, temperature, top_k, top_p, seed))
        sampling = _sampling(max_tokens, temperature, top_k, top_p)
        ids = [self.encode_prompt(one) for one in prompt]
        seeds = [(seed + SEEDS_APART * i) % 2**32 for i in range(len(ids))]
        drawn = self.batch_draws(ids, max_tokens, sampling, seeds)
        return ["".join(pieces) for pieces in map(self._pieces, prompt, ids, drawn)]

    def stream(
        self,
        prompt: str = "",
        max_tokens: int = MAX_TOKENS,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> Iterator[str]:
        """Yields that text in pieces as it is drawn. Bad arguments are refused before the first."""
        sampling = _sampling(max_tokens, temperature, top_k, top_p)
        ids = self.encode_prompt(prompt)
        return self._pieces(prompt, ids, self.draws(ids, max_tokens, sampling, seed % 2**32))

    def _pieces(self, prompt: str, ids: list[int], drawn: Iterable[int]) -> Iterator[str]:
        stop_ids = self.stop_ids
        drawn = itertools.takewhile(lambda token: token not in stop_ids, drawn)
        # Words lose the prompt's last space, so the next one would come with a second.
        spaced = self.config.data.tokenizer == "words" and prompt[-1:].isspace()
        line_end = plain_text.line_end(self.vocabulary)
        return detokenize(self.vocabulary, ids if prompt and not spaced else [], drawn, line_end)

    def predict(self, inputs: Iterable[str]) -> list[str]:
        """Returns the greedy continuation of each prompt."""
        return self.generate(list(inputs), temperature=0)

    def encode_prompt(self, prompt: str) -> list[int]:
        """Returns the ids of the prepared prompt. An empty prompt is a text's opening.

        As in training, no start token is added, unless an imported tokeniser adds one.
        """
        vocabulary = self.vocabulary
        require(
            not any(unicodedata.category(x) == "Cs" for x in stripped(prompt, "The prompt")),
            "The prompt is not UTF-8 text. Check the terminal's encoding.",
        )
        if plain_text.line_end(vocabulary) == vocabulary.eos_id:
            lines = self.prepared(prompt.replace("\r\n", "\n").split("\n"))
            ids = plain_text.encode(lines, vocabulary).tokens[:-1].tolist() or [vocabulary.eos_id]
        else:
            lines = self.prepared(prompt.split("\n"))
            [ids] = vocabulary.encode(["\n".join(lines)])
            ids = [*getattr(vocabulary, "prompt_start", ()), *ids] or [vocabulary.bos_id]
        self.warn_of_unknown(lines, "the prompt")
        if self.context is not None and len(ids) > self.context:
            raise UserError(
                f"The prompt has {len(ids):,} tokens, and the model's context is "
                f"{self.context:,}. Shorten it.",
            )
        return ids

    def score(self, lines: Sequence[str]) -> list[float]:
        """Returns each line's log-probability with its end, in nats. The lines are one text."""
        require(not isinstance(lines, str), "Give a list of lines, not one string: score([text]).")
        return (-self.by_line(self.prepared(lines))[:, 0]).tolist() if lines else []

    def by_token(self, text: Sentences, host_map: HostMap) -> Float[np.ndarray, "tokens 2"]:
        """Returns each token's loss and a count of 1, line ends included."""
        return np.stack([self.token_losses(text, host_map), np.ones(len(text.tokens))], axis=1)


def _sampling(max_tokens: int, temperature: float, top_k: int, top_p: float) -> Sampling:
    require(max_tokens >= 1, f"The number of tokens must be at least 1, not {max_tokens}.")
    return Sampling(1, temperature, top_k, top_p)
