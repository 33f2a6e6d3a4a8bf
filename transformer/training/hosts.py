"""Keeps the hosts of a job in step: they share values, wait for each other, and fail together."""

import collections
import contextlib
import itertools
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from transformer.console import console
from transformer.errors import Interrupted, UserError, require
from transformer.files import PARTIAL
from transformer.runtime import check_accelerator, prepare_runtime
from transformer.training import clusters, stopping

TERMINATED = "RECEIVED_PREEMPTION_NOTICE"  # JAX swallows a SIGTERM, and only sets this key.
SECONDS_TO_FAIL_ALONE = 3  # Most errors strike every host, and each then reports its own.
SECONDS_TO_SEE_A_FILE = 10  # A network file system may show another host's new file late.

# Every host makes the same calls in the same order, so a count names each of them on all.
_calls = itertools.count()


def connect(
    coordinator: str | None = None, num_processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other hosts: as the arguments say, or else as Slurm or a TPU pod does."""
    prepare_runtime()
    clusters.join(coordinator, num_processes, process_id)
    with fail_together():
        wait_for_all("started")


def is_first() -> bool:
    """Whether this is the first host, which alone writes the config, the metrics and the logs."""
    return jax.process_index() == 0


def from_each(value: Any) -> list[Any]:
    """Returns every host's value, in order. It travels as JSON, so arrays come back as lists."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value, default=lambda x: x.tolist())
    mine = np.frombuffer(text.encode(), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(mine))).max()
    padded = np.pad(mine, (0, longest - len(mine)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def to_one_device(tree: Any) -> Any:
    """Returns whole arrays on this host's first device, however they were split."""
    if jax.process_count() > 1:
        tree = multihost_utils.process_allgather(tree, tiled=True)
    return jax.device_put(tree, jax.local_devices()[0])


def host_map(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    """Returns f(examples), with each host working on a share. Arrays come back as lists."""
    hosts = jax.process_count()
    if hosts == 1:
        return f(examples)
    shares = from_each(f(examples[jax.process_index() :: hosts]))
    return [shares[i % hosts][i // hosts] for i in range(len(examples))]


def wait_for_all(name: str) -> None:
    """Returns once every host has called it. That may take hours, if one builds a corpus.

    JAX's own barriers have a time limit and cannot be ended by Ctrl-C, so this one polls keys.
    """
    if jax.process_count() == 1:
        return
    client = _coordinator()
    barrier = f"transformer/{name}/{next(_calls)}"
    # The first host waits for the others, and then sets the key for which they wait.
    own = jax.process_index()
    if own:
        client.key_value_set(f"{barrier}/{own}", "here")
    for host in [0] if own else range(1, jax.process_count()):
        while not _is_set(client, f"{barrier}/{host}"):
            time.sleep(0.05)
    if not own:
        client.key_value_set(f"{barrier}/0", "here")


@contextlib.contextmanager
def fail_together() -> Iterator[None]:
    """Starts the devices, and runs a block in which an error on any host ends them all.

    The others may be waiting for that host inside XLA, where no exception or signal reaches them.
    So a thread on each looks for a report of failure, prints it, and ends the process. It does the
    same for a SIGTERM that comes when there is no step to save.
    """
    if not jax.distributed.is_initialized():
        check_accelerator()
        require(
            jax.process_count() == 1,
            f"This is one of {jax.process_count()} hosts, and it has not found the others. Give "
            "--coordinator, --num-processes and --process-id, or in Python call `hosts.connect`.",
        )
        yield
        return
    client = _coordinator()
    key = f"transformer/failures/{next(_calls)}"
    left = threading.Event()
    watcher = threading.Thread(target=_watch, args=(client, key, left), daemon=True)
    watcher.start()
    try:
        check_accelerator()
        _require_equal_hosts()
        yield
    except Interrupted:  # The hosts have agreed on this.
        raise
    except BaseException as error:
        cause = str(error) if isinstance(error, UserError) else repr(error)
        client.key_value_set(f"{key}/{uuid.uuid4().hex}", f"On {socket.gethostname()}: {cause}")
        raise
    finally:
        left.set()
        watcher.join()


def _coordinator() -> Any:
    """Returns the client of the keys that JAX's hosts share, which work without the devices.

    It has no public name. Orbax reaches it in the same way.
    """
    from jax._src.distributed import global_state

    return global_state.client


def _watch(client: Any, key: str, left: threading.Event) -> None:
    while not left.wait(1):
        if reports := client.key_value_dir_get(key):
            message, status = f"Error: Another host failed. {reports[0][1]}", 2
        elif not stopping.is_deferred.is_set() and _is_set(client, TERMINATED):
            message, status = "Stopped. The same command resumes.", 130
        else:
            continue
        if not left.wait(SECONDS_TO_FAIL_ALONE):
            console.print(message)
            with contextlib.suppress(RuntimeError):
                jax.distributed.shutdown()  # Every host waits for this before it exits.
            os._exit(status)


def _is_set(client: Any, key: str) -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(client.key_value_try_get(key))
    return False


def _require_equal_hosts() -> None:
    counts = collections.Counter(device.process_index for device in jax.devices()).values()
    require(
        min(counts) == max(counts),
        f"The processes have from {min(counts)} to {max(counts)} devices each, and must have the "
        "same number. Ask Slurm for --gpus-per-node, or start one process for each GPU.",
    )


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
