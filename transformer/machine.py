"""Finds the most memory and cores that this process could have on its machine."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def host_memory() -> int:
    """Returns the bytes of memory and swap, within any limit of a container, a job or `ulimit`.

    What other programs use at the moment is not taken off, so the answer is the same every time.
    """
    physical, swap = psutil.virtual_memory().total, psutil.swap_memory().total
    if sys.platform != "linux":
        return physical + swap
    ulimits = [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    resident = min([physical, *_cgroup_limits()])
    return min([resident + swap, *(x for x in ulimits if x != psutil.RLIM_INFINITY)])


def _cgroup_limits() -> Iterator[int]:
    """Yields the limits of this process's control group and of those above it, in v1 or v2."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            with contextlib.suppress(OSError, ValueError):  # It is absent, or holds "max".
                yield int((CGROUPS / controllers / level / name).read_text())


def cores() -> int:
    """Returns the number of cores that this process may use. A job may have only some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
