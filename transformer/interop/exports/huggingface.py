"""The files that Hugging Face transformers loads: weights, config, search settings, tokeniser."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save

from transformer.interop.exports import architectures, weights
from transformer.interop.exports.tokenizer import write_tokenizer
from transformer.runs.files import write_json
from transformer.tasks.translation.translator import Translator

README = """\
Run this in the model's folder:

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

model = AutoModelForSeq2SeqLM.from_pretrained(".")
tokenizer = AutoTokenizer.from_pretrained(".")


def translate(lines, beam_size={decode.beam_size}):
    sources = tokenizer([{prefix!r} + line for line in lines], padding=True, return_tensors="pt")
    limit = sources.input_ids.shape[1] + 1 + {decode.extra_length}
    outputs = model.generate(**sources, num_beams=beam_size, max_length=limit)
    texts = tokenizer.batch_decode(outputs, skip_special_tokens=True)
    return [text if line.strip() else "" for line, text in zip(lines, texts)]
```
"""


def write(translator: Translator, folder: Path) -> None:
    vocabulary, config = translator.vocabulary, translator.config
    write_tokenizer(translator, folder)
    settings, tensors = architectures.convert(translator)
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
        "max_length": weights.longest_output(translator),
    }
    if config.decode.beam_size > 1:  # With one beam, transformers refuses to save this.
        search["length_penalty"] = config.decode.length_penalty
    write_json(folder / "config.json", settings | ids)
    write_json(folder / "generation_config.json", ids | search)
    tensors = {name: np.ascontiguousarray(x) for name, x in tensors.items()}
    (folder / "model.safetensors").write_bytes(save(tensors, metadata={"format": "pt"}))
    readme = README.format(decode=config.decode, prefix=config.data.source_prefix)
    (folder / "README.md").write_text(readme, "utf-8")
