"""A sweep's folder, and the locks by which workers share it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from transformer.errors import require

LOCKS = ".sweep"  # It is made first, so it also marks the folder as a sweep's.


def check_folder(workdir: Path) -> None:
    require(not workdir.is_file(), f"{workdir} is a file. Give --workdir a folder.")
    present = sorted(path.name for path in workdir.glob("*"))
    require("run.json" not in present, f"{workdir} is a run. Give --workdir a folder of its own.")
    # A copy may have lost its hidden files.
    is_sweep = (workdir / LOCKS).is_dir() or {"report.tex", "fields.png"} <= set(present)
    require(
        is_sweep or not present,
        f"{workdir} holds files that are not a sweep's, such as {min(present, default='')}. "
        "Nothing was touched. Give --workdir a new or empty folder.",
    )


def lock(workdir: Path, name: str) -> filelock.BaseFileLock:
    """Returns the lock of this name. The system frees it if its process dies."""
    (workdir / LOCKS).mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(workdir / LOCKS / f"{name}.lock")


@contextlib.contextmanager
def claimed(workdir: Path, name: str) -> Iterator[bool]:
    """Yields whether this worker got the lock. It does not wait."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(lock(workdir, name).acquire(blocking=False))
            free = True
        except filelock.Timeout:
            free = False
        yield free
