"""CTranslate2's format, through its own description of a Transformer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs

from transformer.data.tokenizers import subwords
from transformer.interop.exports import weights
from transformer.interop.exports.readme import write_readme
from transformer.interop.exports.tokenizer import unknown_piece, unprinted, write_tokenizer
from transformer.interop.exports.weights import Linear, Params
from transformer.models.config import ModelConfig
from transformer.models.positions import RELATIVE_REACH
from transformer.tasks.translation.predictor import Translator

ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "gelu_tanh": specs.Activation.GELUTanh,
    "swish": specs.Activation.SWISH,
}
NEVER = -1e4  # A logit's bias that no model overcomes, and that float16 holds.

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
        length_penalty={decode.length_penalty},
        max_input_length=0,
        max_decoding_length=min(longest + {decode.extra_length}, {max_output} - 1),
    )
    return [join(result.hypotheses[0]) for result in results]
"""
SENTENCEPIECE = f"""\
import sentencepiece

subwords = sentencepiece.SentencePieceProcessor(model_file="{subwords.FILE}")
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
    if type(vocabulary) is subwords.Subwords:
        (folder / subwords.FILE).write_bytes(vocabulary.files()[subwords.FILE])
        tokenizer, is_prepared = SENTENCEPIECE, False
    else:
        is_prepared = write_tokenizer(translator, folder)
        tokenizer = AUTO_TOKENIZER.format(unprinted=unprinted(vocabulary))
    spec = _model(translator)
    pieces = vocabulary.pieces(range(vocabulary.size))
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.bos_token = spec.config.decoder_start_token = pieces[vocabulary.bos_id]
    spec.config.eos_token, spec.config.add_source_eos = pieces[vocabulary.eos_id], True
    spec.config.unk_token = unknown_piece(vocabulary) or spec.config.unk_token
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    code = SEARCH.format(
        tokenizer=tokenizer,
        decode=translator.config.decode,
        max_input=translator.max_input,
        max_output=weights.longest_output(translator),
    )
    write_readme(translator, folder, code, is_prepared=is_prepared)


def _model(translator: Translator) -> Any:
    c, params = translator.model.config, weights.on_host(translator.params)
    options = {
        "num_heads": c.num_heads,
        "head_dim": max(c.d_key, c.d_value),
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
    for spec, name in (encoder, "encoder"), (decoder, "decoder"):
        _stack(spec, params[name], c, weights.longest_output(translator))

    source, target, output = weights.embeddings(params)
    encoder.embeddings[0].weight, decoder.embeddings.weight = source, target
    # The format stores no search settings, so the ban on these tokens goes into the weights.
    bias = weights.output_bias(params, c)
    bias[list(translator.vocabulary.unwritable)] = NEVER
    decoder.projection.weight, decoder.projection.bias = output, bias
    model = specs.TransformerSpec(encoder, decoder)
    model.config.layer_norm_epsilon = c.norm_epsilon
    return model


def _stack(spec: Any, params: Params, c: ModelConfig, rows: int) -> None:
    spec.scale_embeddings = c.scale_embeddings
    if c.positions not in ("rotary", "relative"):
        spec.position_encodings.encodings = weights.positions(params, c, rows)
    if c.embedding_norm:
        _norm(spec.layernorm_embedding, params["embedding_norm"])
    if c.norm == "pre":
        _norm(spec.layer_norm, params["final_norm"])
    for i, layer in enumerate(spec.layer):
        _layer(layer, params[f"layer_{i}"], max(c.d_key, c.d_value))
        if c.positions == "relative":
            layer.self_attention.relative_attention_bias = params["relative"]
            layer.self_attention.relative_attention_max_distance = np.int32(RELATIVE_REACH)


def _layer(spec: Any, params: Params, head_size: int) -> None:
    q, k, v, output = weights.attention(params["self_attention"], head_size)
    _linears(spec.self_attention.linear, [q, k, v], [output])
    _norm(spec.self_attention.layer_norm, params["self_attention_norm"])
    if "cross_attention" in params:
        q, k, v, output = weights.attention(params["cross_attention"], head_size)
        _linears(spec.attention.linear, [q], [k, v], [output])
        _norm(spec.attention.layer_norm, params["cross_attention_norm"])
    first, second = weights.feed_forward(params["feed_forward"])
    _linears([spec.ffn.linear_0, spec.ffn.linear_1], [first], [second])
    if (gate := params["feed_forward"].get("gate")) is not None:
        _linears([spec.ffn.linear_0_noact], [weights.linear(gate, None)])
    _norm(spec.ffn.layer_norm, params["feed_forward_norm"])


def _linears(linear_specs: Sequence[Any], *groups: Sequence[Linear]) -> None:
    """Each group of projections becomes one product."""
    for spec, group in zip(linear_specs, groups, strict=True):
        spec.weight, bias = map(np.concatenate, zip(*group, strict=True))
        if bias.any():
            spec.bias = bias


def _norm(spec: Any, params: Params) -> None:
    spec.gamma = params["gain"]
    if "shift" in params:
        spec.beta = params["shift"]
