"""All that the loop, the run folder, sweeps and reports know of a task. Imports no JAX."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config.field import Field
from transformer.errors import UserError
from transformer.metrics import Metric
from transformer.plugins import lazily

Assets = Any  # What a model needs beside its weights: a vocabulary, or None. See `Data.assets`.


_predictor = lazily("transformer.tasks.predictor:Predictor")


def _nothing(*_: Any) -> None:
    """Stands in for a hook that the task has no use for."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """The first four parts are needed. docs/extending.md builds one."""

    metrics: Mapping[str, Metric]  # The first is the criterion, which chooses the best checkpoint.
    prepare: Callable[[ConfigDict, Assets], Any]  # Returns `Data`. New runs are given no assets.
    objective: Callable[[ConfigDict, Assets], Any]  # Returns an `Objective`, or a `Fitted`.
    evaluator: Callable[..., Any]  # A subclass of `Evaluator`.
    predictor: Callable[..., Any] = _predictor
    load_assets: Callable[[Path], Assets] = _nothing  # Reads them back from a run folder.

    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    stacks: tuple[str, ...] = ()  # "encoder" and "decoder": those of ours that its model has.
    architectures: tuple[str, ...] = ("transformer",)  # The values of `model.architecture`.
    # Raises a UserError for fields that do not go together. It reads no file.
    check: Callable[[ConfigDict], None] = _nothing
    # Fills in unset fields, in place. It is also given the config of `train.init_from`, or None.
    resolve: Callable[[ConfigDict, ConfigDict | None], None] = _nothing
    # Returns the shared fields that it does not read, each with the setting that says so.
    unread: Callable[[ConfigDict], Mapping[str, str]] = lambda config: {}
    # Edits a parent's weights in place. Its arguments: those, fresh ones, and the config of each.
    adapt_weights: Callable[[Any, Any, ConfigDict, ConfigDict], None] = _nothing

    # Returns what must be equal, beside the data, for the scores of two runs to be ranked together.
    comparability: Callable[[ConfigDict], Mapping[str, Any]] = lambda config: {}
    # Returns what a reader of these configs' scores must know.
    caveats: Callable[[Sequence[ConfigDict]], list[str]] = lambda configs: []
    # Returns the command to suggest when training ends, with {} for the run.
    next_command: Callable[[ConfigDict], str] = lambda config: "transformer evaluate {}"

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))

    def signed_score(self, scores: Mapping[str, float]) -> float:
        """Returns the criterion among these scores, negated where lower is better."""
        return self.metrics[self.criterion].signed(scores[self.criterion])

    def checked_data(self, config: ConfigDict, assets: Assets) -> Any:
        """Prepares the data. A dev set that cannot be scored is refused now, not after training."""
        data = self.prepare(config, assets)
        weightless = self.predictor(config, data.assets, None, corpus=data.corpus)
        try:
            self.evaluator(weightless).check(data.dev)
        except UserError as error:
            raise UserError(f"The dev set cannot be scored. {error}") from None
        return data
