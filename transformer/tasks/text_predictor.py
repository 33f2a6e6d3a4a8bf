"""A model that is scored by its loss on plain text: a language model, or a masked one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.console import log
from transformer.data import plain_text
from transformer.data.symbols import Symbols
from transformer.data.tokens import Sentences
from transformer.tasks.likelihood import loss_and_perplexity
from transformer.tasks.task import Measured, Predictor, Spread, alone


class TextPredictor(Predictor):
    # A comparison asks for the report and then for the lines of the same text.
    _last_scored: tuple[object, np.ndarray] | None = None

    def by_token(self, text: Sentences, spread: Spread) -> Float[np.ndarray, "tokens 2"]:
        """Each token's loss in nats, and 1; or two zeros for a token that is not scored."""
        raise NotImplementedError

    def measure(self, examples: Sequence[str], spread: Spread = alone) -> Measured:
        total, tokens = self._by_line(examples, spread).sum(0).tolist()
        return Measured({"loss": total / tokens})

    def evaluate(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """The loss and the perplexity."""
        lines = plain_text.read_examples(self.config.data, split, data)
        heading = self.heading(split, data, plain_text.fingerprint(lines))
        self._warn_of_unknown(lines, data or split)
        total, tokens = self._by_line(lines).sum(0).tolist()
        counts = {"lines": len(lines), "tokens": int(tokens)}
        return heading | counts | loss_and_perplexity(total, tokens)

    def itemized(self, split: str = "dev", data: str | None = None) -> Float[np.ndarray, "lines 2"]:
        """Each line's negative log-probability and number of scored tokens."""
        return self._by_line(plain_text.read_examples(self.config.data, split, data))

    def _by_line(
        self, lines: Sequence[str], spread: Spread = alone
    ) -> Float[np.ndarray, "lines 2"]:
        key = plain_text.fingerprint(lines), self.config.data.to_dict()
        if self._last_scored is None or self._last_scored[0] != key:
            text = plain_text.encode(lines, self.vocabulary)
            self._last_scored = key, np.add.reduceat(self.by_token(text, spread), text.bounds[:-1])
        return self._last_scored[1].copy()

    def _warn_of_unknown(self, lines: Sequence[str], where: str) -> None:
        if isinstance(self.vocabulary, Symbols) and (unknown := self.vocabulary.unknown(lines)):
            log.warning(
                f"The vocabulary lacks {len(unknown):,} of the {self.vocabulary.unit} in {where}, "
                f"such as {unknown[0]!r}. Each is read as <unk>."
            )
