"""Checks that all hosts of a job see the same run folder and the same data."""

import contextlib
import socket
import time
import uuid
from pathlib import Path
from typing import Any

import jax

from transformer.errors import require
from transformer.files import PARTIAL
from transformer.training.coordination import wait_for_all
from transformer.training.hosts import from_each, is_first

SECONDS_TO_SEE_A_FILE = 10  # A network file system may show another host's new file late.


def require_shared(workdir: Path) -> None:
    """Refuses a workdir that is not one folder for all hosts, since each writes its own shards."""
    if jax.process_count() == 1:
        return
    [name, *_] = from_each(f".{uuid.uuid4().hex}{PARTIAL}")
    with contextlib.ExitStack() as held:
        if is_first():
            workdir.mkdir(parents=True, exist_ok=True)
            (workdir / name).touch()
            held.callback((workdir / name).unlink)
        wait_for_all("marked")
        deadline = time.monotonic() + SECONDS_TO_SEE_A_FILE
        while not (seen := any(workdir.glob(f"*{name}"))) and time.monotonic() < deadline:
            time.sleep(0.2)
        answers = from_each(None if seen else socket.gethostname())
    blind = [f"process {i} on {host}" for i, host in enumerate(answers) if host]
    require(
        not blind,
        f"The hosts do not share {workdir}: a file that process 0 wrote there cannot be seen by "
        f"{', '.join(blind[:4])}. Give every host the same --workdir, on a shared file system "
        "such as NFS, Lustre or a mounted bucket.",
    )


def require_same_data(*fingerprints: Any) -> None:
    """Refuses copies of the data that differ, which would mix rows of two corpora in a batch."""
    wait_for_all("prepared")
    first, *others = from_each(fingerprints)
    for number, other in enumerate(others, 1):
        require(
            other == first,
            f"Process {number} has other training data, dev data or vocabulary than process 0. "
            "Give every host the same files and the same packages.",
        )
