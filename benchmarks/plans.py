"""Holds `transformer plan` against itself and against a GPU.

    python -m benchmarks.plans              the compiler's memory beside the estimate, and the time
    python -m benchmarks.plans --measure    the plan beside the peak that training reaches here

The first needs the `cuda` extra. The second needs a GPU, and newstest/ under TRANSFORMER_DATA_DIR.
"""

import argparse
import contextlib
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from transformer.cards import CARDS

DECODER = {"task": "language_model", "data.corpus": "shakespeare", "model.dropout": 0}
DECODER |= {"model.norm": "pre", "train.batch_tokens": 2**19}
GPT2 = DECODER | {"data.vocab_size": 50_304, "data.max_length": 1024, "model.activation": "gelu"}
GPT2 |= {"model.d_model": 768, "model.d_ff": 3072, "model.num_heads": 12}
GPT2 |= {"model.decoder_layers": 12}
LLAMA = DECODER | {"data.vocab_size": 32_000, "data.max_length": 2048, "model.activation": "swish"}
LLAMA |= {"model.d_model": 4096, "model.d_ff": 11_008, "model.num_heads": 32, "model.gated": True}
LLAMA |= {"model.decoder_layers": 32, "model.positions": "rotary", "model.tie_embeddings": False}
CASES: list[tuple[str, str, str, dict[str, Any]]] = [
    ("base", "base", "t4", {}),
    ("base", "base", "rtx4090", {}),
    ("base", "base", "a100", {}),
    ("base", "base", "h100", {}),
    ("base, our kernels", "base", "h100", {"model.kernels": "hopper"}),
    ("base", "base", "h100x8", {}),
    ("big", "big", "t4", {}),
    ("big", "big", "h100", {}),
    ("a 124M decoder", "base", "a100", GPT2),
    ("a 7B decoder", "base", "h100x8", LLAMA),
    ("a 7B decoder, fsdp 8", "base", "h100x8", LLAMA | {"mesh.fsdp": 8}),
]


def plan(config: str, hardware: str, fields: dict[str, Any], *flags: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "transformer", "plan", f"--config={config}", "--json", *flags]
    command += [f"--hardware={hardware}", *(f"--config.{k}={v}" for k, v in fields.items())]
    return json.loads(subprocess.check_output(command))


def compare() -> None:
    print("| Model | Cards | Type | Micro-batches | Compiled, GB | Estimate, GB | Fits | Seconds |")
    print("|---|---|---|--:|--:|--:|---|--:|")
    for title, config, hardware, fields in CASES:
        began = time.perf_counter()
        found = plan(config, hardware, fields)
        seconds = time.perf_counter() - began
        if found["memory_source"] != "compiler":
            sys.exit("XLA did not compile the step. Install the `cuda` extra.")
        estimate = plan(config, hardware, fields, "--estimate")["memory_gb"]
        print(
            f"| {title} | {hardware} | {found['dtype']} | {found['micro_batches']} "
            f"| {found['memory_gb']:.1f} | {estimate:.1f} | {'yes' if found['fits'] else 'no'} "
            f"| {seconds:.0f} |"
        )


class Enough(Exception):
    """Ends a training before it evaluates, which would raise the peak."""


def train(size: str, kernels: str) -> tuple[str, dict[str, Any], float | None]:
    """The device's name, the fields that shape the step, and its peak memory after three steps."""
    import jax

    from benchmarks.speed.corpus import config_for
    from transformer import train_and_evaluate
    from transformer.config.usage import effective_fields
    from transformer.runs.folder import RunFolder

    config, records = config_for(size), []
    config.model.kernels, config.train.log_every = kernels, 3
    if size == "toy":
        config.train.batch_tokens = 256

    def stop(record: dict[str, Any]) -> None:
        records.append(record)
        raise Enough

    with tempfile.TemporaryDirectory() as workdir:
        with contextlib.suppress(Enough):
            train_and_evaluate(config, workdir, stop)
        run = RunFolder.open(workdir)
        fields = effective_fields(run.config()) | {"data.vocab_size": run.assets().size}
    return jax.devices()[0].device_kind, fields, records[0].get("train/peak_memory_gb")


def measure(rehearse: bool) -> None:
    print("| Model | Kernels | Card | Planned, GB | Measured, GB |\n|---|---|---|--:|--:|")
    cases = [("base", "auto"), ("base", "hopper"), ("big", "auto")]
    for size, kernels in [("toy", "auto")] if rehearse else cases:
        # A process's peak never falls, so each training has its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            kind, fields, peak = pool.submit(train, size, kernels).result()
        card = next((name for name in CARDS if CARDS[name].kind == kind), "h100")
        planned = plan("base", card, fields)
        measured = "none on a CPU" if peak is None else f"{peak:.2f}"
        figure = f"{planned['memory_gb']:.2f} ({planned['memory_source']}, for {card})"
        print(f"| {size} | {kernels} | {kind} | {figure} | {measured} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--measure", action="store_true", help="train on the GPU that is here")
    parser.add_argument("--rehearse", action="store_true", help="with --measure: tiny, on a CPU")
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.rehearse)
    else:
        compare()
