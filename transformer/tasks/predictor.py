"""What every task's model has in use: its weights, its text's preparation, and its reports."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks
from transformer.data.profile import CorpusProfile
from transformer.data.text.preparation import Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.decoding.precision import for_decoding

# spread(f, examples) is f(examples), a list with a result for each, worked out by all the hosts.
HostMap = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]


def alone(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    return f(examples)


class Measured(NamedTuple):
    metrics: dict[str, float]
    samples: str = ""  # A few outputs, to read beside the figures.


class Scores(NamedTuple):
    report: dict[str, Any]
    per_example: dict[str, Any]  # By metric, a `Scored` or a `Ratio` of `analysis.scores`.


class Origin(NamedTuple):
    """Where restored weights came from. Several steps were averaged."""

    folder: Path
    steps: tuple[int, ...]
    hashes: Mapping[str, str] = {}  # Of the train and dev text that training saw.
    parent: Mapping[str, Any] | None = None  # The run and the steps that training started from.
    overridden: tuple[str, ...] = ()  # The fields that were set for this use.
    is_headless: bool = False  # An imported encoder that came with no trained head.


@dataclasses.dataclass
class Predictor:
    """A model with its weights and vocabulary. Each task's subclass adds what it can do."""

    config: ConfigDict = dataclasses.field(repr=False)
    vocabulary: Vocabulary = dataclasses.field(repr=False)
    params: Any = dataclasses.field(repr=False)
    origin: Origin | None = None
    corpus: CorpusProfile = dataclasses.field(default=CorpusProfile(), repr=False, kw_only=True)
    is_verbatim: bool = dataclasses.field(default=False, repr=False, kw_only=True)

    @property
    def model(self) -> nn.Module:
        raise NotImplementedError

    @functools.cached_property
    def scoring_model(self) -> nn.Module:
        """The model that gives losses: in float32 on any device, unless `model.dtype` is set.

        Even from exact logits, bfloat16 moves GPT-2's perplexity by up to a few percent.
        """
        if self.config.model.dtype != "auto":
            return self.model
        return self.model.clone(config=dataclasses.replace(self.model.config, dtype="float32"))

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

    def on(self, split: str, data: str | None = None) -> Self:
        """Returns this model as it scores a set: a corpus's own splits need no preparing."""
        model = copy.copy(self)
        model.is_verbatim = not data and checks.is_verbatim(self.config.data, split)
        return model

    def measure(self, examples: Any, host_map: HostMap = alone) -> Measured:
        """What training logs on dev."""
        raise NotImplementedError

    def read(self, split: str, data: str | None) -> tuple[Any, dict[str, Any]]:
        """Returns the examples of a split or a SPEC, and a report's heading. Needs no weights."""
        raise NotImplementedError

    def scored(self, split: str = "dev", data: str | None = None) -> Scores:
        """Returns the report, and the statistics of each example. Writes no file."""
        raise NotImplementedError

    def check(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """Returns the heading of a report, and refuses whatever scoring would refuse."""
        return self.read(split, data)[1]

    def evaluate(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """The full report on a split, or on the files that `data` names."""
        return self.scored(split, data).report

    def header(self, split: str, data: str | None) -> dict[str, Any]:
        """Returns the run's part of a report's header."""
        steps = list(self.origin.steps) if self.origin else []
        return {"data": data or split, "steps": steps, "parent": self.origin and self.origin.parent}

    def warn_of_unknown(self, lines: Sequence[str], where: str) -> None:
        """Says what a model cannot read of its input. Scored sets are held to a limit instead."""
        if getattr(self.vocabulary, "unknown_id", None) is None:
            return
        if lost := checks.unknown_pieces(self.vocabulary, self.prepared(lines)):
            named = ", ".join(repr(piece[:20]) for piece in list(dict.fromkeys(lost))[:10])
            log.warning(
                f"The vocabulary lacks {len(lost):,} of the tokens in {where}, such as {named}. "
                "Each is read as the unknown token."
            )
