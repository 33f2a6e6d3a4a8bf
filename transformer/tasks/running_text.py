"""A model that is scored by its loss on running text: a language model, or a masked one."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from transformer.data import plain_text
from transformer.data.text.packing import Sentences
from transformer.metrics import perplexity
from transformer.metrics.scores import Ratio
from transformer.tasks.evaluator import Evaluator, HostMap, Scores, on_one_host
from transformer.tasks.text_predictor import TextPredictor


class RunningTextPredictor(TextPredictor):
    def by_token(self, text: Sentences, host_map: HostMap) -> Float[np.ndarray, "tokens 2"]:
        """Returns each token's loss in nats, and 1; or two zeros for one that is not scored."""
        raise NotImplementedError

    def by_line(
        self, lines: Sequence[str], host_map: HostMap = on_one_host
    ) -> Float[np.ndarray, "lines 2"]:
        """Returns each line's negative log-probability and number of scored tokens."""
        text = plain_text.encode(lines, self.vocabulary)
        return np.add.reduceat(self.by_token(text, host_map), text.bounds[:-1])


class RunningTextEvaluator(Evaluator):
    def measure(self, examples: Sequence[str], host_map: HostMap) -> Scores:
        return Scores({"loss": Ratio(self.predictor.by_line(examples, host_map))})

    def score(self, examples: Sequence[str]) -> Scores:
        loss = self.measure(examples, on_one_host).per_example["loss"]
        sizes = {"lines": len(examples), "tokens": int(loss.statistics[:, 1].sum())}
        return Scores({"loss": loss}, sizes | {"perplexity": perplexity(loss.score)})
