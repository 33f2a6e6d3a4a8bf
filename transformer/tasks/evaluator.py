"""Reading a set of examples and scoring a model on it: in training, `evaluate` and `compare`."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks, splits
from transformer.data.corpora.named import corpus_of
from transformer.data.hashing import Seen
from transformer.data.prepared import check_scored
from transformer.data.records.files import READER_VERSION, TABLES, Reading
from transformer.data.records.kinds import RecordFiles, Records
from transformer.data.text.preparation import Preparation
from transformer.errors import UserError, require
from transformer.metrics import significance
from transformer.plugins import TASKS, resolve_part
from transformer.tasks.predictor import Predictor

# host_map(f, examples) is f(examples), a list with a result for each, worked out by all the hosts.
HostMap = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]


def on_one_host(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    return f(examples)


class Scores(NamedTuple):
    # By metric, a `Ratio` or a `Scored` of `metrics.scores`. The criterion must be among them.
    per_example: Mapping[str, Any]
    figures: Mapping[str, Any] = {}  # Whatever else a report holds, as JSON can write it.
    samples: str = ""  # A few outputs, to read beside the figures.

    @property
    def report(self) -> dict[str, Any]:
        return {name: one.score for name, one in self.per_example.items()} | dict(self.figures)


class Evaluator:
    """A predictor with a split, or with the files that `spec` names. A subclass gives `measure`."""

    def __init__(self, predictor: Any, split: str = "dev", spec: str | None = None) -> None:
        self.predictor, self.split, self.spec = predictor.on(split, spec), split, spec
        self.task = TASKS[predictor.config.task]

    def measure(self, examples: Any, host_map: HostMap) -> Scores:
        """Returns the scores that training logs on dev."""
        raise NotImplementedError

    def score(self, examples: Any) -> Scores:
        """Returns the scores of a report, which may be more than training has time for."""
        return self.measure(examples, on_one_host)

    def read(self) -> tuple[Any, dict[str, Any]]:
        """Returns the examples, and their "data_hash" with whatever else is known of them."""
        if records := resolve_part(self.task.records):
            return read_scored(records, self.predictor, self.split, self.spec)
        config, origin = self.predictor.config, self.predictor.origin
        require(
            self.split == "dev" and not self.spec,
            f"The task {config.task} is scored on its dev set only. Leave out --split and --data.",
        )
        data = self.task.prepare(config, self.predictor.assets)
        require(
            not origin or origin.hashes == data.hashes,
            "The data is no longer that which this run was trained on. Restore it.",
        )
        return data.dev, {"data_hash": data.hashes["dev"], "train_overlap": data.dev_overlap}

    def check(self, examples: Any) -> dict[str, Any]:
        """Refuses examples that the model cannot take, and returns what a report says of that."""
        return {}

    def describe(self, report: Mapping[str, Any]) -> Iterator[str]:
        """Yields the lines that `transformer evaluate` prints below the metrics."""
        if (overlap := report.get("train_overlap")) is None:
            yield f"{'overlap':<11}with the training set is not known"
        else:
            sources = report.get("train_source_overlap")
            also = f", and {sources:.1%} of its sources" if sources else ""
            yield f"{'overlap':<11}{overlap:.1%} of this data stands in the training set{also}"
        if "unknown_share" in report:
            yield f"{'unknown':<11}{report['unknown_share']:.1%} of the tokens"
        if traits := Preparation(**report.get("preparation", {})).traits():
            yield f"The text was {' and '.join(traits)}, as the training text is."

    def checked(self, scores: Scores) -> Scores:
        """Refuses scores that lack the criterion, or that the task has no `Metric` for."""
        names, task = list(scores.per_example), self.task
        require(
            task.criterion in names and task.metrics.keys() >= set(names),
            f"{type(self).__name__} gives scores for {names}. They must be among the task's "
            f"metrics, {list(task.metrics)}, and include the first.",
        )
        return scores

    def read_checked(self) -> tuple[Any, dict[str, Any]]:
        """Returns the examples and the header of a report on them. It needs no weights."""
        origin = self.predictor.origin
        examples, about = self.read()
        return examples, {
            "data": self.spec or self.split,
            "steps": list(origin.steps) if origin else [],
            "parent": origin and origin.parent,
            **about,
            **self.check(examples),
        }

    def scored(self) -> Scores:
        """Returns the scores with their header. It writes no file."""
        examples, header = self.read_checked()
        scores = self.checked(self.score(examples))
        return scores._replace(figures=header | dict(scores.figures))

    def report(self) -> dict[str, Any]:
        """Returns what `transformer evaluate --json` prints."""
        scores = self.scored()
        return scores.report | {
            f"{name}_interval": significance.interval(one)
            for name, one in scores.per_example.items()
            if self.task.metrics[name].has_interval
        }


def read_scored(
    records: Records, predictor: Predictor, split: str, spec: str | None
) -> tuple[list[Any], dict[str, Any]]:
    """Returns the examples of a split or a SPEC, and the data's part of a report's header."""
    data, preparation = predictor.config.data, predictor.on(split, spec).preparation
    given = locate(records, predictor, spec) if spec else splits.read_split(records, data, split)
    name, seen = checks.name_of(data, split, spec), _seen(records, predictor, spec)
    found = records.scored_set(list(given), name, preparation, seen)
    if not spec:
        _require_same_split(records, predictor, split, found.hash)
    header = {"data_hash": found.hash, "preparation": preparation.to_dict()}
    header |= check_scored(records, data, split, spec, found, predictor.assets)
    return found.examples, header


def locate(records: Records, predictor: Predictor, spec: str) -> RecordFiles:
    """Returns the files of a SPEC that is not the run's own."""
    settings = settings_for(predictor, spec)
    return records.locate(settings, spec, insists=was_overridden(predictor, "columns"))


