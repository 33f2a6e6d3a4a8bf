"""Saves and restores a checkpoint's arrays. No other file knows their format."""

import contextlib
import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath

from transformer.errors import require
from transformer.paths import plainly_named

MERGED = "manifest.ocdbt"  # The index of all processes' files, which Orbax writes last.

# Orbax logs a failed save with its traceback, and also raises it. Once is enough.
logging.getLogger("absl").addFilter(lambda r: not (r.exc_info and "orbax" in r.pathname))


class Saver:
    """Writes one checkpoint at a time, in the background."""

    def __init__(self) -> None:
        self._thread = futures.ThreadPoolExecutor(1)
        self._writing: futures.Future[None] | None = None

    def save(self, folder: Path, parts: Mapping[str, Any], then: Callable[[], None]) -> None:
        """Starts a save, and returns once the arrays are copied. Host 0 calls `then` at its end."""
        self.wait()
        _check_room(folder.parent, sum(x.nbytes for x in jax.tree.leaves(parts)))
        # Trained weights hardly compress, and trying costs more time than writing them.
        handlers = {name: ocp.PyTreeCheckpointHandler(use_compression=False) for name in parts}
        writer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(**handlers))
        trees = {name: ocp.args.PyTreeSave(tree) for name, tree in parts.items()}
        with contextlib.ExitStack() as held:
            parent = held.enter_context(plainly_named(folder.parent))
            writer.save(parent / folder.name, args=ocp.args.Composite(**trees))
            until_written = held.pop_all()

        def finish() -> None:
            with until_written:
                writer.close()
            if jax.process_index() == 0:
                # Orbax only logs a merge that it skipped, and the checkpoint would not load.
                require(
                    all((folder / name / MERGED).exists() for name in trees),
                    f"Orbax left {folder} incomplete, so it is not kept. Earlier checkpoints are "
                    "whole. Move the run to another folder or file system, and resume it there.",
                )
                then()

        self._writing = self._thread.submit(finish)

    def check(self) -> None:
        """Raises now if the last save has failed."""
        if self._writing is not None and self._writing.done():
            self.wait()

    def wait(self) -> None:
        """Waits for the save in progress, and raises what it raised."""
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()


def restore(part: Path, like: Any) -> Any:
    """Returns arrays with the shapes and shardings of `like`, whatever devices saved them."""
    with _readable(part) as path:
        return _read(path, like, ocp.checkpoint_utils.construct_restore_args(like))


def restore_to_host(part: Path) -> Any:
    """Returns the tree that was saved, as NumPy arrays."""
    with _readable(part) as path:
        tree = ocp.PyTreeCheckpointHandler().metadata(epath.Path(path)).tree
        return _read(path, None, jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), tree))


@contextlib.contextmanager
def _readable(part: Path) -> Iterator[Path]:
    """Yields a path under which Orbax can read the part.

    Releases up to 0.2.0 skipped the merge in a workdir with brackets in its path. Such a part is
    merged here, in a temporary folder of links, so that the run folder stays as it is.
    """
    if (part / MERGED).exists():
        with plainly_named(part) as path:
            yield path
        return
    with tempfile.TemporaryDirectory() as view:
        for entry in part.absolute().iterdir():
            if entry.name != "d":  # The merge writes there.
                Path(view, entry.name).symlink_to(entry)
        context = tensorstore.Context()
        with tensorstore.Transaction(atomic=True) as transaction:
            merged = _database(Path(view), context).with_transaction(transaction)
            for share in Path(view).glob("ocdbt.process_*"):
                _database(share, context).experimental_copy_range_to(merged).result()
        yield Path(view)


def _database(folder: Path, context: tensorstore.Context) -> tensorstore.KvStore:
    spec = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder}/"}}
    return tensorstore.KvStore.open(spec, context=context).result()


def _check_room(folder: Path, size: int) -> None:
    """Refuses a save that would fill the disk, and so leave no room for the logs either."""
    folder.mkdir(exist_ok=True)
    if shutil.disk_usage(folder).free < size + 2**20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def _read(part: Path, like: Any, placements: Any) -> Any:
    args = ocp.args.PyTreeRestore(like, restore_args=placements)
    return ocp.PyTreeCheckpointHandler().restore(epath.Path(part), args=args)
