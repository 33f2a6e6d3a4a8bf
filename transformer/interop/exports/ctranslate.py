"""Writes CTranslate2's format, by filling in its specification of a Transformer."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs

from transformer.data.tokenizers.vocabulary import SUBWORDS_FILE, Subwords
from transformer.interop.exports.readme import write_readme
from transformer.interop.exports.tokenizer import unknown_piece, unprinted, write_tokenizer
from transformer.interop.exports.weights import Params, longest_output, torch_layout
from transformer.interop.names import BIASES
from transformer.models.config import ModelConfig
from transformer.models.positions import RELATIVE_REACH
from transformer.tasks.translation.predictor import Translator

ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "gelu_tanh": specs.Activation.GELUTanh,
    "swish": specs.Activation.SWISH,
}
NEVER = -1e4  # No model overcomes this bias on a logit, and float16 holds it.

SEARCH = """\
import ctranslate2
{tokenizer}
model = ctranslate2.Translator(".")


def search(sources, beam_size):
    inputs = [split(source) for source in sources]
    longest = max(map(len, inputs))
    if longest > {max_input}:
        raise ValueError("A source has over {max_input} tokens. Split it.")
    results = model.translate_batch(
        inputs,
        max_batch_size=64,
        beam_size=beam_size,
        length_penalty={length_penalty},
        max_input_length=0,
        max_decoding_length=min(longest + {extra_length}, {max_output} - 1),
    )
    return [join(result.hypotheses[0]) for result in results]
"""
SENTENCEPIECE = f"""\
import sentencepiece

subwords = sentencepiece.SentencePieceProcessor(model_file="{SUBWORDS_FILE}")
split = lambda text: subwords.encode(text, out_type=str)
join = subwords.decode"""
AUTO_TOKENIZER = """\
import transformers

tokenizer = transformers.AutoTokenizer.from_pretrained(".")
split = lambda text: tokenizer.convert_ids_to_tokens(tokenizer.encode(text)[:-1])
join = lambda pieces: tokenizer.decode(
    [i for i in tokenizer.convert_tokens_to_ids(pieces) if i not in {unprinted}]
)"""


def write(translator: Translator, folder: Path, quantization: str) -> None:
    vocabulary = translator.vocabulary
    if type(vocabulary) is Subwords:
        (folder / SUBWORDS_FILE).write_bytes(vocabulary.files()[SUBWORDS_FILE])
        is_prepared = False
        tokenizer = SENTENCEPIECE
    else:
        is_prepared = write_tokenizer(translator, folder)
        tokenizer = AUTO_TOKENIZER.format(unprinted=unprinted(vocabulary))
    spec = _model(translator)
    pieces = vocabulary.pieces(range(vocabulary.size))
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.bos_token = spec.config.decoder_start_token = pieces[vocabulary.bos_id]
    spec.config.eos_token = pieces[vocabulary.eos_id]
    spec.config.add_source_eos = True
    spec.config.unk_token = unknown_piece(vocabulary) or spec.config.unk_token
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    write_readme(translator, folder, SEARCH, is_prepared, tokenizer=tokenizer)


def _model(translator: Translator) -> Any:
    c = translator.model.config
    head_size = max(c.d_key, c.d_value)
    params = torch_layout(translator.params, c, longest_output(translator), head_size)
    options = {
        "num_heads": c.num_heads,
        "head_dim": head_size,
        "pre_norm": c.norm == "pre",
        "rms_norm": c.norm_kind == "rms",
        "activation": ACTIVATIONS[c.activation],
        "ffn_glu": c.gated,
        "layernorm_embedding": c.embedding_norm,
        "relative_attention_bias": c.positions == "relative",
        "rotary_dim": c.d_key if c.positions == "rotary" else None,
        "rotary_interleave": False,
    }
    encoder = specs.TransformerEncoderSpec(c.encoder_layers, **options)
    decoder = specs.TransformerDecoderSpec(c.decoder_layers, **options)
    _stack(encoder, params["encoder"], c)
    _stack(decoder, params["decoder"], c)

    tables = params["embeddings"]
    encoder.embeddings[0].weight, decoder.embeddings.weight = tables["source"], tables["target"]
    # The format stores no search settings, so the ban on these tokens goes into the weights.
    tables["bias"][list(translator.vocabulary.unwritable)] = NEVER
    decoder.projection.weight, decoder.projection.bias = tables["output"], tables["bias"]
    model = specs.TransformerSpec(encoder, decoder)
    model.config.layer_norm_epsilon = c.norm_epsilon
    return model


def _stack(spec: Any, params: Params, c: ModelConfig) -> None:
    spec.scale_embeddings = c.scale_embeddings
    if "positions" in params:
        spec.position_encodings.encodings = params["positions"]
    if c.embedding_norm:
        _norm(spec.layernorm_embedding, params["embedding_norm"])
    if c.norm == "pre":
        _norm(spec.layer_norm, params["final_norm"])
    for i, layer in enumerate(spec.layer):
        _layer(layer, params[f"layer_{i}"])
        if c.positions == "relative":
            layer.self_attention.relative_attention_bias = params["relative"]
            layer.self_attention.relative_attention_max_distance = np.int32(RELATIVE_REACH)


def _layer(spec: Any, params: Params) -> None:
    _linear(spec.self_attention.linear[0], params["self_attention"], "query", "key", "value")
    _linear(spec.self_attention.linear[1], params["self_attention"], "output")
    _norm(spec.self_attention.layer_norm, params["self_attention_norm"])
    if "cross_attention" in params:
        _linear(spec.attention.linear[0], params["cross_attention"], "query")
        _linear(spec.attention.linear[1], params["cross_attention"], "key", "value")
        _linear(spec.attention.linear[2], params["cross_attention"], "output")
        _norm(spec.attention.layer_norm, params["cross_attention_norm"])
    _linear(spec.ffn.linear_0, params["feed_forward"], "w1")
    _linear(spec.ffn.linear_1, params["feed_forward"], "w2")
    if "gate" in params["feed_forward"]:
        _linear(spec.ffn.linear_0_noact, params["feed_forward"], "gate")
    _norm(spec.ffn.layer_norm, params["feed_forward_norm"])


def _linear(spec: Any, params: Params, *matrices: str) -> None:
    """Joins these matrices into one linear layer."""
    spec.weight = np.concatenate([params[name] for name in matrices])
    bias = np.concatenate([params[BIASES[name]] for name in matrices])
    if bias.any():
        spec.bias = bias


def _norm(spec: Any, params: Params) -> None:
    spec.gamma = params["gain"]
    if "shift" in params:
        spec.beta = params["shift"]
