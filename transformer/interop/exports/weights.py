"""The fields and weights that the exporters know, in the layout that their formats share.

A model with any other would export as a different model, so it is refused.
"""

import math
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from transformer.config import default_config, flatten
from transformer.errors import require
from transformer.interop.names import ACTIVATIONS, BIASES
from transformer.models.config import ModelConfig
from transformer.models.positions import sinusoids
from transformer.models.transformer import Transformer
from transformer.tasks.translation.predictor import Translator

Params = dict[str, Any]
# Both exporters express these values of each choice, or refuse them by name.
CHOICES = {
    "layer": ("standard",),
    "norm": ("post", "pre"),
    "norm_kind": ("layer", "rms"),
    "positions": ("sinusoidal", "sinusoidal_halves", "learned", "rotary", "relative"),
    "activation": tuple(ACTIVATIONS),
}
# They express the first of these fields. Those from `dropout` on do not change a translation.
FIELDS = """
    vocab_size d_model d_ff num_heads d_key d_value encoder_layers decoder_layers norm_epsilon
    max_positions gated tie_embeddings scale_embeddings embedding_norm attention_bias
    feed_forward_bias output_bias
    dropout attention_dropout token_types dtype kernels remat order smoothing add_k bahdanau
""".split()  # noqa: SIM905
NORM = "(gain|shift)"
WEIGHTS = re.compile(
    rf"""embeddings/(shared|source|target|output|bias)
    |(encoder|decoder)/(positions|relative|(embedding|final)_norm/{NORM}|layer_\d+/(
        (self_attention|cross_attention|feed_forward)_norm/{NORM}
        |(self|cross)_attention/(query|key|value|output)(_bias)?
        |feed_forward/(w1|b1|w2|b2|gate)
    ))""",
    re.VERBOSE,
)
REMEDY = "Teach it to the exporters, and then list it in transformer/interop/exports/weights.py."


def check_known(translator: Translator) -> None:
    """Refuses a class, a field, a value or a weight that no exporter knows."""
    model, defaults = translator.model, flatten(default_config().model)
    require(
        type(model) is Transformer,
        f"Only a Transformer can be exported, not the {type(model).__name__} of "
        f"model.architecture={translator.config.model.architecture}.",
    )
    fields: dict[str, Any] = vars(model.config) | flatten(translator.config.model)
    for name, value in fields.items():
        # A new field's default leaves the model as it was.
        is_default = name in defaults and value == defaults[name]
        is_known = value in CHOICES[name] if name in CHOICES else name in FIELDS or is_default
        require(is_known, f"No format can express model.{name}={value}. {REMEDY}")
    for path, _ in jax.tree.leaves_with_path(translator.params):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        require(bool(WEIGHTS.fullmatch(name)), f"No format has the weight {name}. {REMEDY}")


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
