"""Beam search from text to text, by each system, on the same weights.

On the even work every system takes the same number of steps. On a real file each stops by its own
rule and batches as it likes best: the peers sort by length, and their best batch size counts.
"""

import functools
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.speed import harness
from benchmarks.speed.works import BEAMS, EVEN, OURS

PEER_BATCHES = {"cpu": (32, 128), "cuda": (256, 1024)}
SECONDS = 1.5  # Each figure is the median of as many runs as fit, and of at least one.

# From lines and a batch size to translations; and the device memory used so far, in bytes.
System = tuple[Callable[[list[str], int], list[str]], Callable[[], float]]


def _ours(folder: Path, device: str, even: bool) -> System:
    import jax

    import transformer

    translator = transformer.load(folder / "run")
    translator.origin = None  # No warning that the even outputs reach their limit.

    def translate(lines: list[str], _: int) -> list[str]:
        results = translator.n_best(lines, 1, beam_size=BEAMS)
        assert not even or all(len(found.tokens) == EVEN - 1 for [found] in results)
        return [found.text for [found] in results]

    return translate, lambda: (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)


def _ctranslate2(folder: Path, device: str, even: bool, int8: bool = False) -> System:
    import ctranslate2
    import tokenizers

    kind = "int8" if int8 else "float16" if device == "cuda" else "float32"
    # With a file to work through, it too does best with a batch on each core.
    apart = {"inter_threads": os.cpu_count(), "intra_threads": 1}
    threads = apart if device == "cpu" and not even else {}
    model = ctranslate2.Translator(
        str(folder / "ctranslate2"), device, compute_type=kind, **threads
    )
    subwords = tokenizers.Tokenizer.from_file(str(folder / "huggingface" / "tokenizer.json"))
    lengths = {"min_decoding_length": EVEN, "max_decoding_length": EVEN} if even else {}

    def translate(lines: list[str], batch: int) -> list[str]:
        pieces = [one.tokens for one in subwords.encode_batch(lines, add_special_tokens=False)]
        results = model.translate_batch(pieces, max_batch_size=batch, beam_size=BEAMS, **lengths)
        return [subwords.decoder.decode(result.hypotheses[0]) for result in results]

    return translate, lambda: 0


def _transformers(folder: Path, device: str, even: bool) -> System:
    import torch
    import transformers
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(folder / "huggingface")
    model = AutoModelForSeq2SeqLM.from_pretrained(folder / "huggingface", dtype=dtype).to(device)

    def translate(lines: list[str], batch: int) -> list[str]:
        ordered, outputs = sorted(lines, key=len), dict[str, str]()
        for start in range(0, len(lines), batch):
            chosen = ordered[start : start + batch]
            inputs = tokenizer(chosen, return_tensors="pt", padding=True).to(device)
            most = EVEN if even else inputs.input_ids.shape[1] + 50
            ids = model.generate(
                **inputs,
                num_beams=BEAMS,
                early_stopping=True,
                min_new_tokens=most if even else 1,
                max_new_tokens=most,
            )
            outputs |= zip(
                chosen, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True
            )
        return [outputs[line] for line in lines]

    return translate, torch.cuda.max_memory_allocated if device == "cuda" else lambda: 0


SYSTEMS: dict[str, Any] = {
    OURS: _ours,
    "CTranslate2": _ctranslate2,
    "CTranslate2 int8": functools.partial(_ctranslate2, int8=True),
    "transformers": _transformers,
}


def measure(device: str, scratch: str, system: str, name: str, batch: int | None = None) -> None:
    """`batch` sentences of the even work, or with None a real file."""
    folder = Path(scratch, name)
    lines = (folder / "input.txt").read_text("utf-8").split("\n")[:batch]
    if system != OURS:  # Ours adds it by itself.
        prefix = json.loads((folder / "run" / "config.json").read_bytes())["data"]["source_prefix"]
        lines = [prefix + line for line in lines]
    translate, memory = SYSTEMS[system](folder, device, bool(batch))

    def seconds(size: int) -> float:
        began = time.perf_counter()
        translate(lines, size)
        return time.perf_counter() - began

    def median(size: int) -> float:
        times = [seconds(size)]
        while sum(times) < SECONDS:
            times.append(seconds(size))
        return statistics.median(times)

    first = seconds(0) if system == OURS else None
    if system != OURS:
        translate(lines[: batch or 32], batch or 32)
    harness.wait_for_turn()
    best = min(map(median, [len(lines)] if batch or system == OURS else PEER_BATCHES[device]))
    harness.report(
        device,
        sentences_per_second=len(lines) / best,
        compile_seconds=first and first - best,
        memory_gb=memory() / 1e9,
    )
