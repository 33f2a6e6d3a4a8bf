"""What the evaluators of text share: reading a set, and saying what was found in it."""

from collections.abc import Iterator, Mapping
from typing import Any

from transformer.data.records.kinds import Records
from transformer.data.text.preparation import Preparation
from transformer.tasks.evaluator import Evaluator
from transformer.tasks.reading import read_scored


class TextEvaluator(Evaluator):
    """Its predictor is a `TextPredictor`."""

    records: Records

    def __init__(self, predictor: Any, split: str = "dev", spec: str | None = None) -> None:
        super().__init__(predictor.on(split, spec), split, spec)

    def read(self) -> tuple[Any, dict[str, Any]]:
        return read_scored(self.records, self.predictor, self.split, self.spec)

    def describe(self, report: Mapping[str, Any]) -> Iterator[str]:
        if (overlap := report["train_overlap"]) is None:
            yield f"{'overlap':<11}with the training set is not known"
        else:
            sources = report.get("train_source_overlap")
            also = f", and {sources:.1%} of its sources" if sources else ""
            yield f"{'overlap':<11}{overlap:.1%} of this data stands in the training set{also}"
        yield f"{'unknown':<11}{report['unknown_share']:.1%} of the tokens"
        if traits := Preparation(**report["preparation"]).traits():
            yield f"The text was {' and '.join(traits)}, as the training text is."
