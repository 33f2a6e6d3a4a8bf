"""What models of text share in use: a vocabulary, prepared input, and the loss on running text."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from flax import linen as nn
from jaxtyping import Float

from transformer.console import log
from transformer.data import checks, plain_text
from transformer.data.text.packing import Sentences
from transformer.data.text.preparation import Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.decoding.stepper import for_decoding
from transformer.metrics import perplexity
from transformer.metrics.scores import Ratio
from transformer.tasks.evaluator import Evaluator, HostMap, Scores, on_one_host
from transformer.tasks.predictor import Predictor


@dataclasses.dataclass
class TextPredictor(Predictor):
    is_verbatim: bool = dataclasses.field(default=False, repr=False, kw_only=True)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.assets

    @functools.cached_property
    def scoring_model(self) -> nn.Module:
        """The model that gives losses: in float32 on any device, unless `model.dtype` is set.

        Even from exact logits, bfloat16 moves GPT-2's perplexity by up to a few percent.
        """
        if self.config.model.dtype != "auto":
            return self.model
        return self.model.clone(config=self.model.config.replace(dtype="float32"))

    @functools.cached_property
    def decoding_params(self) -> Any:
        return for_decoding(self.params, self.model.config.dtype)

    @property
    def preparation(self) -> Preparation:
        """What is done to new text before the model reads it, as the config allows."""
        if self.is_verbatim:
            return Preparation()
        found, split = self.corpus.preparation, self.config.decode.split_sentences
        rules = found if self.config.data.prepare else Preparation()
        split = found.single_sentences if split is None else split
        return dataclasses.replace(rules, single_sentences=split)

    def prepared(self, lines: Sequence[str]) -> list[str]:
        """Returns the lines as the model is to read them."""
        rules = self.preparation.source
        return [apply_rules(rules, line) for line in lines]

    def on(self, split: str, spec: str | None = None) -> Self:
        """Returns this model as it scores a set: a corpus's own splits need no preparing."""
        model = copy.copy(self)
        model.is_verbatim = not spec and checks.is_verbatim(self.config.data, split)
        return model

    def warn_of_unknown(self, lines: Sequence[str], where: str) -> None:
        """Says what a model cannot read of its input. Scored sets are held to a limit instead."""
        if getattr(self.vocabulary, "unknown_id", None) is None:
            return
        if lost := self.vocabulary.unknown(self.prepared(lines)):
            named = ", ".join(repr(piece[:20]) for piece in list(dict.fromkeys(lost))[:10])
            log.warning(
                f"The vocabulary lacks {len(lost):,} of the tokens in {where}, such as {named}. "
                "Each is read as the unknown token."
            )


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
