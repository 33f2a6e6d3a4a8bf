"""A classifier in use: texts in, labels and their probabilities out."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flax import linen as nn
from jaxtyping import Float
from ml_collections import ConfigDict

from transformer.console import log, progress
from transformer.data import checks
from transformer.data.records.tables import Example
from transformer.data.rows import Packed
from transformer.data.text import framing
from transformer.data.text.framing import Encoded, LabelledRows
from transformer.data.text.preparation import apply_rules
from transformer.decoding import shapes
from transformer.errors import UserError, require, stripped
from transformer.metrics import scores, significance
from transformer.models.encoder_only import TextClassifier
from transformer.tasks.answers import Answers, longest_text
from transformer.tasks.architecture import model_config
from transformer.tasks.batching import in_batches
from transformer.tasks.classification.data import RECORDS, loss_to_length
from transformer.tasks.classification.labels import labels_of
from transformer.tasks.reading import read_scored
from transformer.tasks.task import HostMap, Measured, Predictor, Scores, alone

CHUNK = 10_000  # Lines that are packed together, and so held in memory.

Input = str | Sequence[str]  # A text, or a pair of texts.


class Labelled(NamedTuple):
    label: str
    probabilities: dict[str, float]


def build_model(config: ConfigDict, vocab_size: int, *, training: bool = False) -> nn.Module:
    labels = len(labels_of(config.data))
    return TextClassifier(model_config(config, vocab_size, training=training), labels)


class Classifier(Predictor):
    @functools.cached_property
    def model(self) -> nn.Module:
        return build_model(self.config, self.vocabulary.size)

    @functools.cached_property
    def labels(self) -> list[str]:
        return labels_of(self.config.data)

    def classify(self, lines: Iterable[Input], *, truncate: bool = False) -> list[str]:
        """The likeliest label of each text or pair of texts, and "" for a blank one."""
        return [one.label for one in self.stream(lines, truncate=truncate)]

    def stream(
        self, lines: Iterable[Input], *, truncate: bool = False, chunk: int = CHUNK
    ) -> Iterator[Labelled]:
        """Each line's result in turn. One that is too long is refused, unless it may be cut."""
        require(not isinstance(lines, str), "Give a list of lines, not one string: [text].")
        most, numbered = longest_text(self.config), enumerate(lines, 1)
        while part := {n: _texts(line, n) for n, line in itertools.islice(numbered, chunk)}:
            given = {number: texts for number, texts in part.items() if any(texts)}
            encoded = self._encode(list(given.values()))
            for (number, texts), length in zip(given.items(), encoded.lengths, strict=True):
                if length > most and not truncate:
                    frame = 1 + len(texts)
                    raise UserError(
                        f"Line {number:,} has {length - frame:,} tokens, and the model has room "
                        f"for {most - frame:,}. Split it, or label its start with --truncate."
                    )
            self.warn_of_unknown([text for texts in given.values() for text in texts], "the input")
            rows = dict(zip(given, np.exp(self._log_probs(encoded)), strict=True))
            yield from (self._labelled(rows.get(number)) for number in part)

    def measure(self, examples: Sequence[Example], host_map: HostMap = alone) -> Measured:
        wanted, chosen, losses = np.transpose(host_map(self.on("dev")._results, examples))
        samples = (
            "".join(f"text   {text}\n" for text in texts)
            + f"model  {self.labels[int(number)]}\nlabel  {label}\n"
            for (*texts, label), number in zip(examples[:3], chosen, strict=False)
        )
        metrics = {
            "loss": float(losses.mean()),
            "accuracy": float(np.mean(wanted == chosen)),
            "macro_f1": scores.macro_f1(wanted.astype(int), chosen.astype(int)),
        }
        return Measured(metrics, "\n".join(samples))

    def read(self, split: str, data: str | None) -> tuple[list[Example], dict[str, Any]]:
        examples, header = read_scored(RECORDS, self, split, data)
        cut_share = self.on(split, data).check_lengths(examples, split, data)
        return examples, self.header(split, data) | header | {"cut_share": cut_share}

    def check_lengths(self, examples: Sequence[Example], split: str, data: str | None) -> float:
        """Returns the share of examples that are longer than the context. Too many are refused."""
        lengths = self._encode([example[:-1] for example in examples]).lengths
        remedy = "Shorten them, or use a model with a longer context"
        cut = loss_to_length(lengths, longest_text(self.config), remedy)
        if checks.is_checked(self.config.data, split, data):
            checks.refuse_losses(self.config.data, f"the texts of {data or split}", [cut])
        if cut.share:
            log.info(f"Of the texts of {data or split}, {cut.what}.")
        return cut.share

    def scored(self, split: str = "dev", data: str | None = None) -> Scores:
        """The report's "confusion" counts each true label's predicted ones."""
        examples, heading = self.read(split, data)
        *numbers, losses = np.transpose(self.on(split, data)._results(examples))
        (wanted, chosen), ones = np.array(numbers, int), np.ones(len(examples))
        confusion = {label: dict[str, int]() for label in self.labels}
        counts = collections.Counter(zip(wanted.tolist(), chosen.tolist(), strict=True))
        for (true, predicted), count in sorted(counts.items()):
            confusion[self.labels[true]][self.labels[predicted]] = count
        correct, loss = (scores.Ratio(np.stack([x, ones], 1)) for x in (wanted == chosen, losses))
        report = {
            **heading,
            "examples": len(examples),
            "accuracy": correct.score,
            "accuracy_interval": significance.interval(correct),
            "macro_f1": scores.macro_f1(wanted, chosen),
            "majority_share": float(np.bincount(wanted).max() / len(wanted)),
            "loss": loss.score,
            "confusion": confusion,
        }
        return Scores(report, {"accuracy": correct, "loss": loss})

    def _encode(self, inputs: Sequence[Sequence[str]]) -> Encoded:
        pairs = self.config.data.text_pairs
        counts = set(map(len, inputs))
        require(len(counts) < 2, "The input mixes pairs with single texts. Give one kind.")
        require(
            not (pairs and counts == {1}),
            "This run classifies pairs of texts. Give two a line, with a tab between, or JSON "
            'Lines with "text" and "text_pair".',
        )
        require(
            counts != {2} or (pairs is not False and self.config.model.token_types),
            "This run classifies single texts, and was given pairs. Give one text a line.",
        )
        rules = self.preparation.source
        prepared = [[apply_rules(rules, text) for text in texts] for texts in inputs]
        return framing.encode(prepared, self.vocabulary, longest_text(self.config))

    def _labelled(self, probabilities: Float[np.ndarray, " labels"] | None) -> Labelled:
        if probabilities is None:
            return Labelled("", {})
        by_label = dict(zip(self.labels, probabilities.tolist(), strict=True))
        return Labelled(self.labels[probabilities.argmax()], by_label)

    def _results(self, examples: Sequence[Example]) -> list[tuple[int, int, float]]:
        """Returns the number of each example's label, that of the predicted one, and the loss."""
        numbers = {label: i for i, label in enumerate(self.labels)}
        log_probs = self._log_probs(self._encode([example[:-1] for example in examples]))
        wanted = (numbers[example[-1]] for example in examples)
        return [
            (i, int(row.argmax()), -float(row[i])) for row, i in zip(log_probs, wanted, strict=True)
        ]

    def _log_probs(self, encoded: Encoded) -> Float[np.ndarray, "texts labels"]:
        """In packed rows, each no longer than its texts need."""
        lengths, objective = np.diff(encoded.texts.bounds), Answers(self.scoring_model)
        found = np.zeros((len(lengths), len(self.labels)))

        def of_texts(batch: tuple[Packed, Packed], _: object) -> tuple[np.ndarray, np.ndarray]:
            text, numbers = batch
            log_probs = np.asarray(objective.log_probs(self.params, text, numbers.positions))
            return numbers.tokens[numbers.segments > 0], log_probs[numbers.segments > 0]

        with progress("Classifying", len(lengths)) as advance:
            for length, indices in shapes.for_packing(lengths).items():
                # In place of its label, each text carries its number.
                rows = LabelledRows.of(encoded.at(indices), indices, length)
                batches = in_batches(of_texts, objective.model, rows, range(len(rows)), length)
                for numbers, log_probs in batches:
                    found[numbers] = log_probs
                    advance(len(numbers))
        return found


def _texts(line: Input, number: int) -> tuple[str, ...]:
    texts = line if isinstance(line, tuple | list) and len(line) in (1, 2) else [line]
    return tuple(stripped(text, f"Line {number:,}") for text in texts)
