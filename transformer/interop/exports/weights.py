"""A model's parameters in the layout that PyTorch and CTranslate2 share."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from transformer.models.config import ModelConfig
from transformer.models.positions import sinusoids
from transformer.tasks.translation.predictor import Translator

Params = dict[str, Any]


class Linear(NamedTuple):
    weight: Float[np.ndarray, "outputs inputs"]
    bias: Float[np.ndarray, " outputs"]  # Zeros, where the model has none.


def on_host(params: Params) -> Params:
    """A copy, since CTranslate2 quantises in place."""
    return jax.tree.map(np.array, params)


def linear(matrix: Float[np.ndarray, "inputs outputs"], bias: np.ndarray | None) -> Linear:
    bias = np.zeros(matrix.shape[1], np.float32) if bias is None else bias.ravel()
    return Linear(np.ascontiguousarray(matrix.T), bias)


def attention(params: Params, size: int, scale: float | None = None) -> list[Linear]:
    """Query, key, value and output, for a format that has one head size for keys and values.

    Narrower heads are widened with zeros. The queries make up for the format's `scale` of the
    scores, which is 1/√size unless given.
    """
    d_model, _, d_key = params["query"].shape
    gain = math.sqrt(size / d_key) if scale is None else 1 / (scale * math.sqrt(d_key))

    def widened(x: np.ndarray, axis: int) -> np.ndarray:
        return np.pad(x, [(0, size - n if i == axis else 0) for i, n in enumerate(x.shape)])

    def into_heads(name: str, gain: float = 1.0) -> Linear:
        bias = params.get(f"{name}_bias")
        matrix = gain * widened(params[name], 2).reshape(d_model, -1)
        return linear(matrix, None if bias is None else gain * widened(bias, 1))

    output = linear(widened(params["output"], 1).reshape(-1, d_model), params.get("output_bias"))
    return [into_heads("query", gain), into_heads("key"), into_heads("value"), output]


def feed_forward(params: Params) -> tuple[Linear, Linear]:
    return linear(params["w1"], params.get("b1")), linear(params["w2"], params.get("b2"))


def embeddings(params: Params) -> list[Float[np.ndarray, "vocabulary d"]]:
    """The tables of the source, the target and the output layer."""
    tables = params["embeddings"]
    return [tables.get(role, tables.get("shared")) for role in ("source", "target", "output")]


def output_bias(params: Params, config: ModelConfig) -> Float[np.ndarray, " vocabulary"]:
    return params["embeddings"].get("bias", np.zeros(config.vocab_size, np.float32))


def longest_output(translator: Translator) -> int:
    """The most tokens in a translation, with its end of sentence."""
    return translator.max_input + 1 + translator.config.decode.extra_length


def positions(stack: Params, config: ModelConfig, rows: int) -> Float[np.ndarray, "rows d"]:
    """What is added at each position. Past its end a learned table repeats its last row."""
    if config.positions == "learned":
        return stack["positions"][np.minimum(np.arange(rows), config.max_positions - 1)]
    interleaved = config.positions == "sinusoidal"
    return np.array(sinusoids(jnp.arange(rows), config.d_model, interleaved=interleaved))
