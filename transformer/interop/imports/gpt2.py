"""GPT-2 (Radford et al., 2019): a pre-norm decoder with learned positions."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.interop.imports.checkpoint import Checkpoint, Family, activation
from transformer.interop.names import attention, linears, norm


def _fields(checkpoint: Checkpoint, requested: ConfigDict) -> dict[str, Any]:
    return {
        "model.d_ff": checkpoint.settings.get("n_inner") or 4 * checkpoint.setting("n_embd"),
        "model.activation": activation(checkpoint, "activation_function"),
        "model.tie_embeddings": checkpoint.is_tied("lm_head.weight", "wte.weight"),
        "model.norm": "pre",
        "model.positions": "learned",
        "model.scale_embeddings": False,
        "model.attention_bias": True,
    }


def _special_tokens(checkpoint: Checkpoint, named: dict[str, int]) -> dict[str, int]:
    end, start = checkpoint.end_ids()[0], checkpoint.token_id("bos_token_id")
    return {"pad": named.get("pad", end), "bos": end if start is None else start, "eos": end}


def _convert(checkpoint: Checkpoint) -> None:
    """Transposes GPT-2's matrices into PyTorch's usual layout, and splits Q, K and V apart."""
    tensors = checkpoint.tensors
    for name in [name for name in tensors if ".c_" in name]:
        tensors[name] = tensors[name].T
        if ".c_attn." in name:
            for part, tensor in zip("qkv", np.split(tensors[name], 3), strict=True):
                tensors[name.replace("c_attn", part)] = tensor


FAMILY = Family(
    tasks={"GPT2LMHeadModel": "language_model", "GPT2Model": "language_model"},
    copied={
        "model.d_model": "n_embd",
        "model.num_heads": "n_head",
        "model.decoder_layers": "n_layer",
        "model.norm_epsilon": "layer_norm_epsilon",
        "model.max_positions": "n_positions",
        "data.max_length": "n_positions",
    },
    expected={
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "add_cross_attention": False,
    },
    fields=_fields,
    tokenizer="GPT2Tokenizer",
    special_tokens=_special_tokens,
    weights={
        "embeddings/shared": "wte.weight|lm_head.weight",
        "embeddings/target": "wte.weight",
        "embeddings/output": "lm_head.weight",
        "decoder/positions": "wpe.weight",
        **norm("decoder/layers/self_attention_norm", "h.{}.ln_1"),
        **attention("decoder/layers/self_attention", "h.{}.attn", "q", "k", "v", "c_proj"),
        **norm("decoder/layers/feed_forward_norm", "h.{}.ln_2"),
        **linears("decoder/layers/feed_forward", w1="h.{}.mlp.c_fc", w2="h.{}.mlp.c_proj"),
        **norm("decoder/final_norm", "ln_f"),
    },
    convert=_convert,
)
