"""What a user reads when training ends."""

import os
import re
from pathlib import Path

from transformer.data.corpora.named import corpus_of
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics
from transformer.tasks import find_task

SAMPLES = "samples.txt"  # A few dev outputs of the best checkpoint.


def summary(workdir: Path) -> str:
    """A few outputs, the best dev score, and the command to try next."""
    folder = RunFolder.open(workdir)
    config, [best] = folder.config(), folder.checkpoints.choose("best")
    task, samples = find_task(config.task), folder.path / SAMPLES
    record = next((r for r in read_metrics(folder.metrics_path) if r["step"] == best), {})
    lines = [samples.read_text("utf-8")] if samples.exists() else []
    if (score := record.get(f"dev/{task.criterion}")) is not None:
        name = "BLEU" if task.criterion == "bleu" else task.criterion
        lines.append(f"Best dev {name}: {score:.4g}, at step {best:,}.")
    if corpus_of(config.data).generated:
        lines.append("The corpus is generated: this shows that all works, not translation quality.")
    command = task.next_command(config, folder.path)
    if "UV_RUN_RECURSION_DEPTH" in os.environ:  # Then the user's shell has no `transformer`.
        command = re.sub(r"(^|\| )transformer ", r"\1uv run transformer ", command)
    return "\n".join([*lines, "", "Try next:", "  " + command])
