"""The config fields of masked language modelling."""

from ml_collections import ConfigDict

from transformer.config.defaults import ENCODER_FIELDS
from transformer.config.field import FRACTION, Field
from transformer.errors import require

FIELDS = ENCODER_FIELDS | {"train.mask_rate": Field(0.15, FRACTION)}  # The share that is predicted.


def check(config: ConfigDict) -> None:
    require(config.train.mask_rate > 0, "train.mask_rate must be above 0.")
    require(config.data.max_length > 2, "data.max_length must be above 2, the start and the end.")
