"""Saving and restoring a checkpoint's arrays. The only file that knows Orbax."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

# Orbax logs a failed save with its traceback, and also raises it. Once is enough.
logging.getLogger("absl").addFilter(lambda r: not (r.exc_info and "orbax" in r.pathname))


class Saver:
    """Writes one checkpoint at a time, in the background."""

    def __init__(self) -> None:
        self._thread = futures.ThreadPoolExecutor(1)
        self._writing: futures.Future[None] | None = None

    def save(self, folder: Path, parts: Mapping[str, Any], then: Callable[[], None]) -> None:
        """Returns once the arrays have left the devices. The first host calls `then` at the end."""
        self.wait()
        _check_room(folder.parent, sum(x.nbytes for x in jax.tree.leaves(parts)))
        # Trained weights hardly compress, and trying costs more time than writing them.
        handlers = {name: ocp.PyTreeCheckpointHandler(use_compression=False) for name in parts}
        writer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(**handlers))
        trees = {name: ocp.args.PyTreeSave(tree) for name, tree in parts.items()}
        writer.save(folder, args=ocp.args.Composite(**trees))

        def finish() -> None:
            writer.close()
            if jax.process_index() == 0:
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
    """Arrays with the shapes and shardings of `like`, whatever devices they were saved from."""
    return _read(part, like, ocp.checkpoint_utils.construct_restore_args(like))


def restore_to_host(part: Path) -> Any:
    """NumPy arrays, in the tree that was saved."""
    tree = ocp.PyTreeCheckpointHandler().metadata(epath.Path(part)).tree
    return _read(part, None, jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), tree))


def _check_room(folder: Path, size: int) -> None:
    """Better now than halfway, which would leave no room for the logs either."""
    folder.mkdir(exist_ok=True)
    if shutil.disk_usage(folder).free < size + 2**20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def _read(part: Path, like: Any, placements: Any) -> Any:
    args = ocp.args.PyTreeRestore(like, restore_args=placements)
    return ocp.PyTreeCheckpointHandler().restore(epath.Path(part), args=args)
