"""The model's sizes that follow from other fields where they are unset."""

from ml_collections import ConfigDict


def derived_sizes(config: ConfigDict) -> dict[str, int]:
    model = config.model
    head = model.d_model // model.num_heads
    return {
        "d_key": model.d_key or head,
        "d_value": model.d_value or head,
        "max_positions": model.max_positions or config.data.max_length,
    }
