"""Folders in the cache: each built once under a key, and either whole or absent."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import filelock

from transformer.cache import cache_folder, cap_bytes
from transformer.console import log
from transformer.data import eviction
from transformer.errors import UserError

VERSION = 2  # Raise it when the same key would give other contents.
HASHED_BYTES = 1 << 24


def cached(kind: str, key: object, build: Callable[[Path], object]) -> Path:
    """Returns the folder for a JSON-able key. If there is none, `build` fills an empty one first.

    The folder stays for as long as this process lives. Building one may evict others.
    """
    name = hashlib.sha256(json.dumps([VERSION, key]).encode()).hexdigest()[:24]
    folder = cache_folder("prepared") / f"{kind}-{name}"
    cap = cap_bytes("prepared")
    with contextlib.suppress(OSError):  # A cache that is read-only or full can still be read.
        eviction.lease(folder)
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
                _clear_abandoned()
                eviction.evict(cap)  # A cap that was lowered makes room for this build.
                _build_whole(folder, build)
                eviction.evict(cap)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache in {folder.parent}: {error.strerror or error}. "
            "Make room there, or set TRANSFORMER_CACHE_DIR to another folder."
        ) from None
    return folder


def _clear_abandoned() -> None:
    """Frees what killed builds of other keys left, which for WMT is several gigabytes."""
    for partial in cache_folder("prepared").glob(f"{eviction.ENTRIES}.partial"):
        lock = filelock.FileLock(partial.with_suffix(".lock"), blocking=False)
        with contextlib.suppress(OSError), lock:  # A build that is alive holds its lock.
            shutil.rmtree(partial)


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
