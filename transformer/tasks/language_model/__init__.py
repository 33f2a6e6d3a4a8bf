"""Language modelling: the next token of running text, chosen by dev loss."""

from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

from transformer.config.defaults import RECURRENT
from transformer.metrics import PERPLEXITY, TOKEN_LOSS
from transformer.plugins import lazily
from transformer.tasks.language_model import fields
from transformer.tasks.task import Task


def _by_architecture(counted: str, neural: str) -> Callable[..., Any]:
    """Returns a function that calls the first of these parts for n-grams, and else the second."""

    def call(config: ConfigDict, *args: Any, **options: Any) -> Any:
        part = counted if config.model.architecture == "ngram" else neural
        return lazily(f"{__name__}.{part}")(config, *args, **options)

    return call


def _comparability(config: ConfigDict) -> dict[str, Any]:
    data, model = config.data, config.model
    is_bengio = model.architecture == "bengio"
    if model.architecture == "ngram" or (is_bengio and data.min_context >= model.order - 1):
        return {}  # It always sees all the context that it can use.
    # Longer rows give Bengio's model no more context, only fewer first tokens.
    rows = {"values of data.max_length": data.max_length} if is_bengio else {}
    return {"values of data.min_context": data.min_context} | rows


def _caveats(configs: Sequence[ConfigDict]) -> list[str]:
    if len({x.data.max_length for x in configs if x.model.architecture != "ngram"}) > 1:
        return ["Each model is scored with its own context, of up to data.max_length tokens."]
    return []


TASK = Task(
    fields=fields.FIELDS,
    metrics={"loss": TOKEN_LOSS, "perplexity": PERPLEXITY},
    stacks=("decoder",),
    architectures=("transformer", "ngram", "bengio", *RECURRENT),
    check=fields.check,
    records="transformer.data.plain_text:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=_by_architecture("counted:objective", "objective:objective"),
    predictor=_by_architecture("counted:CountedLanguageModel", "neural:NeuralLanguageModel"),
    evaluator=lazily("transformer.tasks.running_text:RunningTextEvaluator"),
    comparability=_comparability,
    caveats=_caveats,
    next_command=lambda config: "transformer generate {}",
)
