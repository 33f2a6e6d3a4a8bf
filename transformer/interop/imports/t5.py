"""T5 (Raffel et al., 2020) and its gated successors: RMS norm, relative positions, no biases."""

import math
from typing import Any

import babel
import numpy as np
from ml_collections import ConfigDict

from transformer.interop.imports import generation
from transformer.interop.imports.checkpoint import Checkpoint
from transformer.interop.imports.family import Family, activation, attention, norm
from transformer.models.positions import RELATIVE_BUCKETS, RELATIVE_REACH

FEED_FORWARD = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-relu": "relu",
    "gated-gelu": "gelu_tanh",
    "gated-silu": "swish",
}
SHARED = "shared.weight|encoder.embed_tokens.weight"


def _fields(checkpoint: Checkpoint, wishes: ConfigDict) -> dict[str, Any]:
    checkpoint.expect("feed_forward_proj", *FEED_FORWARD)
    kind = checkpoint.settings.get("feed_forward_proj") or "relu"
    layers = checkpoint.settings.get("num_decoder_layers") or checkpoint.setting("num_layers")
    output = checkpoint.tensor(f"lm_head.weight|{SHARED}")
    is_stated = checkpoint.settings.get("dense_act_fn")
    return _task(checkpoint, wishes.data, is_original=kind == "relu") | {
        "data.max_length": 512,
        "model.decoder_layers": layers,
        "model.activation": activation(checkpoint, "dense_act_fn")
        if is_stated
        else FEED_FORWARD[kind],
        "model.gated": kind.startswith("gated"),
        # Its config.json does not say: transformers 5 writes "tied" whatever the weights are.
        "model.tie_embeddings": np.array_equal(output, checkpoint.tensor(SHARED)),
        "model.norm": "pre",
        "model.norm_kind": "rms",
        "model.positions": "relative",
        "model.scale_embeddings": False,
        "model.feed_forward_bias": False,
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


def _fold(checkpoint: Checkpoint) -> None:
    """It does not divide its scores by √d_k, and the first T5 divides its output by √d."""
    tensors, settings = checkpoint.tensors, checkpoint.settings
    for name in [name for name in tensors if name.endswith(".q.weight")]:
        tensors[name] = tensors[name] * math.sqrt(settings["d_kv"])
    if settings.get("scale_decoder_outputs", settings.get("tie_word_embeddings", True)):
        gain = "decoder.final_layer_norm.weight"
        tensors[gain] = checkpoint.tensor(gain) / math.sqrt(settings["d_model"])


def _stack(stack: str, **attentions: str) -> dict[str, str]:
    ours, layer = f"{stack}/layers", f"{stack}.block.{{0}}.layer"
    first = f"{stack}.block.0.layer.0.SelfAttention"
    names = {f"{stack}/relative": f"{first}.relative_attention_bias.weight"}
    for i, (role, theirs) in enumerate(attentions.items()):
        names |= norm(f"{ours}/{role}_norm", f"{layer}.{i}.layer_norm")
        names |= attention(f"{ours}/{role}", f"{layer}.{i}.{theirs}", "q", "k", "v", "o")
    last = f"{layer}.{len(attentions)}"
    dense = f"{last}.DenseReluDense"
    return names | {
        **norm(f"{ours}/feed_forward_norm", f"{last}.layer_norm"),
        f"{ours}/feed_forward/w1": f"{dense}.wi_0.weight|{dense}.wi.weight",
        f"{ours}/feed_forward/gate": f"{dense}.wi_1.weight",
        f"{ours}/feed_forward/w2": f"{dense}.wo.weight",
        **norm(f"{stack}/final_norm", f"{stack}.final_layer_norm"),
    }


FAMILY = Family(
    tasks={"T5ForConditionalGeneration": "translation", "T5WithLMHeadModel": "translation"},
    copied={
        "model.d_model": "d_model",
        "model.d_ff": "d_ff",
        "model.num_heads": "num_heads",
        "model.d_key": "d_kv",
        "model.d_value": "d_kv",
        "model.encoder_layers": "num_layers",
        "model.norm_epsilon": "layer_norm_epsilon",
    },
    expected={
        "relative_attention_num_buckets": RELATIVE_BUCKETS,
        "relative_attention_max_distance": RELATIVE_REACH,
    },
    fields=_fields,
    tokenizer="T5Tokenizer",
    special_tokens=generation.translation_ids,
    names={
        "embeddings/shared": SHARED,
        "embeddings/source": SHARED,
        "embeddings/target": SHARED,
        "embeddings/output": "lm_head.weight",
        **_stack("encoder", self_attention="SelfAttention"),
        **_stack("decoder", self_attention="SelfAttention", cross_attention="EncDecAttention"),
    },
    fold=_fold,
)
