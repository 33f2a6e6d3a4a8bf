"""Scoring a classifier on examples: the figures that training logs, and the full report."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from transformer.console import log
from transformer.data import checks
from transformer.data.records.columns import Example
from transformer.display.tables import as_text
from transformer.metrics import scores
from transformer.tasks.classification.data import loss_to_length
from transformer.tasks.classification.predictor import Classifier
from transformer.tasks.cross_entropy import longest_text
from transformer.tasks.evaluator import Evaluator, HostMap, Scores

WIDEST_MATRIX = 12  # With more labels, only the commonest errors are printed.


class ClassificationEvaluator(Evaluator):
    predictor: Classifier

    def check(self, examples: Sequence[Example]) -> dict[str, Any]:
        """Returns the share of examples that are longer than the context. Too many are refused."""
        config, where = self.predictor.config, f"the texts of {self.spec or self.split}"
        lengths = self.predictor.encode([example[:-1] for example in examples]).lengths
        remedy = "Shorten them, or use a model with a longer context"
        cut = loss_to_length(lengths, longest_text(config), remedy)
        if checks.is_checked(config.data, self.split, self.spec):
            checks.refuse_losses(config.data, where, [cut])
        if cut.share:
            log.info(f"Of {where}, {cut.what}.")
        return {"cut_share": cut.share}

    def measure(self, examples: Sequence[Example], host_map: HostMap) -> Scores:
        """Returns the scores, with "confusion", which counts each true label's predicted ones."""
        labels, ones = self.predictor.labels, np.ones(len(examples))
        *numbers, losses = np.transpose(host_map(self._results, examples))
        wanted, chosen = np.array(numbers, int)
        confusion = {label: dict[str, int]() for label in labels}
        counts = collections.Counter(zip(wanted.tolist(), chosen.tolist(), strict=True))
        for (true, predicted), count in sorted(counts.items()):
            confusion[labels[true]][labels[predicted]] = count
        loss, correct = (scores.Ratio(np.stack([x, ones], 1)) for x in (losses, wanted == chosen))
        figures = {
            "examples": len(examples),
            "macro_f1": scores.macro_f1(wanted, chosen),
            "majority_share": float(np.bincount(wanted).max() / len(wanted)),
            "confusion": confusion,
        }
        samples = (
            "".join(f"text   {text}\n" for text in texts)
            + f"model  {labels[number]}\nlabel  {label}\n"
            for (*texts, label), number in zip(examples[:3], chosen, strict=False)
        )
        return Scores({"loss": loss, "accuracy": correct}, figures, "\n".join(samples))

    def describe(self, report: Mapping[str, Any]) -> Iterator[str]:
        yield f"{'majority':<11}{report['majority_share']:.2%}  (always giving the commonest label)"
        if cut := report["cut_share"]:
            yield f"{'cut short':<11}{cut:.1%} of the texts"
        yield from super().describe(report)
        yield "\n" + _confusion(report["confusion"])

    def _results(self, examples: Sequence[Example]) -> list[tuple[int, int, float]]:
        """Returns the number of each example's label, that of the predicted one, and the loss."""
        model = self.predictor
        numbers = {label: i for i, label in enumerate(model.labels)}
        log_probs = model.log_probs(model.encode([example[:-1] for example in examples]))
        wanted = [numbers[example[-1]] for example in examples]
        losses = -log_probs[np.arange(len(wanted)), wanted]
        return list(zip(wanted, log_probs.argmax(1).tolist(), losses.tolist(), strict=True))


def _confusion(counts: dict[str, dict[str, int]]) -> str:
    """Returns the matrix or, where labels are many, its largest cells off the diagonal."""
    if len(counts) <= WIDEST_MATRIX:
        cells = {true: {x: row.get(x, 0) for x in counts} for true, row in counts.items()}
        return as_text([{"true \\ predicted ": true} | row for true, row in cells.items()])
    errors = [(n, a, b) for a, row in counts.items() for b, n in row.items() if a != b]
    worst = sorted(errors, reverse=True)[:WIDEST_MATRIX]
    rows = [{"true": a, "predicted": b, "texts": n} for n, a, b in worst]
    return as_text(rows, ["These are the commonest errors. --json has all."]) if rows else ""
