"""A trained model in use, as `transformer.load` returns it."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.config import with_changes
from transformer.data.text.preparation import CorpusProfile, Preparation
from transformer.errors import UserError
from transformer.plugins import TASKS


class Origin(NamedTuple):
    """Where restored weights came from. If there are several steps, they were averaged."""

    folder: Path
    steps: tuple[int, ...]
    hashes: Mapping[str, str] = {}  # Of the train and dev text that training saw.
    parent: Mapping[str, Any] | None = None  # The run and the steps that training started from.
    overridden: tuple[str, ...] = ()  # The fields that were set for this use.
    is_headless: bool = False  # Whether it is an imported encoder that came with no trained head.


@dataclasses.dataclass
class Predictor:
    """A model with its weights and assets. Each task's subclass adds what it can do."""

    config: ConfigDict = dataclasses.field(repr=False)
    assets: Any = dataclasses.field(repr=False)
    params: Any = dataclasses.field(repr=False)
    origin: Origin | None = None
    corpus: CorpusProfile = dataclasses.field(default=CorpusProfile(), repr=False, kw_only=True)

    @functools.cached_property
    def model(self) -> nn.Module:
        """The objective's model, without kernels and recomputation, which pay only in training."""
        config = with_changes(self.config, {"model.kernels": "plain", "model.remat": False})
        return TASKS[config.task].objective(config, self.assets).model

    @property
    def preparation(self) -> Preparation:
        """What is done to new text before the model reads it."""
        return Preparation()

    def on(self, split: str, spec: str | None = None) -> Self:
        """Returns this model as it scores a split, or the files of a SPEC."""
        return self

    def predict(self, inputs: Iterable[Any]) -> list[Any]:
        """Returns the model's answer to each input, as JSON can write it."""
        raise UserError(f"The task {self.config.task} makes no predictions. It can be evaluated.")

    def evaluate(
        self, split: str = "dev", data: str | None = None, **options: Any
    ) -> dict[str, Any]:
        """Returns the full report on a split, or on the files that `data` names."""
        return self.evaluator(split, data, **options).report()

    def evaluator(self, split: str = "dev", data: str | None = None, **options: Any) -> Any:
        return TASKS[self.config.task].evaluator(self, split, data, **options)

    def ensemble(self, others: Sequence["Predictor"]) -> Self:
        """Returns the ensemble of this model and the others, or says why there is none."""
        raise UserError("only translation runs can.")
