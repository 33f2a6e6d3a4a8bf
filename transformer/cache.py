"""The folders for things that can be rebuilt, and the caps on their sizes.

Downloads, tokenised corpora and compiled programs each have a folder. The last two have a cap.
"""

import contextlib
import math
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import platformdirs

from transformer.errors import require
from transformer.paths import local_path

CAPS_GB = {"prepared": 50, "compiled": 2}


def cache_folder(name: str) -> Path:
    """Returns a folder in the user's cache, or under TRANSFORMER_CACHE_DIR where that is set."""
    root = os.environ.get("TRANSFORMER_CACHE_DIR") or platformdirs.user_cache_dir("transformer")
    return local_path(root).absolute() / name


def cap_bytes(name: str) -> float:
    """Returns the most that the "prepared" or the "compiled" folder may hold."""
    variable = f"TRANSFORMER_{name.upper()}_CACHE_GB"
    given = os.environ.get(variable) or CAPS_GB[name]
    gigabytes = math.nan
    with contextlib.suppress(ValueError):
        gigabytes = float(given)
    require(
        gigabytes >= 0,
        f"{variable} cannot be {given!r}. Give a number of gigabytes, such as {CAPS_GB[name]}, "
        "or inf for no cap.",
    )
    return gigabytes * 1e9


def over_cap(entries: Iterable[Path], cap: float, in_use: Collection[str] = ()) -> list[Path]:
    """Returns the least recently used files or folders, without which the rest are within the cap.

    Those named in `in_use` count towards the cap, but are never returned.
    """
    found = []
    for entry in entries:
        with contextlib.suppress(OSError):  # Another process has just removed it.
            found.append((entry.name in in_use, *_last_use_and_sizes(entry), entry))
    found.sort(key=lambda one: one[:2], reverse=True)
    total = 0
    surplus = []
    counted: set[int] = set()  # Entries may share files through hard links.
    for is_in_use, _, sizes, entry in found:
        total += sum(size for inode, size in sizes.items() if inode not in counted)
        counted.update(sizes)
        if total > cap and not is_in_use:
            surplus.append(entry)
    return surplus


def trim_compiled() -> None:
    """Deletes the compiled programs that are over the cap. A process holds its own in memory.

    JAX's `jax_compilation_cache_max_size` would not do: it stores nothing more in a folder that
    has an entry from before it was set, and reads the whole folder under a lock at each write.
    """
    for program in over_cap(cache_folder("compiled").glob("*-cache"), cap_bytes("compiled")):
        with contextlib.suppress(OSError):  # It is gone already, or the cache is read-only.
            program.unlink()


def _last_use_and_sizes(entry: Path) -> tuple[float, dict[int, int]]:
    status = entry.stat()
    if not entry.is_dir():
        return max(status.st_atime, status.st_mtime), {status.st_ino: status.st_size}
    # Listing a folder moves its access time, so the store marks a use in its modification time.
    files = [path.lstat() for path in entry.rglob("*") if path.is_file()]
    return status.st_mtime, {file.st_ino: file.st_size for file in files}
