"""Masked language modelling: an encoder that restores hidden tokens, chosen by dev loss."""

from transformer.metrics import PERPLEXITY, TOKEN_LOSS
from transformer.plugins import lazily
from transformer.tasks.masked_lm import fields
from transformer.tasks.task import Task

TASK = Task(
    fields=fields.FIELDS,
    metrics={"loss": TOKEN_LOSS, "perplexity": PERPLEXITY},
    stacks=("encoder",),
    check=fields.check,
    records="transformer.data.plain_text:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=lazily(f"{__name__}.objective:objective"),
    predictor=lazily(f"{__name__}.predictor:MaskedModel"),
    evaluator=lazily("transformer.tasks.running_text:RunningTextEvaluator"),
    comparability=lambda config: {"values of data.max_length": config.data.max_length},
)
