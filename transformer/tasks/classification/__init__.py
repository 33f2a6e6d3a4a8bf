"""Classification: an encoder that labels a text or a pair of texts, chosen by dev accuracy."""

from ml_collections import ConfigDict

from transformer.metrics import LOSS, Metric
from transformer.plugins import TASKS, lazily
from transformer.tasks.classification.fields import FIELDS
from transformer.tasks.task import Task
from transformer.tasks.text_task import load_vocabulary, unread_in_files


def _unread(config: ConfigDict) -> dict[str, str]:
    of_output_layer = "model.tie_embeddings", "model.output_bias"
    return unread_in_files(config) | dict.fromkeys(of_output_layer, f"task={config.task}")


def _comparability(config: ConfigDict) -> dict[str, str]:
    """A loss depends on how many labels there are to choose from, where accuracy does not."""
    return {"labels": config.data.labels} if TASKS[config.task].criterion == "loss" else {}


TASK = Task(
    fields=FIELDS,
    metrics={
        "accuracy": Metric("accuracy", ".2%"),
        "macro_f1": Metric("macro-F1", ".2%"),
        "loss": LOSS,
    },
    stacks=("encoder",),
    resolve=lambda config, parent: lazily(f"{__name__}.data:resolve")(config),
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=lazily(f"{__name__}.objective:objective"),
    predictor=lazily(f"{__name__}.predictor:Classifier"),
    evaluator=lazily(f"{__name__}.evaluation:ClassificationEvaluator"),
    adapt_weights=lazily(f"{__name__}.matching:match_labels"),
    load_assets=load_vocabulary,
    unread=_unread,
    comparability=_comparability,
    next_command=lambda config: "transformer classify {}",
)
