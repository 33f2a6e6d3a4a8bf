"""A language model in use: what is the same for a network and for counts."""

import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.console import log
from transformer.data import plain_text
from transformer.data.symbols import Symbols
from transformer.data.tokens import Sentences
from transformer.decoding.strategies import Sampling
from transformer.errors import require
from transformer.tasks.language_model.spelling import spelt
from transformer.tasks.likelihood import loss_and_perplexity
from transformer.tasks.task import Measured, Predictor, Spread, alone

MAX_TOKENS = 200


class LanguageModel(Predictor):
    # A comparison asks for the report and then for the lines of the same text.
    _last_scored: tuple[object, np.ndarray] | None = None

    @property
    def context(self) -> int | None:
        """The most tokens that a prompt may have. None: any number."""
        return None

    def token_losses(self, text: Sentences, spread: Spread = alone) -> Float[np.ndarray, " tokens"]:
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
        if end != vocabulary.eos_id:  # It ends the document.
            drawn = itertools.takewhile(lambda token: token != vocabulary.eos_id, drawn)
        # Words lose the prompt's last space, so the next one would come with a second.
        spaced = self.config.data.tokenizer == "words" and prompt[-1:].isspace()
        return spelt(vocabulary, ids if prompt and not spaced else [], drawn, end)

    def encode_prompt(self, prompt: str) -> list[int]:
        """No start token is added, as none is in training. An empty prompt is a text's opening."""
        vocabulary = self.vocabulary
        require(
            not any(unicodedata.category(x) == "Cs" for x in prompt),
            "The prompt is not UTF-8 text. Check the terminal's encoding.",
        )
        if plain_text.line_end(vocabulary) == vocabulary.eos_id:
            lines = prompt.replace("\r\n", "\n").split("\n")
            self._warn_of_unknown(lines, "the prompt")
            ids = plain_text.encode(lines, vocabulary).tokens[:-1].tolist()
        else:
            [ids] = vocabulary.encode([prompt])
        if self.context is not None:
            require(
                len(ids) <= self.context,
                f"The prompt has {len(ids):,} tokens, and the model's context is "
                f"{self.context:,}. Shorten it.",
            )
        return ids or [vocabulary.eos_id]

    def score(self, lines: Sequence[str]) -> list[float]:
        """The log-probability of each line with its end, in nats. The lines are one text."""
        require(not isinstance(lines, str), "Give a list of lines, not one string: score([text]).")
        return (-self._by_line(lines)[:, 0]).tolist() if lines else []

    def itemized(self, split: str = "dev", data: str | None = None) -> Float[np.ndarray, "lines 2"]:
        """Each line's negative log-probability and number of tokens."""
        return self._by_line(plain_text.read_examples(self.config.data, split, data))

    def measure(self, examples: Sequence[str], spread: Spread = alone) -> Measured:
        losses = self.token_losses(plain_text.encode(examples, self.vocabulary), spread)
        return Measured({"loss": float(losses.mean())})

    def evaluate(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """Loss and perplexity over every token once, line ends included."""
        lines = plain_text.read_examples(self.config.data, split, data)
        self.check_dev(split, data, plain_text.fingerprint(lines))
        self._warn_of_unknown(lines, data or split)
        total, tokens = self._by_line(lines).sum(axis=0).tolist()
        figures = loss_and_perplexity(-total, int(tokens))
        return {
            "data": data or split,
            "data_hash": plain_text.fingerprint(lines),
            "lines": len(lines),
            "tokens": int(tokens),
            "steps": list(self.origin.steps) if self.origin else [],
            **(figures | {"perplexity": math.inf} if total == math.inf else figures),
        }

    def _by_line(self, lines: Sequence[str]) -> Float[np.ndarray, "lines 2"]:
        key = plain_text.fingerprint(lines), self.config.data.to_dict()
        if self._last_scored is None or self._last_scored[0] != key:
            text = plain_text.encode(lines, self.vocabulary)
            totals = np.add.reduceat(self.token_losses(text), text.bounds[:-1])
            self._last_scored = key, np.stack([totals, np.diff(text.bounds)], axis=1)
        return self._last_scored[1].copy()

    def _warn_of_unknown(self, lines: Sequence[str], where: str) -> None:
        if isinstance(self.vocabulary, Symbols) and (unknown := self.vocabulary.unknown(lines)):
            log.warning(
                f"The vocabulary lacks {len(unknown):,} of the {self.vocabulary.unit} in {where}, "
                f"such as {unknown[0]!r}. Each is read as <unk>."
            )
