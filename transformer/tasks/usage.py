"""Which fields of a config reach its model and its score, and which nothing reads.

Only what is known to go unread is listed. A field, a task or an architecture that a user added is
taken to be read, or to read everything.
"""

import fnmatch
from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict

from transformer.config import default_config, flatten
from transformer.config.tasks import RECURRENT
from transformer.data.corpora.named import CORPORA
from transformer.tasks import find_task

TRANSFORMER_ONLY = (
    "model.d_ff",
    "model.num_heads",
    "model.d_key",
    "model.d_value",
    "model.attention_*",
    "model.norm*",
    "model.positions",
    "model.max_positions",
    "model.activation",
    "model.gated",
    "model.embedding_norm",
    "model.feed_forward_bias",
    "model.remat",
)
NETWORKS_ONLY = (
    "seed",
    "optimizer.*",
    "train.*",
    "mesh.*",
    "data.max_length",
    "data.min_context",
    "model.d_model",
    "model.*_layers",
    "model.dropout",
    "model.*_embeddings",
    "model.output_bias",
    "model.dtype",
    "model.kernels",
)
COUNTS_ONLY = ("model.smoothing", "model.add_k")
TRANSLATION_ONLY = (
    "decode.*",
    "data.source_*",
    "data.target_lang",
    "data.tokenized",
    "data.bleu_tokenizer",
    "model.bahdanau",
)
CLASSIFIERS_ONLY = ("data.labels", "data.text_pairs")
BY_ARCHITECTURE = {
    "transformer": (*COUNTS_ONLY, "model.order", "model.bahdanau"),
    "ngram": (*TRANSFORMER_ONLY, *NETWORKS_ONLY),
    "bengio": (*TRANSFORMER_ONLY, *COUNTS_ONLY, "model.*_layers"),
    **dict.fromkeys(RECURRENT, (*TRANSFORMER_ONLY, *COUNTS_ONLY, "model.order")),
}
BY_TASK = {
    "translation": (*CLASSIFIERS_ONLY, "data.min_context", "train.mask_rate", "model.token_types"),
    "language_model": (
        *TRANSLATION_ONLY,
        *CLASSIFIERS_ONLY,
        "model.encoder_layers",
        "model.token_types",
        "train.mask_rate",
    ),
    "masked_lm": (*TRANSLATION_ONLY, *CLASSIFIERS_ONLY, "model.decoder_layers", "data.min_context"),
    "classification": (
        *TRANSLATION_ONLY,
        "model.decoder_layers",
        "model.tie_embeddings",
        "model.output_bias",
        "data.min_context",
        "train.mask_rate",
    ),
}
FIELDS = tuple(flatten(default_config()))


def base_task(config: ConfigDict) -> str | None:
    """Returns the built-in task whose predictor scores this config, if there is one."""
    predictor = find_task(config.task).predictor
    return next((name for name in BY_TASK if find_task(name).predictor is predictor), None)


def unread_fields(config: ConfigDict) -> dict[str, str]:
    """Returns the fields that nothing reads in this config, each with the setting that says so."""
    return {
        name: cause
        for cause, patterns in _unread_patterns(config)
        for pattern in patterns
        for name in fnmatch.filter(FIELDS, pattern)
    }


def effective_fields(config: ConfigDict) -> dict[str, Any]:
    """Returns the fields that are read. Configs for which these are equal give the same model."""
    unread = unread_fields(config)
    fields = {name: value for name, value in flatten(config).items() if name not in unread}
    if fields.get("optimizer.name") == "adamw" and not config.optimizer.weight_decay:
        fields["optimizer.name"] = "adam"
    return fields


def _unread_patterns(config: ConfigDict) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each cause with its fields, the most general cause last."""
    data, model, name = config.data, config.model, base_task(config)
    yield "training setting it itself", ("data.reader_version",)
    task = find_task(config.task)
    base = find_task(name or config.task)
    if not name or task.prepare is not base.prepare or task.objective is not base.objective:
        return
    if data.train:
        yield "data.train set", ("data.corpus",)
    if data.train and data.dev:
        yield "data.dev set", ("data.dev_size",)
    if not data.train and not _holds_out(data.corpus, name):
        yield f"data.corpus={data.corpus}", ("data.dev_size",)
    if not (data.train or data.dev or data.test):
        yield "no files in data.train", ("data.columns", "data.format", "data.encoding")
    if config.decode.beam_size == 1:
        yield "decode.beam_size=1", ("decode.length_penalty",)
    if config.optimizer.warmup_steps >= config.train.steps:
        yield "a warm-up as long as train.steps", ("optimizer.schedule",)
    if model.architecture == "transformer" and model.positions != "learned":
        yield f"model.positions={model.positions}", ("model.max_positions",)
    if model.architecture == "ngram" and model.smoothing != "add_k":
        yield f"model.smoothing={model.smoothing}", ("model.add_k",)
    yield f"model.architecture={model.architecture}", BY_ARCHITECTURE.get(model.architecture, ())
    yield f"task={config.task}", BY_TASK[name]


def _holds_out(corpus: str, task: str) -> bool:
    """Whether `data.dev_size` may decide a named corpus's dev set."""
    return task == "translation" and (corpus not in CORPORA or bool(CORPORA[corpus].held_out))
