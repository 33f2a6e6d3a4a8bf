"""Writes the weights, config, search settings and tokeniser that transformers loads."""

import math
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from safetensors.numpy import save

from transformer.errors import require
from transformer.files import write_json
from transformer.interop import names
from transformer.interop.exports.readme import write_readme
from transformer.interop.exports.tokenizer import unprinted, write_tokenizer
from transformer.interop.exports.weights import Params, longest_output, torch_layout
from transformer.models.config import ModelConfig
from transformer.models.weights import ParameterSpec
from transformer.plugins import TASKS
from transformer.tasks.translation.predictor import Translator
from transformer.training.parameters import specs_of

Settings = dict[str, Any]
Tensors = dict[str, np.ndarray]

INSTEAD = "Export to ctranslate2 instead."
# The model type, the class, and the unused rows at the top of a table of positions, for each
# model.norm and model.embedding_norm.
BART_FAMILY = {
    ("post", False): ("marian", "MarianMTModel", 0),
    ("pre", False): ("pegasus", "PegasusForConditionalGeneration", 0),
    ("post", True): ("bart", "BartForConditionalGeneration", 2),
    ("pre", True): ("mbart", "MBartForConditionalGeneration", 2),
}
SEARCH = """\
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

model = AutoModelForSeq2SeqLM.from_pretrained(".")
tokenizer = AutoTokenizer.from_pretrained(".")


def search(sources, beam_size):
    inputs = tokenizer(sources, padding=True, return_tensors="pt")
    longest = inputs.input_ids.shape[1]
    if longest > {max_input} + 1:
        raise ValueError("A source has over {max_input} tokens. Split it.")
    limit = min(longest + {extra_length}, {max_output})
    outputs = model.generate(**inputs, num_beams=beam_size, max_length=1 + limit).tolist()
    return [tokenizer.decode([i for i in ids[1:] if i not in {unprinted}]) for ids in outputs]
"""


def write(translator: Translator, folder: Path) -> None:
    vocabulary, config = translator.vocabulary, translator.config
    is_prepared = write_tokenizer(translator, folder)
    settings, tensors = _convert(translator)
    ids = {
        "pad_token_id": vocabulary.pad_id,
        "bos_token_id": vocabulary.bos_id,
        "eos_token_id": vocabulary.eos_id,
        "decoder_start_token_id": vocabulary.bos_id,
        "forced_eos_token_id": vocabulary.eos_id,
    }
    search = {
        "num_beams": config.decode.beam_size,
        "suppress_tokens": list(vocabulary.unwritable),
        "begin_suppress_tokens": [vocabulary.eos_id],
        "max_length": longest_output(translator),
    }
    if config.decode.beam_size > 1:  # With one beam, transformers refuses to save this.
        search["length_penalty"] = config.decode.length_penalty
    write_json(folder / "config.json", settings | ids)
    write_json(folder / "generation_config.json", ids | search)
    tensors = {name: np.ascontiguousarray(x) for name, x in tensors.items()}
    (folder / "model.safetensors").write_bytes(save(tensors, metadata={"format": "pt"}))
    write_readme(translator, folder, SEARCH, is_prepared, unprinted=unprinted(vocabulary))


def _convert(translator: Translator) -> tuple[Settings, Tensors]:
    """Returns the settings and the tensors of the architecture that computes the same function."""
    c, params = translator.model.config, translator.params
    require(
        c.positions != "rotary",
        f"Marian, BART and T5 in transformers have no model.positions=rotary. {INSTEAD}",
    )
    if c.positions == "relative":
        return _t5(params, c)
    if c.positions == "sinusoidal":
        params = _sines_first(params, translator)
        c = c.replace(positions="sinusoidal_halves")
    return _bart(params, c, longest_output(translator))


def _require_fields(c: ModelConfig, **values: Any) -> None:
    differing = [name for name, value in values.items() if getattr(c, name) != value]
    wrong = [f"model.{name}={values[name]}, not {getattr(c, name)}" for name in differing]
    kind = "relative" if c.positions == "relative" else "absolute"
    require(not wrong, f"With {kind} positions, transformers needs {'; '.join(wrong)}. {INSTEAD}")


def _sines_first(params: Params, translator: Translator) -> Params:
    """Reorders the model's features, so that the sines and the cosines lie in two halves.

    A stored table would not do: Marian makes its own afresh whenever it is saved and loaded.
    """
    order = np.arange(translator.model.config.d_model).reshape(-1, 2).T.ravel()
    specs = specs_of(TASKS["translation"].objective(translator.config, translator.vocabulary))

    def reordered(x: np.ndarray, spec: ParameterSpec) -> np.ndarray:
        return x.take(order, spec.names.index("embed")) if "embed" in spec.names else x

    return jax.tree.map(reordered, jax.device_get(params), specs)


