"""The architecture in transformers that computes what a model does, and its weights by name."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from transformer.errors import require
from transformer.interop.exports import weights
from transformer.interop.exports.weights import Params
from transformer.models.config import ModelConfig
from transformer.models.positions import RELATIVE_BUCKETS, RELATIVE_REACH
from transformer.tasks.next_token import NextToken
from transformer.tasks.translation.predictor import Translator

Settings = dict[str, Any]
Tensors = dict[str, np.ndarray]

INSTEAD = "Export to ctranslate2 instead."
ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_tanh": "gelu_new", "swish": "swish"}
# These four name their weights alike. By model.norm and model.embedding_norm: the model type, the
# class, and the unused rows at the top of a table of positions.
BART_FAMILY = {
    ("post", False): ("marian", "MarianMTModel", 0),
    ("pre", False): ("pegasus", "PegasusForConditionalGeneration", 0),
    ("post", True): ("bart", "BartForConditionalGeneration", 2),
    ("pre", True): ("mbart", "MBartForConditionalGeneration", 2),
}


def convert(translator: Translator) -> tuple[Settings, Tensors]:
    """The content of config.json and of model.safetensors."""
    c, params = translator.model.config, weights.on_host(translator.params)
    require(
        c.positions != "rotary",
        f"Marian, BART and T5 in transformers have no model.positions=rotary. {INSTEAD}",
    )
    if c.positions == "relative":
        return _t5(params, c)
    if c.positions == "sinusoidal":
        params = _sines_first(params, translator)
        c = dataclasses.replace(c, positions="sinusoidal_halves")
    return _bart(params, c, weights.longest_output(translator))


def _needs(c: ModelConfig, **values: Any) -> None:
    wrong = [
        f"model.{name}={value}, not {getattr(c, name)}"
        for name, value in values.items()
        if getattr(c, name) != value
    ]
    kind = "relative" if c.positions == "relative" else "absolute"
    require(not wrong, f"With {kind} positions, transformers needs {'; '.join(wrong)}. {INSTEAD}")


def _sines_first(params: Params, translator: Translator) -> Params:
    """The same model with its features reordered, so that sines and cosines lie in two halves.

    A stored table would not do: Marian makes its own afresh whenever it is saved and loaded.
    """
    order = np.arange(translator.model.config.d_model).reshape(-1, 2).T.ravel()
    init = NextToken(translator.model, translator.vocabulary.bos_id).init
    axes = nn.get_partition_spec(jax.eval_shape(init, jax.random.key(0)))

    def reordered(x: np.ndarray, names: Any) -> np.ndarray:
        return x.take(order, tuple(names).index("embed")) if "embed" in names else x

    return jax.tree.map(reordered, params, axes)


def _bart(params: Params, c: ModelConfig, rows: int) -> tuple[Settings, Tensors]:
    size = c.d_model // c.num_heads
    require(
        c.d_model % c.num_heads == 0,
        f"transformers needs model.num_heads to divide model.d_model. {INSTEAD}",
    )
    _needs(c, norm_kind="layer", norm_epsilon=1e-5, gated=False)
    _needs(c, d_key=min(c.d_key, size), d_value=min(c.d_value, size))
    kind, name, unused = BART_FAMILY[c.norm, c.embedding_norm]
    require(
        kind != "marian" or c.positions != "learned",
        "With model.norm=post, transformers keeps model.positions=learned only in BART, which "
        f"needs model.embedding_norm=True: Marian drops them when it is saved. {INSTEAD}",
    )
    settings = {
        "model_type": kind,
        "architectures": [name],
        "vocab_size": c.vocab_size,
        "d_model": c.d_model,
        "max_position_embeddings": rows,
        "activation_function": ACTIVATIONS[c.activation],
        "scale_embedding": c.scale_embeddings,
        "tie_word_embeddings": c.tie_embeddings,
        "dropout": c.dropout,
        "attention_dropout": c.attention_dropout,
    }
    tensors = _tables("model.", weights.embeddings(params), c.tie_embeddings)
    tensors["final_logits_bias"] = weights.output_bias(params, c)[None]
    for side, layers in ("encoder", c.encoder_layers), ("decoder", c.decoder_layers):
        settings[f"{side}_layers"], settings[f"{side}_ffn_dim"] = layers, c.d_ff
        settings[f"{side}_attention_heads"] = c.num_heads
        table = np.pad(weights.positions(params[side], c, rows), ((unused, 0), (0, 0)))
        tensors[f"model.{side}.embed_positions.weight"] = table
        for path, (weight, bias) in _bart_stack(params[side], layers, size):
            tensors |= {f"model.{side}.{path}.weight": weight, f"model.{side}.{path}.bias": bias}
    return settings, tensors


def _bart_stack(stack: Params, layers: int, size: int) -> Iterator[tuple[str, tuple[Any, Any]]]:
    def norms(params: Params, names: Mapping[str, str]) -> Iterator[tuple[str, tuple[Any, Any]]]:
        for ours, theirs in names.items():
            if ours in params:
                yield theirs, (params[ours]["gain"], params[ours]["shift"])

    yield from norms(stack, {"embedding_norm": "layernorm_embedding", "final_norm": "layer_norm"})
    for i in range(layers):
        layer, at = stack[f"layer_{i}"], f"layers.{i}"
        for ours, theirs in ("self_attention", "self_attn"), ("cross_attention", "encoder_attn"):
            if ours in layer:
                paths = [f"{at}.{theirs}.{part}_proj" for part in ("q", "k", "v", "out")]
                yield from zip(paths, weights.attention(layer[ours], size), strict=True)
                yield from norms(layer, {f"{ours}_norm": f"{at}.{theirs}_layer_norm"})
        paths = [f"{at}.fc1", f"{at}.fc2"]
        yield from zip(paths, weights.feed_forward(layer["feed_forward"]), strict=True)
        yield from norms(layer, {"feed_forward_norm": f"{at}.final_layer_norm"})


def _t5(params: Params, c: ModelConfig) -> tuple[Settings, Tensors]:
    _needs(
        c,
        norm="pre",
        norm_kind="rms",
        embedding_norm=False,
        attention_bias=False,
        feed_forward_bias=False,
        output_bias=False,
    )
    size = max(c.d_key, c.d_value)
    settings = {
        "model_type": "t5",
        "architectures": ["T5ForConditionalGeneration"],
        "vocab_size": c.vocab_size,
        "d_model": c.d_model,
        "d_ff": c.d_ff,
        "d_kv": size,
        "num_heads": c.num_heads,
        "num_layers": c.encoder_layers,
        "num_decoder_layers": c.decoder_layers,
        "relative_attention_num_buckets": RELATIVE_BUCKETS,
        "relative_attention_max_distance": RELATIVE_REACH,
        "layer_norm_epsilon": c.norm_epsilon,
        "feed_forward_proj": ("gated-" if c.gated else "") + ACTIVATIONS[c.activation],
        "dense_act_fn": ACTIVATIONS[c.activation],
        "tie_word_embeddings": c.tie_embeddings,
        "dropout_rate": c.dropout,
    }
    # T5 never scales its embeddings, and divides its logits by √d when the tables are tied.
    scale = math.sqrt(c.d_model) if c.scale_embeddings else 1.0
    source, target, output = weights.embeddings(params)
    tensors = _tables("", [scale * source, scale * target, output], c.tie_embeddings)
    if c.tie_embeddings:
        params["decoder"]["final_norm"]["gain"] *= math.sqrt(c.d_model) / scale
    for side, layers in ("encoder", c.encoder_layers), ("decoder", c.decoder_layers):
        stack = _t5_stack(params[side], layers, size)
        tensors |= {f"{side}.{path}.weight": weight for path, weight in stack}
    return settings, tensors


def _t5_stack(stack: Params, layers: int, size: int) -> Iterator[tuple[str, np.ndarray]]:
    yield "final_layer_norm", stack["final_norm"]["gain"]
    yield "block.0.layer.0.SelfAttention.relative_attention_bias", stack["relative"]
    attentions = {"self_attention": "SelfAttention", "cross_attention": "EncDecAttention"}
    for i in range(layers):
        layer = stack[f"layer_{i}"]
        for j, name in enumerate(name for name in (*attentions, "feed_forward") if name in layer):
            at, own = f"block.{i}.layer.{j}", layer[name]
            yield f"{at}.layer_norm", layer[f"{name}_norm"]["gain"]
            if name in attentions:
                for part, linear in zip("qkvo", weights.attention(own, size, 1.0), strict=True):
                    yield f"{at}.{attentions[name]}.{part}", linear.weight
            else:
                names = {"w1": "wi_0", "gate": "wi_1"} if "gate" in own else {"w1": "wi"}
                for ours, theirs in (names | {"w2": "wo"}).items():
                    yield f"{at}.DenseReluDense.{theirs}", own[ours].T


def _tables(prefix: str, tables: list[np.ndarray], tied: bool) -> Tensors:
    names = [f"{prefix}encoder.embed_tokens", f"{prefix}decoder.embed_tokens", "lm_head"]
    own = {} if tied else {f"{name}.weight": x for name, x in zip(names, tables, strict=True)}
    return {f"{prefix}shared.weight": tables[0]} | own
