"""A classifier in use: text in, labels and their probabilities out."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flax import linen as nn
from jaxtyping import Float
from ml_collections import ConfigDict

from transformer.analysis import scores, significance
from transformer.console import log, progress
from transformer.data import labelled
from transformer.data.labelled import FRAME, Example, LabelledRows
from transformer.data.rows import Packed
from transformer.data.text import in_chunks
from transformer.data.tokens import Sentences
from transformer.decoding import shapes
from transformer.errors import UserError
from transformer.models.encoder_only import TextClassifier
from transformer.tasks.answers import Answers, longest_text
from transformer.tasks.architecture import model_config
from transformer.tasks.scoring import in_batches
from transformer.tasks.task import Measured, Predictor, Spread, alone

CHUNK = 10_000  # Lines that are packed together, and so held in memory.


class Labelled(NamedTuple):
    label: str
    probabilities: dict[str, float]


def build_model(config: ConfigDict, vocab_size: int, *, training: bool = False) -> nn.Module:
    labels = len(labelled.labels_of(config.data))
    return TextClassifier(model_config(config, vocab_size, training=training), labels)


class Classifier(Predictor):
    @functools.cached_property
    def model(self) -> nn.Module:
        return build_model(self.config, self.vocabulary.size)

    @functools.cached_property
    def labels(self) -> list[str]:
        return labelled.labels_of(self.config.data)

    def classify(self, lines: Iterable[str], *, truncate: bool = False) -> list[str]:
        """The likeliest label of each line, and "" for a blank one."""
        return [one.label for one in self.stream(lines, truncate=truncate)]

    def stream(
        self, lines: Iterable[str], *, truncate: bool = False, chunk: int = CHUNK
    ) -> Iterator[Labelled]:
        """Each line's result in turn. One that is too long is refused, unless it may be cut."""
        most = longest_text(self.config)
        for first, texts in in_chunks(lines, chunk):
            encoded, lengths = labelled.encode(texts, self.vocabulary, most)
            if not truncate and lengths[i := int(np.argmax(lengths > most))] > most:
                raise UserError(
                    f"Line {first + i:,} has {lengths[i] - FRAME:,} tokens, and the model "
                    f"has room for {most - FRAME:,}. Split it, or label its start with --truncate."
                )
            for text, row in zip(texts, np.exp(self._log_probs(encoded)), strict=True):
                probabilities = dict(zip(self.labels, row.tolist(), strict=True))
                yield (
                    Labelled(self.labels[row.argmax()], probabilities) if text else Labelled("", {})
                )

    def measure(self, examples: Sequence[Example], spread: Spread = alone) -> Measured:
        results = np.array(spread(self._results, examples))
        samples = (
            f"text   {text}\nmodel  {self.labels[int(chosen)]}\nlabel  {label}\n"
            for (text, label), (chosen, _, _) in zip(examples[:3], results, strict=False)
        )
        _, accuracy, loss = results.mean(0).tolist()
        return Measured({"loss": loss, "accuracy": accuracy}, "\n".join(samples))

    def evaluate(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """Accuracy and loss; and "confusion", which counts each true label's predicted ones."""
        examples = self._read(split, data)
        heading = self.heading(split, data, labelled.fingerprint(examples))
        results = self._remembered(examples)
        confusion = {label: dict[str, int]() for label in self.labels}
        for (_, label), chosen in zip(examples, results[:, 0].astype(int), strict=True):
            predicted = self.labels[chosen]
            confusion[label][predicted] = confusion[label].get(predicted, 0) + 1
        correct = scores.Ratio(_correct(results))
        return {
            **heading,
            "examples": len(examples),
            "accuracy": correct.score,
            "accuracy_interval": significance.interval(correct),
            "loss": float(results[:, 2].mean()),
            "confusion": confusion,
        }

    def itemized(
        self, split: str = "dev", data: str | None = None
    ) -> Float[np.ndarray, "examples 2"]:
        """For each example, whether it is labelled rightly, and 1."""
        return _correct(self._remembered(self._read(split, data)))

    def _read(self, split: str, data: str | None) -> tuple[Example, ...]:
        settings = self.config.data
        return tuple(
            labelled.read_spec(settings, data) if data else labelled.read_split(settings, split)
        )

    @functools.cached_property
    def _remembered(self) -> Any:
        """A comparison asks for both the report and the items."""
        return functools.lru_cache(maxsize=1)(lambda examples: np.array(self._results(examples)))

    def _results(self, examples: Sequence[Example]) -> list[tuple[int, bool, float]]:
        """Each example's predicted label, whether that is right, and its loss."""
        most, numbers = longest_text(self.config), {x: i for i, x in enumerate(self.labels)}
        encoded, lengths = labelled.encode([text for text, _ in examples], self.vocabulary, most)
        if cut := int(np.sum(lengths > most)):
            log.warning(f"{cut:,} texts are scored by their first {most - FRAME:,} tokens alone.")
        wanted = (numbers[label] for _, label in examples)
        return [
            (int(row.argmax()), row.argmax() == i, -float(row[i]))
            for row, i in zip(self._log_probs(encoded), wanted, strict=True)
        ]

    def _log_probs(self, texts: Sentences) -> Float[np.ndarray, "texts labels"]:
        """In packed rows, each no longer than its texts need."""
        lengths, objective = np.diff(texts.bounds), Answers(self.scoring_model)
        found = np.zeros((len(lengths), len(self.labels)))

        def of_texts(batch: tuple[Packed, Packed], _: object) -> tuple[np.ndarray, np.ndarray]:
            text, numbers = batch
            log_probs = np.asarray(objective.log_probs(self.params, text, numbers.positions))
            return numbers.tokens[numbers.segments > 0], log_probs[numbers.segments > 0]

        with progress("Classifying", len(lengths)) as advance:
            for length, indices in shapes.for_packing(lengths).items():
                # In place of its label, each text carries its number.
                rows = LabelledRows.of(_chosen(texts, indices), indices, length)
                batches = in_batches(of_texts, objective.model, rows, range(len(rows)), length)
                for numbers, log_probs in batches:
                    found[numbers] = log_probs
                    advance(len(numbers))
        return found


def _chosen(texts: Sentences, indices: Sequence[int]) -> Sentences:
    return Sentences.of(
        [texts.tokens[texts.bounds[i] : texts.bounds[i + 1]].tolist() for i in indices]
    )


def _correct(results: Float[np.ndarray, "examples 3"]) -> Float[np.ndarray, "examples 2"]:
    return np.stack([results[:, 1], np.ones(len(results))], axis=1)
