"""Masked language modelling: an encoder that restores hidden tokens, chosen by dev loss."""

from ml_collections import ConfigDict

from transformer.config.defaults import ENCODER_FIELDS
from transformer.config.field import FRACTION, Field
from transformer.errors import require
from transformer.metrics import PERPLEXITY, TOKEN_LOSS
from transformer.plugins import lazily
from transformer.tasks.task import Task

FIELDS = ENCODER_FIELDS | {"train.mask_rate": Field(0.15, FRACTION)}  # The share that is predicted.


def _check(config: ConfigDict) -> None:
    require(config.train.mask_rate > 0, "train.mask_rate must be above 0.")
    require(config.data.max_length > 2, "data.max_length must be above 2, the start and the end.")


TASK = Task(
    fields=FIELDS,
    metrics={"loss": TOKEN_LOSS, "perplexity": PERPLEXITY},
    stacks=("encoder",),
    check=_check,
    records="transformer.data.plain_text:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=lazily(f"{__name__}.objective:objective"),
    predictor=lazily(f"{__name__}.predictor:MaskedModel"),
    evaluator=lazily("transformer.tasks.text_predictor:RunningTextEvaluator"),
    comparability=lambda config: {"values of data.max_length": config.data.max_length},
)
