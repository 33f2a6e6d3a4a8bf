"""The config fields of classification."""

from transformer.config.defaults import ENCODER_FIELDS
from transformer.config.field import Field, Role

FIELDS = ENCODER_FIELDS | {
    # Whether an example is two texts. Unset: as the training file has it.
    "data.text_pairs": Field(bool, role=Role.INFERRED, formerly=False),
    # The labels, as a JSON list. Unset: those that the training file has.
    "data.labels": Field(str, role=Role.SIGNED | Role.INFERRED),
}
