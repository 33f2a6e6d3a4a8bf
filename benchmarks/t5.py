"""Imported t5-small against transformers' `generate`: BLEU and time, on the same search.

    python benchmarks/t5.py PATH/newstest2014

The path is a prefix of English and German files. The length penalty is 0, the one value that
means the same in both. Our time includes compiling, from an empty cache; neither includes loading.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sacrebleu

import transformer
from transformer.tasks.translation.data import RECORDS

MODEL = "google-t5/t5-small"


def peer(ours: Any, beams: int, batch_size: int) -> Callable[[list[str]], list[str]]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()
    prefix, extra = ours.config.data.source_prefix, ours.config.decode.extra_length

    def translate(lines: list[str]) -> list[str]:
        ids = tokenizer([prefix + line for line in lines]).input_ids
        order = sorted(range(len(lines)), key=lambda i: len(ids[i]))
        found: dict[int, str] = {}
        for start in range(0, len(order), batch_size):
            chosen = order[start : start + batch_size]
            batch = tokenizer.pad({"input_ids": [ids[i] for i in chosen]}, return_tensors="pt")
            limit = batch.input_ids.shape[1] + extra
            outputs = model.generate(
                **batch, num_beams=beams, length_penalty=0.0, max_new_tokens=limit
            )
            dropped = tokenizer.pad_token_id, tokenizer.eos_token_id
            texts = [tokenizer.decode([i for i in x if i not in dropped]) for x in outputs.tolist()]
            found |= dict(zip(chosen, texts, strict=True))
        return [found[i] for i in range(len(lines))]

    return translate


def main(args: argparse.Namespace, scratch: Path) -> None:
    os.environ["TRANSFORMER_CACHE_DIR"] = str(scratch / "cache")
    from transformer.interop.imports import import_model

    import_model(MODEL, scratch / "run", {"model.dtype": "float32"})
    ours = transformer.load(scratch / "run")
    pairs = list(itertools.islice(RECORDS.locate(ours.config.data, args.data), args.lines))
    sources, references = map(list, zip(*pairs, strict=True))
    systems = {
        "ours": lambda lines: ours.translate(lines, beam_size=args.beam_size, length_penalty=0.0),
        "transformers": peer(ours, args.beam_size, args.batch_size),
    }
    outputs = []
    for name, translate in systems.items():
        began = time.perf_counter()
        outputs.append(translate(sources))
        seconds = time.perf_counter() - began
        bleu = sacrebleu.corpus_bleu(outputs[-1], [references]).score
        print(f"{name:<13} BLEU {bleu:.2f}  {seconds:.1f} s", flush=True)
    same = sum(a == b for a, b in zip(*outputs, strict=True))
    print(f"{same} of {len(sources)} translations are the same.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="SPEC")
    parser.add_argument("--lines", type=int, default=500)
    parser.add_argument("--beam-size", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=32, help="of transformers")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
