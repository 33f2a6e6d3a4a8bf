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
    results: dict[int, Any] = {}
    for first in range(0, len(jobs), together):
        # Those that hold memory for CUDA graphs while they wait go first.
        wave = sorted(
            range(len(jobs))[first:][:together], key=lambda i: "compiled" not in jobs[i].options
        )
        started = {i: _start(jobs[i], device, scratch, i) for i in wave}
        for process in started.values():
            _read(process, READY)
        for i, process in started.items():
            output = process.communicate("go\n")[0]
            results[i] = json.loads(output.partition(RESULT)[2] or "null")
            print(f"{jobs[i].work}: {jobs[i].system}: {results[i]}", file=sys.stderr, flush=True)
    return [(job, results[i]) for i, job in enumerate(jobs)]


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
