"""Folders in the cache: each built once under a key, either whole or absent, and within a cap.

A run reads its entries lazily, so a process leases each one that it asks for, until it ends. Its
lease is a folder with an empty file for each entry, and a lock that the system frees if it dies.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

import filelock

from transformer.cache import cache_folder, cap_bytes, over_cap
from transformer.console import log
from transformer.errors import UserError

VERSION = 2  # Raise it when the same key would give other contents.
HASHED_BYTES = 1 << 24
ENTRIES = "*-" + "[0-9a-f]" * 24
ALIVE = "alive.lock"

_leases: dict[tuple[Path, int], filelock.BaseFileLock] = {}  # By cache and process.


def cached(kind: str, key: object, build: Callable[[Path], object]) -> Path:
    """Returns the folder for a JSON-able key. If there is none, `build` fills an empty one first.

    The folder stays for as long as this process lives. Building one may evict others.
    """
    name = hashlib.sha256(json.dumps([VERSION, key]).encode()).hexdigest()[:24]
    folder = cache_folder("prepared") / f"{kind}-{name}"
    cap = cap_bytes("prepared")
    with contextlib.suppress(OSError):  # A cache that is read-only or full can still be read.
        _lease(folder)
    if folder.exists():
        return folder
    lock = filelock.FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=2)
        except filelock.Timeout:
            log.info("Waiting for another process that is preparing the same data.")
            held = lock.acquire()
        with held:
            if not folder.exists():
                # Killed builds of other keys leave these, which for WMT are several gigabytes.
                for partial in folder.parent.glob(f"{ENTRIES}.partial"):
                    _remove_if_free(partial, partial.with_suffix(".lock"))
                _evict(cap)  # A cap that was lowered makes room for this build.
                _build_whole(folder, build)
                _evict(cap)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache in {folder.parent}: {error.strerror or error}. "
            "Make room there, or set TRANSFORMER_CACHE_DIR to another folder."
        ) from None
    return folder


def _build_whole(folder: Path, build: Callable[[Path], object]) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)  # A killed process may have left it.
    partial.mkdir()
    try:
        build(partial)
        for path in partial.iterdir():
            with contextlib.suppress(IsADirectoryError), path.open("r+b") as file:
                os.fsync(file.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def stamp(path: Path) -> object:
    """Returns what changes with a file: a small one's hash, or a large one's size and times."""
    try:
        status = path.stat()
        if status.st_size <= HASHED_BYTES:
            return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    # An edit can put the modification time back, but not the change time.
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _lease(entry: Path) -> None:
    """Keeps an entry from eviction while this process lives. It need not exist yet."""
    with _turn():
        (_own_lease() / entry.name).touch()
        with contextlib.suppress(FileNotFoundError):
            os.utime(entry)


def _evict(cap: float) -> None:
    """Deletes the least recently used entries that are over the cap and that nobody leases."""
    prepared = cache_folder("prepared")
    with _turn():
        _clear_dead_leases()
        leased = {path.name for path in cache_folder("leases").glob(f"process-*/{ENTRIES}")}
        for entry in over_cap(prepared.glob(ENTRIES), cap, leased):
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


def _clear_dead_leases() -> None:
    for folder in cache_folder("leases").glob("process-*"):
        _remove_if_free(folder, folder / ALIVE)


def _remove_if_free(folder: Path, lock: Path) -> None:
    """Deletes a folder, unless a live process holds its lock."""
    with contextlib.suppress(OSError), filelock.FileLock(lock, blocking=False):
        shutil.rmtree(folder)
