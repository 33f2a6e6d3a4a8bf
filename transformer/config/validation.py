"""What makes a config valid. Checked before any long work starts."""

import codecs
import math

from ml_collections import ConfigDict

from transformer import limits
from transformer.config.defaults import default_config
from transformer.config.derived import derived_sizes
from transformer.config.fields import flatten
from transformer.config.tasks import TASKS
from transformer.errors import UserError, nearest, require

BASELINES = dict.fromkeys(name for kind in TASKS.values() for name in kind.baselines)
CHOICES = {
    "task": tuple(TASKS),
    "data.tokenizer": ("bpe", "characters", "words", "imported"),
    "data.format": ("text", "tsv", "csv", "jsonl", "parquet"),
    "data.bleu_tokenizer": ("13a", "intl", "zh", "char", "none"),
    "model.architecture": ("transformer", *BASELINES),
    "model.smoothing": ("none", "add_k", "kneser_ney"),
    "model.norm": ("post", "pre"),
    "model.norm_kind": ("layer", "rms"),
    "model.positions": ("sinusoidal", "sinusoidal_halves", "learned", "rotary", "relative"),
    "model.activation": ("relu", "gelu", "gelu_tanh", "swish"),
    "model.dtype": ("auto", "float32", "bfloat16"),
    "model.kernels": ("auto", "hopper", "plain"),
    "optimizer.name": ("adam", "adamw", "muon"),
    "optimizer.schedule": ("inverse_sqrt", "linear", "cosine", "constant"),
}
# Every other number must be above zero.
FRACTIONS = {
    "model.dropout",
    "model.attention_dropout",
    "optimizer.beta1",
    "optimizer.beta2",
    "train.label_smoothing",
    "train.ema_decay",
    "train.mask_rate",
}
SHARES = {"data.max_lost", "data.max_overlap", "data.max_unknown"}
MAY_BE_ZERO = {
    "seed",
    "optimizer.warmup_steps",
    "optimizer.weight_decay",
    "optimizer.clip_norm",
    "train.rdrop",
    "train.profile_steps",
    "decode.length_penalty",
}


def validate(config: ConfigDict, *, sizes: bool = True) -> None:
    """Raises a UserError that names the first field at fault.

    The limits on `sizes` do not bind a run of format version 1, which began without them.
    """
    fields = flatten(config)
    for name, default in flatten(default_config()).items():
        _check_field(name, fields.get(name), optional=default is None)
    if sizes and config.data.reader_version > 1:
        limits.require_fields_within(fields)
    _check_architecture(config)
    _check_together(config)


def _check_field(name: str, value: object, *, optional: bool) -> None:
    if value is None:
        require(optional, f"{name} must be set.")
    elif name in CHOICES:
        hint = nearest(str(value), CHOICES[name])
        require(value in CHOICES[name], f"{name} cannot be {value!r}. {hint}")
    elif isinstance(value, bool) or not isinstance(value, int | float):
        return
    elif name in FRACTIONS:
        require(0 <= value < 1, f"{name} must be at least 0 and below 1, not {value}.")
    elif name in SHARES:
        require(0 <= value <= 1, f"{name} is a share, so it must be from 0 to 1, not {value}.")
    elif name == "decode.extra_length":
        require(value >= 0, f"{name} must be at least 0, not {value}.")
    elif name in MAY_BE_ZERO:
        require(0 <= value < 2**31, f"{name} must be at least 0 and below 2^31, not {value}.")
    elif (name, value) != ("mesh.data", -1):
        require(0 < value < math.inf, f"{name} must be above 0, not {value}.")


def _check_architecture(config: ConfigDict) -> None:
    model = config.model
    if tasks := [name for name, kind in TASKS.items() if model.architecture in kind.baselines]:
        require(
            config.task in tasks,
            f"model.architecture={model.architecture} is for {' and '.join(tasks)}, not for "
            f"{config.task}. Change it, or the task.",
        )
        require(
            model.architecture != "bengio" or 2 <= model.order <= config.data.max_length + 1,
            f"Bengio's model needs a model.order from 2 to data.max_length + 1, not {model.order}.",
        )
        return
    require(
        model.d_model % model.num_heads == 0 or bool(model.d_key and model.d_value),
        f"model.num_heads ({model.num_heads}) does not divide model.d_model ({model.d_model}). "
        "Change one of them, or set model.d_key and model.d_value.",
    )
    require(
        model.d_model % 2 == 0 or not model.positions.startswith("sinusoidal"),
        f"Sinusoidal positions need an even model.d_model, not {model.d_model}.",
    )
    require(
        derived_sizes(config)["d_key"] % 2 == 0 or model.positions != "rotary",
        "Rotary positions need an even model.d_key.",
    )


def _check_together(config: ConfigDict) -> None:
    data, model, optimizer, train = config.data, config.model, config.optimizer, config.train
    require(
        data.min_context <= data.max_length,
        f"data.min_context ({data.min_context}) is above data.max_length ({data.max_length}). "
        "Lower the first.",
    )
    require(
        derived_sizes(config)["max_positions"] >= data.max_length,
        f"data.max_length ({data.max_length}) is above model.max_positions "
        f"({model.max_positions}). Lower the first.",
    )
    require(
        train.batch_tokens % data.max_length == 0,
        f"train.batch_tokens ({train.batch_tokens}) is rows times data.max_length, so it must be "
        f"a multiple of {data.max_length}, such as "
        f"{math.ceil(train.batch_tokens / data.max_length) * data.max_length}.",
    )
    require(
        optimizer.weight_decay == 0 or optimizer.name != "adam",
        "optimizer.weight_decay needs optimizer.name=adamw or muon.",
    )
    require(
        optimizer.learning_rate is not None or optimizer.warmup_steps > 0,
        "With optimizer.warmup_steps=0 the paper's rate is undefined. Set optimizer.learning_rate.",
    )
    require(
        train.rdrop == 0 or model.dropout + model.attention_dropout > 0,
        "train.rdrop compares two dropout passes, so it needs model.dropout above 0.",
    )
    require(config.decode.length_penalty <= 10, "decode.length_penalty must be at most 10.")
    try:
        codecs.lookup(data.encoding)
    except LookupError:
        raise UserError(f"data.encoding cannot be {data.encoding!r}. Try utf-8.") from None
