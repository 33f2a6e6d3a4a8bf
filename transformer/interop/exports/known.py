"""The fields and weights that the exporters know. Any other would export as a different model."""

import re
from typing import Any

import jax

from transformer.config import default_config, flatten
from transformer.errors import require
from transformer.interop.names import ACTIVATIONS
from transformer.models.transformer import Transformer
from transformer.tasks.translation.predictor import Translator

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
REMEDY = "Teach it to the exporters, and then list it in transformer/interop/exports/known.py."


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
