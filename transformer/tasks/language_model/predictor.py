"""A language model in use: what is the same for a network and for counts."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from transformer.data import plain_text
from transformer.data.text.tokens import Sentences
from transformer.decoding.strategies import Sampling
from transformer.errors import require, stripped
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.language_model.detokenize import spelt
from transformer.tasks.running_text import RunningTextPredictor

MAX_TOKENS = 200


class LanguageModel(RunningTextPredictor):
    @property
    def context(self) -> int | None:
        """The most tokens that a prompt may have. None: any number."""
        return None

    def token_losses(
        self, text: Sentences, host_map: HostMap = on_one_host
    ) -> Float[np.ndarray, " tokens"]:
        """-log p of every token of a text, in nats."""
        raise NotImplementedError

    def draws(
        self, prompt: Sequence[int], count: int, sampling: Sampling, seed: int
    ) -> Iterator[int]:
        """The next `count` ids, one at a time."""
        raise NotImplementedError

    def generate(
        self,
        prompt: str = "",
        max_tokens: int = MAX_TOKENS,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> str:
        """What follows the prompt, without the prompt. Temperature 0 is greedy."""
        return "".join(self.stream(prompt, max_tokens, temperature, top_k, top_p, seed))

    def stream(
        self,
        prompt: str = "",
        max_tokens: int = MAX_TOKENS,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> Iterator[str]:
        """The same, in pieces as they are drawn. Bad arguments are refused before the first."""
        require(max_tokens >= 1, f"The number of tokens must be at least 1, not {max_tokens}.")
        sampling, vocabulary = Sampling(1, temperature, top_k, top_p), self.vocabulary
        ids, end = self.encode_prompt(prompt), plain_text.line_end(vocabulary)
        drawn = self.draws(ids, max_tokens, sampling, seed % 2**32)
        if end != vocabulary.eos_id:  # Then the end token ends the document.
            stops = getattr(vocabulary, "stop_ids", [vocabulary.eos_id])
            drawn = itertools.takewhile(lambda token: token not in stops, drawn)
        # Words lose the prompt's last space, so the next one would come with a second.
        spaced = self.config.data.tokenizer == "words" and prompt[-1:].isspace()
        return spelt(vocabulary, ids if prompt and not spaced else [], drawn, end)

    def predict(self, inputs: Iterable[str]) -> list[str]:
        """Returns the greedy continuation of each prompt."""
        return [self.generate(prompt, temperature=0) for prompt in inputs]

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
        if self.context is not None:
            require(
                len(ids) <= self.context,
                f"The prompt has {len(ids):,} tokens, and the model's context is "
                f"{self.context:,}. Shorten it.",
            )
        return ids

    def score(self, lines: Sequence[str]) -> list[float]:
        """The log-probability of each line with its end, in nats. The lines are one text."""
        require(not isinstance(lines, str), "Give a list of lines, not one string: score([text]).")
        return (-self.by_line(self.prepared(lines))[:, 0]).tolist() if lines else []

    def by_token(self, text: Sentences, host_map: HostMap) -> Float[np.ndarray, "tokens 2"]:
        """Every token counts once, line ends included."""
        return np.stack([self.token_losses(text, host_map), np.ones(len(text.tokens))], axis=1)
