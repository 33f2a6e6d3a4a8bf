"""A model's parameters in the layout that PyTorch and CTranslate2 share."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from transformer.interop.names import BIASES
from transformer.models.config import ModelConfig
from transformer.models.positions import sinusoids
from transformer.tasks.translation.predictor import Translator

Params = dict[str, Any]


def longest_output(translator: Translator) -> int:
    """Returns the most tokens in a translation, with its end of sentence."""
    return translator.max_input + 1 + translator.config.decode.extra_length


def torch_layout(
    params: Params, c: ModelConfig, rows: int, head_size: int, *, scales_scores: bool = True
) -> Params:
    """Returns a copy of the parameters, in which each matrix is [outputs, inputs].

    The copy has every bias, three embedding tables, and `rows` of any absolute positions. Its
    queries make up for how the format scales the scores: by 1/√head_size, or not at all.
    """
    params = jax.tree.map(np.array, params)  # CTranslate2 quantises in place.
    tables = params["embeddings"]
    tables.setdefault("bias", np.zeros(c.vocab_size, np.float32))
    if "shared" in tables:
        tables |= dict.fromkeys(("source", "target", "output"), tables["shared"])
    query_gain = math.sqrt(head_size / c.d_key) if scales_scores else 1 / math.sqrt(c.d_key)
    for side, depth in ("encoder", c.encoder_layers), ("decoder", c.decoder_layers):
        stack = params[side]
        if c.positions == "learned":  # Past its end, a learned table repeats its last row.
            stack["positions"] = stack["positions"].take(range(rows), axis=0, mode="clip")
        elif c.positions not in ("rotary", "relative"):
            table = sinusoids(jnp.arange(rows), c.d_model, interleaved=c.positions == "sinusoidal")
            stack["positions"] = np.array(table)
        for module in (x for i in range(depth) for x in stack[f"layer_{i}"].values()):
            if "query" in module:
                _join_heads(module, head_size, query_gain)
            for name in BIASES.keys() & module:
                module[name] = np.ascontiguousarray(module[name].T)
                module.setdefault(BIASES[name], np.zeros(len(module[name]), np.float32))
    return params


def _join_heads(attention: Params, head_size: int, query_gain: float) -> None:
    """Widens each head with zeros, since a format has one size, and puts the heads side by side."""
    for name in attention.keys() - {"output_bias"}:
        x = query_gain * attention[name] if name.startswith("query") else attention[name]
        axis = 1 if name == "output" else x.ndim - 1  # The axis of the heads is the one before.
        x = np.pad(x, [(0, head_size - n if i == axis else 0) for i, n in enumerate(x.shape)])
        attention[name] = x.reshape(*x.shape[: axis - 1], -1, *x.shape[axis + 1 :])