def _bart(params: Params, c: ModelConfig, rows: int) -> tuple[Settings, Tensors]:
    size = c.d_model // c.num_heads
    require(
        c.d_model % c.num_heads == 0,
        f"transformers needs model.num_heads to divide model.d_model. {INSTEAD}",
    )
    _require_fields(c, norm_kind="layer", norm_epsilon=1e-5, gated=False)
    _require_fields(c, d_key=min(c.d_key, size), d_value=min(c.d_value, size))
    kind, name, unused = BART_FAMILY[c.norm, c.embedding_norm]
    require(
        kind != "marian" or c.positions != "learned",
        "With model.norm=post, transformers keeps model.positions=learned only in BART, which "
        f"needs model.embedding_norm=True: Marian drops them when it is saved. {INSTEAD}",
    )
    settings = _settings(c, names.BART_FIELDS) | {
        "model_type": kind,
        "architectures": [name],
        "decoder_ffn_dim": c.d_ff,
        "decoder_attention_heads": c.num_heads,
        "max_position_embeddings": rows,
        "activation_function": names.ACTIVATIONS[c.activation],
        "dropout": c.dropout,
        "attention_dropout": c.attention_dropout,
    }
    params = torch_layout(params, c, rows, size)
    for stack in params["encoder"], params["decoder"]:
        stack["positions"] = np.pad(stack["positions"], ((unused, 0), (0, 0)))
    tensors = _tensors(params, names.BART_STACKS, "model.")
    return settings, tensors | {"final_logits_bias": params["embeddings"]["bias"][None]}


def _t5(params: Params, c: ModelConfig) -> tuple[Settings, Tensors]:
    lacking = dict.fromkeys(("embedding_norm", "attention_bias", "output_bias"), False)
    _require_fields(c, **names.T5_ARCHITECTURE, **lacking)
    size = max(c.d_key, c.d_value)
    activation = names.ACTIVATIONS[c.activation]
    settings = _settings(c, names.T5_FIELDS) | {
        "model_type": "t5",
        "architectures": ["T5ForConditionalGeneration"],
        "d_kv": size,
        "num_decoder_layers": c.decoder_layers,
        "feed_forward_proj": f"gated-{activation}" if c.gated else activation,
        "dense_act_fn": activation,
        "dropout_rate": c.dropout,
        **names.T5_BUCKETS,
    }
    params = torch_layout(params, c, 0, size, scales_scores=False)
    # T5 never scales its embeddings, and divides its logits by √d when the tables are tied.
    scale = math.sqrt(c.d_model) if c.scale_embeddings else 1.0
    params["embeddings"] |= {x: scale * params["embeddings"][x] for x in ("source", "target")}
    if c.tie_embeddings:
        params["decoder"]["final_norm"]["gain"] *= math.sqrt(c.d_model) / scale
    # T5 has no biases, and numbers its first matrix only where there is a gate.
    return settings, {
        name if c.gated else name.replace("wi_0", "wi"): tensor
        for name, tensor in _tensors(params, names.T5_STACKS).items()
        if not name.endswith(".bias")
    }


def _settings(c: ModelConfig, fields: dict[str, str]) -> Settings:
    copied = {theirs: getattr(c, ours.removeprefix("model.")) for ours, theirs in fields.items()}
    return copied | {"vocab_size": c.vocab_size, "tie_word_embeddings": c.tie_embeddings}


def _tensors(params: Params, stacks: dict[str, str], prefix: str = "") -> Tensors:
    """Returns the embedding tables and the two stacks' weights, by their names in transformers."""
    tables = params["embeddings"]
    tensors = {f"{prefix}shared.weight": tables["source"]}
    if "shared" not in tables:
        tensors[f"{prefix}encoder.embed_tokens.weight"] = tables["source"]
        tensors[f"{prefix}decoder.embed_tokens.weight"] = tables["target"]
        tensors["lm_head.weight"] = tables["output"]
    for path, tensor in flatten_dict(params, sep="/").items():
        if name := stacks.get(re.sub(r"layer_\d+", "layers", path)):
            tensors[prefix + name.split("|")[0].format(*re.findall(r"layer_(\d+)", path))] = tensor
    return tensors
