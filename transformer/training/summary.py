"""What a user reads when training ends."""

import os
import re
import shlex
from pathlib import Path

from transformer import plugins
from transformer.config import flatten
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics

SAMPLES = "samples.txt"  # A few dev outputs of the best checkpoint.


def summary(workdir: Path) -> str:
    """Returns a few outputs, the best dev score, and the command to try next."""
    folder = RunFolder.open(workdir)
    config, [best] = folder.config(), folder.checkpoints.choose("best")
    task, samples = plugins.TASKS[config.task], folder.path / SAMPLES
    record = next((r for r in read_metrics(folder.metrics_path) if r["step"] == best), {})
    lines = [samples.read_text("utf-8")] if samples.exists() else []
    if (score := record.get(f"dev/{task.criterion}")) is not None:
        lines.append(
            f"Best dev {task.metrics[task.criterion].label}: {score:.4g}, at step {best:,}."
        )
    command = task.next_command(config).replace("{}", shlex.quote(str(folder.path)))
    for module in plugins.to_allow(flatten(config)):
        command += f" --plugin {shlex.quote(module)}"
    if "UV_RUN_RECURSION_DEPTH" in os.environ:  # Then the user's shell has no `transformer`.
        command = re.sub(r"(^|\| )transformer ", r"\1uv run transformer ", command)
    return "\n".join([*lines, *task.all_caveats([config]), "", "Try next:", "  " + command])
