"""Scoring a model on a set of examples: in training, `evaluate` and `compare`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from transformer.data.text.preparation import Preparation
from transformer.errors import require
from transformer.metrics import significance
from transformer.plugins import TASKS, resolve_part
from transformer.tasks.reading import read_scored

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
