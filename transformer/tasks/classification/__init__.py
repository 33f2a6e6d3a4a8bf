"""Classification: an encoder that labels a text or a pair of texts, chosen by dev accuracy."""

from ml_collections import ConfigDict

from transformer.config.defaults import ENCODER_FIELDS
from transformer.config.field import Field, Role
from transformer.metrics import LOSS, Metric
from transformer.plugins import TASKS, lazily
from transformer.tasks.task import Task

FIELDS = ENCODER_FIELDS | {
    # Whether an example is two texts. Unset: as the training file has it.
    "data.text_pairs": Field(bool, role=Role.INFERRED, formerly=False),
    # The labels, as a JSON list. Unset: those that the training file has.
    "data.labels": Field(str, role=Role.SIGNED | Role.INFERRED),
}


def _comparability(config: ConfigDict) -> dict[str, str]:
    """Returns the labels if the criterion is the loss, which depends on their number."""
    return {"labels": config.data.labels} if TASKS[config.task].criterion == "loss" else {}


TASK = Task(
    fields=FIELDS,
    metrics={
        "accuracy": Metric("accuracy", ".2%"),
        "macro_f1": Metric("macro-F1", ".2%"),
        "loss": LOSS,
    },
    ignores=("model.tie_embeddings", "model.output_bias"),
    stacks=("encoder",),
    resolve=lazily(f"{__name__}.data:resolve"),
    records=f"{__name__}.data:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=lazily(f"{__name__}.objective:objective"),
    predictor=lazily(f"{__name__}.predictor:Classifier"),
    evaluator=lazily(f"{__name__}.evaluation:ClassificationEvaluator"),
    adapt_weights=lazily(f"{__name__}.objective:match_labels"),
    comparability=_comparability,
    next_command=lambda config: "transformer classify {}",
)
