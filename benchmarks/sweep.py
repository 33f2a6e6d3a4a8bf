"""Six trials as one sweep, against six separate commands. Every command starts with cold caches.

python benchmarks/sweep.py [--steps 100]
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import transformer

RATES, SEEDS = ("0.003", "0.01", "0.03"), ("0", "1")


def run_cold(*argv: str) -> tuple[float, int]:
    """The command's seconds, and how many times it compiled the training step."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"TRANSFORMER_CACHE_DIR": cache, "JAX_LOG_COMPILES": "1"}
        env.pop("JAX_COMPILATION_CACHE_DIR", None)
        command, began = [sys.executable, "-m", "transformer", *argv], time.perf_counter()
        log = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stderr
        return time.perf_counter() - began, len(re.findall(r"Compiling jit\(_step\)", log))


def same_weights(a: Path, b: Path) -> bool:
    weights = (transformer.load(run, "last").params for run in (a, b))
    return jax.tree.all(jax.tree.map(np.array_equal, *weights))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    config = "--config=tiny", f"--config.train.steps={parser.parse_args().steps}"
    grid = f"--grid=optimizer.learning_rate={','.join(RATES)}", f"--grid=seed={','.join(SEEDS)}"
    with tempfile.TemporaryDirectory() as scratch:
        swept = Path(scratch, "sweep")
        together, compiled = run_cold("sweep", *config, *grid, f"--workdir={swept}")
        print(f"One sweep: {together:.1f} s; compilations of the step: {compiled}", flush=True)
        costs, equal = [], 0
        for rate, seed in itertools.product(RATES, SEEDS):
            run = Path(scratch, f"learning_rate={rate},seed={seed}")
            own = f"--config.optimizer.learning_rate={rate}", f"--config.seed={seed}"
            costs.append(run_cold("train", *config, *own, f"--workdir={run}"))
            equal += same_weights(run, swept / run.name)
    apart, compiled = map(sum, zip(*costs, strict=True))
    print(f"Six commands: {apart:.1f} s; compilations of the step: {compiled}")
    print(f"Ratio: {together / apart:.2f}. Trials with the same weights, bit for bit: {equal} of 6")


if __name__ == "__main__":
    main()
