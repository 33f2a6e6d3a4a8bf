"""A model that is scored by its loss on plain text: a language model, or a masked one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.data import plain_text
from transformer.data.text.tokens import Sentences
from transformer.metrics.scores import Ratio
from transformer.tasks.likelihood import loss_and_perplexity
from transformer.tasks.reading import read_scored
from transformer.tasks.task import HostMap, Measured, Predictor, Scores, alone


class TextPredictor(Predictor):
    def by_token(self, text: Sentences, host_map: HostMap) -> Float[np.ndarray, "tokens 2"]:
        """Each token's loss in nats, and 1; or two zeros for a token that is not scored."""
        raise NotImplementedError

    def measure(self, examples: Sequence[str], host_map: HostMap = alone) -> Measured:
        total, tokens = self._by_line(examples, host_map).sum(0).tolist()
        return Measured({"loss": total / tokens})

    def read(self, split: str, data: str | None) -> tuple[list[str], dict[str, Any]]:
        lines, header = read_scored(plain_text.RECORDS, self, split, data)
        return lines, self.header(split, data) | header

    def scored(self, split: str = "dev", data: str | None = None) -> Scores:
        lines, heading = self.read(split, data)
        by_line = self._by_line(lines)
        total, tokens = by_line.sum(0).tolist()
        report = heading | {"lines": len(lines), "tokens": int(tokens)}
        return Scores(report | loss_and_perplexity(total, tokens), {"loss": Ratio(by_line)})

    def _by_line(
        self, lines: Sequence[str], host_map: HostMap = alone
    ) -> Float[np.ndarray, "lines 2"]:
        """Returns each line's negative log-probability and number of scored tokens."""
        text = plain_text.encode(lines, self.vocabulary)
        return np.add.reduceat(self.by_token(text, host_map), text.bounds[:-1])
