"""Classification: an encoder that labels a text or a pair of texts, chosen by dev accuracy."""

import dataclasses
import shlex
from typing import Any

from ml_collections import ConfigDict

from transformer.data.rows import Typed
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.tasks.answers import Answers
from transformer.tasks.classification.data import prepare, resolve
from transformer.tasks.classification.predictor import Classifier, build_model
from transformer.tasks.task import Examples, Task


@dataclasses.dataclass(frozen=True)
class AnswersToPairs(Answers):
    """The text of a batch is `Typed`."""

    def abstract_row(self, length: int) -> Any:
        text, answers = super().abstract_row(length)
        return Typed(text.tokens, text.segments, text.positions, text.tokens), answers


def _prepare(config: ConfigDict, vocabulary: Vocabulary | None) -> Examples:
    examples = prepare(config, vocabulary)
    weightless = Classifier(config, examples.assets, params=None, corpus=examples.corpus)
    weightless.on("dev").check_lengths(examples.dev, "dev", None)
    return examples


def _objective(config: ConfigDict, vocabulary: Vocabulary) -> Answers:
    kind = AnswersToPairs if config.data.text_pairs else Answers
    return kind.for_training(build_model(config, vocabulary.size, training=True), config)


TASK = Task(
    resolve=resolve,
    prepare=_prepare,
    objective=_objective,
    predictor=Classifier,
    criterion="accuracy",
    higher_is_better=True,
    next_command=lambda _, run: f"transformer classify {shlex.quote(str(run))}",
)
