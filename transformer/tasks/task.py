"""All that the loop, the run folder, sweeps and reports know of a task. Imports no JAX."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config.defaults import NETWORK, SHARED_FIELDS
from transformer.config.field import Field
from transformer.errors import UserError, nearest, require
from transformer.metrics import Metric
from transformer.plugins import lazily, resolve_part

Assets = Any  # What a model needs beside its weights: a vocabulary, or None. See `Data.assets`.

GENERATED = "The corpus is generated, so this is no measure of quality on real text."

_predictor = lazily("transformer.tasks.predictor:Predictor")
_load_vocabulary = lazily("transformer.data.tokenizers.vocabulary:load_vocabulary")
_corpus_of = lazily("transformer.data.corpora.named:corpus_of")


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
    # The `Records` that it reads from files, or their "module:attribute". Then splits, `--data` and
    # the vocabulary work as for our own tasks. Without them, its data is its own affair.
    records: Any = None
    load_assets: Callable[[Path], Assets] | None = None  # By default, the records' vocabulary.

    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    ignores: tuple[str, ...] = ()  # The shared fields that it never reads.
    stacks: tuple[str, ...] = ()  # "encoder" and "decoder": those of ours that its model has.
    architectures: tuple[str, ...] = ("transformer",)  # The values of `model.architecture`.
    # Raises a UserError for fields that do not go together. It reads no file.
    check: Callable[[ConfigDict], None] = _nothing
    # Fills in unset fields, in place. It is also given the config of `train.init_from`, or None.
    resolve: Callable[[ConfigDict, ConfigDict | None], None] = _nothing
    # Edits a parent's weights in place. Its arguments: those, fresh ones, and the config of each.
    adapt_weights: Callable[[Any, Any, ConfigDict, ConfigDict], None] = _nothing

    # Returns what must be equal, beside the data, for the scores of two runs to be ranked together.
    comparability: Callable[[ConfigDict], Mapping[str, Any]] = lambda config: {}
    # Returns what a reader of these configs' scores must know.
    caveats: Callable[[Sequence[ConfigDict]], list[str]] = lambda configs: []
    # Returns the command to suggest when training ends, with {} for the run.
    next_command: Callable[[ConfigDict], str] = lambda config: "transformer evaluate {}"

    def __post_init__(self) -> None:
        kinds = set(map(type, self.metrics.values()))
        require(kinds == {Metric}, "A task needs a Metric for each score, and at least one.")
        for name in set(self.ignores) - SHARED_FIELDS.keys():
            raise UserError(f"A task cannot ignore {name!r}. {nearest(name, SHARED_FIELDS)}")

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))

    def assets_in(self, folder: Path) -> Assets:
        """Reads the assets back from a run folder."""
        if self.load_assets:
            return self.load_assets(folder)
        has_text = self.records and resolve_part(self.records).text_fields
        return _load_vocabulary(folder) if has_text else None

    def unread(self, config: ConfigDict) -> dict[str, str]:
        """Returns the shared fields that it does not read, each with the setting that says so."""
        lacking = {"encoder", "decoder"}.difference(self.stacks) if self.stacks else ()
        ignored = *self.ignores, *(f"model.{stack}_layers" for stack in lacking)
        if "seed" in self.ignores:  # Then the model is fitted at once.
            ignored += tuple(x for x in NETWORK if not x.startswith(("data.", "model.")))
        unread = _unread_in_files(config.data) if self.records else {}
        return unread | dict.fromkeys(ignored, f"task={config.task}")

    def all_caveats(self, configs: Sequence[ConfigDict]) -> list[str]:
        is_generated = self.records and any(_corpus_of(x.data).generated for x in configs)
        return [GENERATED, *self.caveats(configs)] if is_generated else self.caveats(configs)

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


def _unread_in_files(data: ConfigDict) -> dict[str, str]:
    """Returns the fields of `data` that these files, or this named corpus, leave unread."""
    corpus, unread = _corpus_of(data), {}
    if data.train:
        unread["data.corpus"] = "data.train set"
    if data.train and data.dev:
        unread["data.dev_size"] = "data.dev set"
    if corpus.held_out == () or corpus.dev_size:
        unread["data.dev_size"] = f"the corpus {data.corpus}"
    if not (data.train or data.dev or data.test):
        names = "data.columns", "data.format", "data.encoding"
        unread |= dict.fromkeys(names, "no files in data.train")
    return unread
