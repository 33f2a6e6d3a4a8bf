"""Runs each job in its own process. Several may compile at once; they are timed one at a time."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.speed.works import OURS, Job

READY, RESULT = "ready", "result "


def run(jobs: list[Job], device: str, scratch: Path, together: int) -> list[tuple[Job, Any]]:
    """Each job's figures, or None if it failed."""
    results = []
    for first in range(0, len(jobs), together):
        wave = jobs[first : first + together]
        started = [_start(job, device, scratch, first + i) for i, job in enumerate(wave)]
        for process in started:
            _read(process, READY)
        for job, process in zip(wave, started, strict=True):
            output = process.communicate("go\n")[0]
            figures = json.loads(output.partition(RESULT)[2] or "null")
            print(f"{job.work}: {job.system}: {figures}", file=sys.stderr, flush=True)
            results.append((job, figures))
    return results


def wait_for_turn() -> None:
    """Called by a job once it has compiled. Returns when it has the machine to itself."""
    print(READY, flush=True)
    sys.stdin.readline()


def report(device: str, **figures: float | None) -> NoReturn:
    """Ends a job. On a CPU, its memory is the process's peak."""
    if device == "cpu":  # Not `getrusage`, which starts from the parent's peak.
        [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        figures["memory_gb"] = int(kilobytes) * 1024 / 1e9
    print(RESULT + json.dumps(figures), flush=True)
    os._exit(0)


def _start(job: Job, device: str, scratch: Path, number: int) -> "subprocess.Popen[str]":
    cold = {  # Every system compiles from nothing.
        "JAX_COMPILATION_CACHE_DIR": str(scratch / f"jax{number}"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / f"inductor{number}"),
        "TRITON_CACHE_DIR": str(scratch / f"triton{number}"),
    }
    ours = job.system.split(",")[0] == OURS
    settings = {
        "JAX_PLATFORMS": device if ours else "cpu",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    options = json.dumps(job.options | {"device": device, "scratch": str(scratch)})
    return subprocess.Popen(
        [sys.executable, "-m", __name__, job.module, options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | cold | settings,
        text=True,
    )


def _read(process: "subprocess.Popen[str]", until: str) -> None:
    for line in process.stdout or ():
        if line.strip() == until:
            return


if __name__ == "__main__":
    importlib.import_module(f"benchmarks.speed.{sys.argv[1]}").measure(**json.loads(sys.argv[2]))
