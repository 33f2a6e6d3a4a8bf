"""Writing a file so that it is whole or absent, whenever the process dies."""

import contextlib
import json
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from transformer.console import log
from transformer.errors import UserError, require

PARTIAL = ".partial"  # The suffix of anything that is not yet whole.


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it has been written in full."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            if path.exists():
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_writable(path: Path, *suffixes: str) -> None:
    """Refuses a path at which no file can be written, or that has none of the suffixes given."""
    is_known = not suffixes or path.suffix.lower() in suffixes
    require(is_known, f"{path} must end in {' or '.join(suffixes)}.")
    require(path.parent.is_dir(), f"There is no folder {path.parent} to write {path} in.")
    require(not path.is_dir(), f"{path} is a folder. Name a file.")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Restore it from a copy.") from None


def save_beside_run(run: Path, name: str, content: bytes) -> str | None:
    """Saves an evaluation's output in a run folder. Returns its path, or None if it cannot."""
    path = run / "evaluations" / name
    try:
        path.parent.mkdir(exist_ok=True)
        write_bytes(path, content)
    except OSError as error:
        log.warning(f"{path} was not saved: {error.strerror}.")
        return None
    return str(path)
