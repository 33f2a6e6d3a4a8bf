"""Classification: an encoder that labels a text, chosen by dev accuracy."""

import shlex

from ml_collections import ConfigDict

from transformer.data import labelled
from transformer.data.vocabulary import Vocabulary
from transformer.tasks.answers import Answers
from transformer.tasks.classification.classifier import Classifier, build_model
from transformer.tasks.task import Task


def _objective(config: ConfigDict, vocabulary: Vocabulary) -> Answers:
    return Answers.for_training(build_model(config, vocabulary.size, training=True), config)


TASK = Task(
    resolve=labelled.resolve,
    prepare=lambda config, vocabulary: labelled.prepare(config.data, vocabulary),
    objective=_objective,
    predictor=Classifier,
    criterion="accuracy",
    higher_is_better=True,
    next_command=lambda _, run: f"transformer classify {shlex.quote(str(run))}",
)
