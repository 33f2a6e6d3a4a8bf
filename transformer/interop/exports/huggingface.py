"""Writes the weights, config, search settings and tokeniser that transformers loads."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save

from transformer.files import write_json
from transformer.interop.exports.architectures import convert
from transformer.interop.exports.readme import write_readme
from transformer.interop.exports.tokenizer import unprinted, write_tokenizer
from transformer.interop.exports.weights import longest_output
from transformer.tasks.translation.predictor import Translator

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
    settings, tensors = convert(translator)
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
