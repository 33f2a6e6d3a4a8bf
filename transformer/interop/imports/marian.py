"""Marian (Junczys-Dowmunt et al., 2018), as OPUS-MT uses it: the paper's model, with biases."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from transformer.errors import require
from transformer.interop.imports.checkpoint import Checkpoint, Family, activation, translation_ids
from transformer.interop.names import BART_FIELDS, BART_STACKS
from transformer.models.positions import sinusoids

TARGET = "decoder.embed_tokens.weight|shared.weight"


def _fields(checkpoint: Checkpoint, requested: ConfigDict) -> dict[str, Any]:
    settings, tokenizer = checkpoint.settings, checkpoint.optional_json("tokenizer_config.json")
    for name in "attention_heads", "ffn_dim":
        checkpoint.expect(f"decoder_{name}", checkpoint.setting(f"encoder_{name}"))
    checkpoint.expect("decoder_vocab_size", checkpoint.setting("vocab_size"))
    source = requested.data.source_lang or tokenizer.get("source_lang") or "src"
    target = requested.data.target_lang or tokenizer.get("target_lang") or "tgt"
    is_shared = settings.get("share_encoder_decoder_embeddings", True)
    return {
        "data.source_lang": source,
        "data.target_lang": target,
        "data.corpus": "wmt14" if {source, target} == {"en", "de"} else "",
        "model.activation": activation(checkpoint, "activation_function"),
        "model.tie_embeddings": is_shared and checkpoint.is_tied("lm_head.weight", TARGET),
        "model.positions": "sinusoidal_halves",
        "model.attention_bias": True,
        "model.output_bias": True,
    }


def _check_positions(checkpoint: Checkpoint) -> None:
    """Refuses a stored table of positions that is not sinusoidal. transformers would use it."""
    for name, table in checkpoint.tensors.items():
        if name.endswith("embed_positions.weight"):
            usual = sinusoids(jnp.arange(len(table)), table.shape[1], interleaved=False)
            require(
                np.allclose(table, usual, atol=0.01),
                f"{name} of {checkpoint.name} is not Marian's table of sinusoids. A Marian model "
                "with learned positions cannot be imported.",
            )


FAMILY = Family(
    tasks={"MarianMTModel": "translation"},
    copied=BART_FIELDS | {"data.max_length": "max_position_embeddings"},
    expected={"normalize_before": False, "normalize_embedding": False},
    fields=_fields,
    tokenizer="MarianTokenizer",
    special_tokens=translation_ids,
    weights={
        "embeddings/shared": f"{TARGET}|lm_head.weight",
        "embeddings/source": "encoder.embed_tokens.weight|shared.weight",
        "embeddings/target": TARGET,
        "embeddings/output": f"lm_head.weight|{TARGET}",
        "embeddings/bias": "final_logits_bias",
        **BART_STACKS,
    },
    convert=_check_positions,
)
