"""The config fields of language modelling."""

from ml_collections import ConfigDict

from transformer.config.defaults import IS_NETWORK
from transformer.config.field import POSITIVE, Field, Role, up_to, when
from transformer.errors import require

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


def check(config: ConfigDict) -> None:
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
