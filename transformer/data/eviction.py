"""Keeping the prepared data within its cap, without taking an entry from a live process.

A run reads its entries lazily, so a process leases each one that it asks for, until it ends. Its
lease is a folder with an empty file for each entry, and a lock that the system frees if it dies.
"""

import contextlib
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import filelock

from transformer.cache import cache_folder, over_cap

ENTRIES = "*-" + "[0-9a-f]" * 24
ALIVE = "alive.lock"

_leases: dict[tuple[Path, int], filelock.BaseFileLock] = {}  # By cache and process.


def lease(entry: Path) -> None:
    """Keeps an entry from eviction while this process lives. It need not exist yet."""
    with _turn():
        (_own_lease() / entry.name).touch()
        with contextlib.suppress(FileNotFoundError):
            os.utime(entry)


def evict(cap: float) -> None:
    """Deletes the least recently used entries that are over the cap and that nobody leases."""
    prepared = cache_folder("prepared")
    with _turn():
        for entry in over_cap(prepared.glob(ENTRIES), cap, _leased()):
            with contextlib.suppress(PermissionError):  # It is another user's.
                entry.rename(prepared / f"{uuid.uuid4().hex}.evicted")  # It is whole or absent.
    for evicted in prepared.glob("*.evicted"):
        shutil.rmtree(evicted, ignore_errors=True)


def _turn() -> filelock.BaseFileLock:
    """Returns the lock under which leases are taken and entries are chosen for eviction."""
    cache_folder("leases").mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(cache_folder("leases") / "turn.lock", mode=0o666)  # For every user.


def _own_lease() -> Path:
    leases = cache_folder("leases")
    key = leases, os.getpid()
    if key not in _leases or not Path(_leases[key].lock_file).exists():
        _clear_dead_leases()
        folder = Path(tempfile.mkdtemp(prefix="process-", dir=leases))
        folder.chmod(0o755)  # Other users of the cache must see what it names.
        _leases[key] = filelock.FileLock(folder / ALIVE, thread_local=False)
        _leases[key].acquire()
    return Path(_leases[key].lock_file).parent


def _leased() -> set[str]:
    _clear_dead_leases()
    return {path.name for path in cache_folder("leases").glob(f"process-*/{ENTRIES}")}


def _clear_dead_leases() -> None:
    for folder in cache_folder("leases").glob("process-*"):
        with contextlib.suppress(OSError), filelock.FileLock(folder / ALIVE, blocking=False):
            shutil.rmtree(folder)
