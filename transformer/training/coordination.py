"""Keeps the hosts of a job in step: they wait for each other, and they fail together."""

import collections
import contextlib
import itertools
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import jax

from transformer.console import console
from transformer.errors import Interrupted, UserError, require
from transformer.runtime import check_accelerator
from transformer.training import stopping

TERMINATED = "RECEIVED_PREEMPTION_NOTICE"  # JAX swallows a SIGTERM, and only sets this key.
SECONDS_TO_FAIL_ALONE = 3  # Most errors strike every host, and each then reports its own.

# Every host makes the same calls in the same order, so a count names each of them on all.
_calls = itertools.count()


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
