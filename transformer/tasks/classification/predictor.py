"""A classifier in use: texts in, labels and their probabilities out."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from transformer.console import progress
from transformer.data.rows import Answers, Packed
from transformer.data.text import framing
from transformer.data.text.framing import Encoded, LabelledRows
from transformer.data.text.preparation import apply_rules
from transformer.decoding import shapes
from transformer.errors import UserError, require, stripped
from transformer.tasks.batching import in_batches
from transformer.tasks.classification.data import labels_of
from transformer.tasks.cross_entropy import Answering, longest_text
from transformer.tasks.text_predictor import TextPredictor

CHUNK = 10_000  # Lines that are packed together, and so held in memory.

Input = str | Sequence[str]  # A text, or a pair of texts.


class Labelled(NamedTuple):
    label: str
    probabilities: dict[str, float]


class Classifier(TextPredictor):
    @functools.cached_property
    def labels(self) -> list[str]:
        return labels_of(self.config.data)

    def classify(self, lines: Iterable[Input], *, truncate: bool = False) -> list[str]:
        """Returns the likeliest label of each text or pair of texts, and "" for a blank one."""
        return [one.label for one in self.stream(lines, truncate=truncate)]

    def stream(
        self, lines: Iterable[Input], *, truncate: bool = False, chunk: int = CHUNK
    ) -> Iterator[Labelled]:
        """Yields each line's result. One that is too long is refused, unless it may be cut."""
        require(not isinstance(lines, str), "Give a list of lines, not one string: [text].")
        most, numbered = longest_text(self.config), enumerate(lines, 1)
        while part := {n: _texts(line, n) for n, line in itertools.islice(numbered, chunk)}:
            given = {number: texts for number, texts in part.items() if any(texts)}
            encoded = self.encode(list(given.values()))
            for (number, texts), length in zip(given.items(), encoded.lengths, strict=True):
                if length > most and not truncate:
                    frame = 1 + len(texts)
                    raise UserError(
                        f"Line {number:,} has {length - frame:,} tokens, and the model has room "
                        f"for {most - frame:,}. Split it, or label its start with --truncate."
                    )
            self.warn_of_unknown([text for texts in given.values() for text in texts], "the input")
            rows = dict(zip(given, np.exp(self.log_probs(encoded)), strict=True))
            yield from (self._labelled(rows.get(number)) for number in part)

    def predict(self, inputs: Iterable[Input]) -> list[str]:
        are_pairs = self.config.data.text_pairs
        return self.classify(
            x.split("\t") if are_pairs and isinstance(x, str) else x for x in inputs
        )

    def encode(self, inputs: Sequence[Sequence[str]]) -> Encoded:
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

    def log_probs(self, encoded: Encoded) -> Float[np.ndarray, "texts labels"]:
        """Returns each text's log-probabilities, from packed rows no longer than they need be."""
        lengths, objective = np.diff(encoded.texts.bounds), Answering(self.scoring_model)
        found = np.zeros((len(lengths), len(self.labels)))

        def of_texts(batch: tuple[Packed, Answers], _: object) -> tuple[np.ndarray, np.ndarray]:
            text, numbers = batch
            log_probs = np.asarray(objective.log_probs(self.params, text, numbers.places))
            return numbers.labels[numbers.is_real], log_probs[numbers.is_real]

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
