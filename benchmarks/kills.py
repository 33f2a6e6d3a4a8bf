"""Kills a run at random moments, and checks that it ends as an unbroken one does, bit for bit.

python -m benchmarks.kills [--kills 20] [--seed 0]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

import transformer
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics

FLAGS = (
    "--config=tiny",
    "--config.model.dropout=0.1",
    "--config.train.ema_decay=0.9",
    "--config.train.steps=400",
    "--config.train.log_every=7",
    "--config.train.checkpoint_every=5",
    "--config.train.eval_every=100",
)


def train_with_kills(
    flags: Sequence[str], workdir: Path, kills: int, seed: int, reach: float
) -> list[int]:
    """Runs to the end, and gives the last saved step after each kill.

    Every third kill falls in the set-up. The others fall up to `reach` seconds into training.
    """
    command = [sys.executable, "-m", "transformer", "train", *flags, f"--workdir={workdir}"]
    rng, saved = random.Random(seed), []
    for kill in range(kills):
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            if kill % 3:
                next(line for line in process.stderr or () if line.startswith(b"Compiled"))
            time.sleep(rng.uniform(0, reach if kill % 3 else 4))
            process.kill()
        saved.append(max(RunFolder(workdir).checkpoints.steps(), default=0))
    subprocess.run(command, check=True, capture_output=True)
    return saved


def outcome(run: Path) -> Any:
    """The metrics but for timings, and the bytes of every checkpoint's weights."""
    records = read_metrics(run / "metrics.jsonl")
    weights = {
        step: [
            x.tobytes() for x in jax.tree.leaves(jax.device_get(transformer.load(run, step).params))
        ]
        for step in RunFolder(run).checkpoints.steps()
    }
    return [record | {"train/tokens_per_second": None} for record in records], weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        train_with_kills(FLAGS, whole, 0, args.seed, 0)
        saved = train_with_kills(FLAGS, broken, args.kills, args.seed, reach=2.5)
        print("The last saved step after each kill:", *saved)
        if outcome(whole) != outcome(broken):
            sys.exit("The runs differ.")
        print("Weights and metrics are those of the unbroken run, bit for bit.")


if __name__ == "__main__":
    main()
