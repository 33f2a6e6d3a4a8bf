"""Language modelling: the next token of running text, chosen by dev loss."""

from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

from transformer.config.defaults import IS_NETWORK, RECURRENT
from transformer.config.field import POSITIVE, Field, Role, up_to, when
from transformer.errors import require
from transformer.metrics import PERPLEXITY, TOKEN_LOSS
from transformer.plugins import lazily
from transformer.tasks.task import Task

IS_COUNTED = when("model.architecture", "ngram")

FIELDS = {
    # A text is scored in rows that overlap, so that each token sees at least so many before it.
    "data.min_context": Field(1, POSITIVE, Role.SCORING, (IS_NETWORK,)),
    # ngram and bengio predict a token from the order - 1 before it.
    "model.order": Field(5, up_to(256), read_if=(when("model.architecture", "ngram", "bengio"),)),
    "model.smoothing": Field("kneser_ney", ("none", "add_k", "kneser_ney"), read_if=(IS_COUNTED,)),
    # What add_k adds to every count.
    "model.add_k": Field(1.0, POSITIVE, read_if=(IS_COUNTED, when("model.smoothing", "add_k"))),
}


def _check(config: ConfigDict) -> None:
    data, model = config.data, config.model
    require(
        data.min_context <= data.max_length,
        f"data.min_context ({data.min_context}) is above data.max_length ({data.max_length}). "
        "Lower the first.",
    )
    require(
        model.architecture != "bengio" or 2 <= model.order <= data.max_length + 1,
        f"Bengio's model needs a model.order from 2 to data.max_length + 1, not {model.order}.",
    )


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
    fields=FIELDS,
    metrics={"loss": TOKEN_LOSS, "perplexity": PERPLEXITY},
    stacks=("decoder",),
    architectures=("transformer", "ngram", "bengio", *RECURRENT),
    check=_check,
    records="transformer.data.plain_text:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=_by_architecture("counted:Counting", "objective:objective"),
    predictor=_by_architecture("counted:CountedLanguageModel", "neural:NeuralLanguageModel"),
    evaluator=lazily("transformer.tasks.text_predictor:RunningTextEvaluator"),
    comparability=_comparability,
    caveats=_caveats,
    next_command=lambda config: "transformer generate {}",
)
