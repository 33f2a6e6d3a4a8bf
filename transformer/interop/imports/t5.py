"""T5 (Raffel et al., 2020) and its gated successors: RMS norm, relative positions, no biases."""

import math
from typing import Any

import babel
import numpy as np
from ml_collections import ConfigDict

from transformer.interop.imports.checkpoint import Checkpoint, Family, activation, translation_ids
from transformer.interop.names import T5_ARCHITECTURE, T5_BUCKETS, T5_FIELDS, T5_STACKS

FEED_FORWARD = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-relu": "relu",
    "gated-gelu": "gelu_tanh",
    "gated-silu": "swish",
}
SHARED = "shared.weight|encoder.embed_tokens.weight"


def _fields(checkpoint: Checkpoint, requested: ConfigDict) -> dict[str, Any]:
    checkpoint.expect("feed_forward_proj", *FEED_FORWARD)
    kind = checkpoint.settings.get("feed_forward_proj") or "relu"
    layers = checkpoint.settings.get("num_decoder_layers") or checkpoint.setting("num_layers")
    output = checkpoint.tensor(f"lm_head.weight|{SHARED}")
    stated = checkpoint.settings.get("dense_act_fn") and activation(checkpoint, "dense_act_fn")
    return _task(checkpoint, requested.data, is_original=kind == "relu") | {
        "data.max_length": 512,
        "model.decoder_layers": layers,
        "model.activation": stated or FEED_FORWARD[kind],
        "model.gated": kind.startswith("gated"),
        # Its config.json does not say: transformers 5 writes "tied" whatever the weights are.
        "model.tie_embeddings": np.array_equal(output, checkpoint.tensor(SHARED)),
        "model.positions": "relative",
        "model.scale_embeddings": False,
        **{f"model.{name}": value for name, value in T5_ARCHITECTURE.items()},
    }


def _task(checkpoint: Checkpoint, data: ConfigDict, *, is_original: bool) -> dict[str, str]:
    """Returns the languages, and a prefix that asks for a translation where one is wanted.

    Languages that the user sets ask for it. So does the original T5, whose config.json lists its
    tasks. The gated models, Flan-T5 among them, carry a copy of that list and do not follow it.
    """
    source, target = data.source_lang or "en", data.target_lang or "de"
    tasks = checkpoint.settings.get("task_specific_params") or {}
    is_listed = is_original and "translation_en_to_de" in tasks and data.source_prefix is None
    fields = {"data.source_lang": source, "data.target_lang": target}
    if not (is_listed or data.source_lang or data.target_lang):
        return fields
    names = [babel.Locale("en").languages.get(code, code) for code in (source, target)]
    return fields | {
        "data.source_prefix": "translate {} to {}: ".format(*names),
        "data.corpus": "wmt14" if {source, target} == {"en", "de"} else "",
    }


def _convert(checkpoint: Checkpoint) -> None:
    """Rescales the weights: T5 does not divide scores by √d_k, and may divide its output by √d."""
    tensors, settings = checkpoint.tensors, checkpoint.settings
    for name in [name for name in tensors if name.endswith(".q.weight")]:
        tensors[name] = tensors[name] * math.sqrt(settings["d_kv"])
    if settings.get("scale_decoder_outputs", settings.get("tie_word_embeddings", True)):
        gain = "decoder.final_layer_norm.weight"
        tensors[gain] = checkpoint.tensor(gain) / math.sqrt(settings["d_model"])


FAMILY = Family(
    tasks={"T5ForConditionalGeneration": "translation", "T5WithLMHeadModel": "translation"},
    copied=T5_FIELDS | {"model.d_key": "d_kv", "model.d_value": "d_kv"},
    expected=T5_BUCKETS,
    fields=_fields,
    tokenizer="T5Tokenizer",
    special_tokens=translation_ids,
    weights={
        "embeddings/shared": SHARED,
        "embeddings/source": SHARED,
        "embeddings/target": SHARED,
        "embeddings/output": "lm_head.weight",
        **T5_STACKS,
    },
    convert=_convert,
)
