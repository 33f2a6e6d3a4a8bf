"""Checks the paths that users give, and makes them safe for the libraries that read them."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from transformer.errors import UserError

# `Path` drops the second slash of a URL. A scheme has two letters or more, and a drive has one.
URL = re.compile(r"([a-z][a-z0-9+]+):[/\\]+(.*)", re.IGNORECASE | re.DOTALL)
MOUNTERS = {"gs": "gcsfuse", "s3": "mount-s3"}
# Orbax and TFDS read a path as a pattern, a backslash as a slash, and /gs/x as gs://x.
MISREAD = re.compile(r"[][*?\\]|^/(gs|gcs|s3|az|hf)/")


def local_path(path: str | Path) -> Path:
    """Returns a user's path with ~ expanded. Refuses a URL, which would become a local folder."""
    if url := URL.fullmatch(str(path)):
        scheme, rest = url.groups()
        mount = f"{MOUNTERS[scheme]} BUCKET FOLDER" if scheme in MOUNTERS else "rclone mount"
        raise UserError(
            f"{scheme}://{rest} is a URL, and only paths can be used. Mount the bucket or server "
            f"as a folder, as with `{mount}`, or copy its files, and give the path instead."
        )
    return Path(path).expanduser()


@contextlib.contextmanager
def plainly_named(folder: Path) -> Iterator[Path]:
    """Yields an absolute path that no library misreads: the folder's own, or a temporary link."""
    folder = folder.absolute()
    if not MISREAD.search(folder.as_posix()):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "folder")
        link.symlink_to(folder, target_is_directory=True)
        yield link
