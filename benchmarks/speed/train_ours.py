"""Our training, timed by its own log: the real loop, with loading, logging and a checkpoint."""

import logging
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.speed import corpus, harness
from transformer import train_and_evaluate
from transformer.console import log
from transformer.runtime import prepare_runtime

WARM_UP, CLEAN, SAVING = 3, 5, 4  # Windows: left out, timed alone, and timed after a checkpoint.


def measure(
    device: str,
    scratch: str,
    size: str,
    tokens: int,
    lengths: str,
    window: int,
    kernels: str = "hopper",
) -> None:
    prepare_runtime()
    config, workdir = corpus.config_for(size), Path(tempfile.mkdtemp(dir=scratch))
    usual_interval, examples = config.train.checkpoint_every, corpus.examples(config, lengths)
    config.train.update(batch_tokens=tokens, log_every=window, eval_every=config.train.steps)
    config.train.checkpoint_every = (WARM_UP + CLEAN) * window
    config.model.kernels = kernels if device == "cuda" else "auto"
    rows = examples.train.take(np.arange(len(examples.train)))[1]
    real_tokens, began = tokens * (rows.segments > 0).mean(), time.perf_counter()

    records: list[dict[str, float]] = []
    compile_seconds = 0.0

    def on_metrics(record: dict[str, float]) -> None:
        records.append(record)
        if len(records) < WARM_UP + CLEAN + SAVING:
            return
        seconds = [real_tokens / record["train/tokens_per_second"] for record in records[WARM_UP:]]
        step = statistics.median(seconds[:CLEAN])
        # What the checkpoint cost is charged to each step at the preset's own interval.
        saving = max(0, window * sum(s - step for s in seconds[CLEAN:]))
        harness.report(
            device,
            tokens_per_second=real_tokens / (step + saving / usual_interval),
            checkpoint_seconds=saving,
            compile_seconds=compile_seconds,
            memory_gb=records[-1].get("train/peak_memory_gb"),
        )

    def when_compiled(record: logging.LogRecord) -> bool:
        nonlocal compile_seconds
        if record.getMessage().startswith("Compiled"):
            compile_seconds = time.perf_counter() - began
            harness.wait_for_turn()
        return record.getMessage().startswith("Using")

    log.addFilter(when_compiled)
    with mock.patch("transformer.tasks.translation.data.prepare", return_value=examples):
        train_and_evaluate(config, workdir, on_metrics)