def settings_for(predictor: Predictor, spec: str) -> ConfigDict:
    """Returns `config.data` for other files, which do not take the corpus's encoding or format."""
    settings = copy.deepcopy(predictor.config.data)
    settings.reader_version = READER_VERSION
    if not was_overridden(predictor, "encoding"):
        settings.encoding = Reading().encoding
    # A run that takes tags or JSON for text goes on doing so, but not in a table.
    stays_text = settings.format == "text" and not any(x in spec.lower() for x in TABLES)
    if not was_overridden(predictor, "format") and not stays_text:
        settings.format = None
    return settings


def was_overridden(predictor: Predictor, field: str) -> bool:
    """Whether a field of `data` was set for this use, and not for the training files."""
    return predictor.origin is None or f"data.{field}" in predictor.origin.overridden


def _seen(records: Records, predictor: Predictor, spec: str | None) -> Seen | None:
    """Returns the training set's hashes. A run of format version 1 needs its files for them."""
    data = predictor.config.data
    recorded = predictor.origin and predictor.origin.hashes.get("train")
    if predictor.corpus.seen is not None or not recorded or (spec and corpus_of(data).slow):
        return predictor.corpus.seen
    try:
        selection = splits.training_set(records, data).selection
    except UserError:
        return None
    return selection.seen if selection.hash == recorded else None


def _require_same_split(records: Records, predictor: Predictor, split: str, found: str) -> None:
    """Refuses a held-out split that has been drawn again, from edited files or in another size."""
    data, recorded = predictor.config.data, predictor.origin.hashes if predictor.origin else {}
    is_same = split != "dev" or recorded.get("dev", found) == found
    if split == "test" and not data.test and split in (corpus_of(data).held_out or ()):
        is_same = recorded.get("train") in (None, splits.training_set(records, data).selection.hash)
    require(
        is_same or bool(data[split]),
        f"The {split} set is no longer the one that this run was trained beside, and may hold text "
        "that it learnt. Restore the training data and data.dev_size, or give other files with "
        "--data.",
    )
    if not is_same:
        log.info(f"{data.dev} is not the dev set that training saw.")
