"""The model's sizes that follow from other fields where they are unset, or from the task."""

from ml_collections import ConfigDict

from transformer.plugins import TASKS


def derived_sizes(config: ConfigDict) -> dict[str, int]:
    model = config.model
    head = model.d_model // model.num_heads
    return {
        "d_key": model.d_key or head,
        "d_value": model.d_value or head,
        "max_positions": model.max_positions or config.data.max_length,
    }


def stack_depths(config: ConfigDict) -> dict[str, int]:
    """Returns the number of layers in each stack that the task has."""
    return {stack: config.model[f"{stack}_layers"] for stack in TASKS[config.task].stacks}


def attention_layers(config: ConfigDict) -> int:
    """Returns the number of multi-head attentions. A decoder behind an encoder has two a layer."""
    if config.model.architecture != "transformer":
        return 0
    depths = stack_depths(config)
    return sum(depths.values()) + (depths["decoder"] if len(depths) == 2 else 0)
