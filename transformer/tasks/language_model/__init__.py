"""Language modelling: the next token of running text, chosen by dev loss."""

import shlex
from typing import Any

from ml_collections import ConfigDict

from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.tasks.language_model.counted import CountedLanguageModel, Counting
from transformer.tasks.language_model.data import prepare, resolve
from transformer.tasks.language_model.model import NextInText, build_model
from transformer.tasks.language_model.neural import NeuralLanguageModel
from transformer.tasks.language_model.predictor import LanguageModel
from transformer.tasks.task import Fitted, Objective, Task


def _objective(config: ConfigDict, vocabulary: Vocabulary) -> Objective | Fitted:
    if config.model.architecture == "ngram":
        return Counting(config.model.order, config.model.smoothing)
    model = build_model(config, vocabulary.size, training=True)
    return NextInText.for_training(model, config, bos_id=vocabulary.bos_id)


def _predictor(config: ConfigDict, *fields: Any, **named: Any) -> LanguageModel:
    kind = CountedLanguageModel if config.model.architecture == "ngram" else NeuralLanguageModel
    return kind(config, *fields, **named)


TASK = Task(
    resolve=resolve,
    prepare=prepare,
    objective=_objective,
    predictor=_predictor,
    criterion="loss",
    higher_is_better=False,
    next_command=lambda _, run: f"transformer generate {shlex.quote(str(run))}",
)
