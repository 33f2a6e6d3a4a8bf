"""Reads and writes the arrays of a run's checkpoints. No other file knows their format."""

import contextlib
import errno
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath
from ml_collections import ConfigDict

from transformer.data.text.preparation import CorpusProfile
from transformer.errors import UserError, require
from transformer.models.weights import stack_layers, unstack_layers
from transformer.paths import plainly_named
from transformer.runs.checkpoints import Checkpoints, Notes
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.metrics import MetricsLog

MERGED = "manifest.ocdbt"  # The index of all processes' files, which Orbax writes last.

# Orbax logs a failed save with its traceback, and also raises it. Once is enough.
logging.getLogger("absl").addFilter(lambda r: not (r.exc_info and "orbax" in r.pathname))


def split_run(run: str | Path, checkpoint: str | int = "best") -> tuple[Path, str | int]:
    """Returns the folder and the checkpoint of RUN or RUN@CHECKPOINT. A folder may hold an @."""
    named = re.fullmatch(r"(.+)@([^@/]+)", str(run))
    if named and not Path(run).exists():
        return Path(named[1]), named[2]
    return Path(run), checkpoint


def read_weights(
    folder: RunFolder, checkpoint: str | int, signature: Mapping[str, Any]
) -> tuple[tuple[int, ...], Any]:
    """Returns the steps that `checkpoint` stands for, and the mean of their weights."""
    while True:
        before = folder.checkpoints.steps()
        try:
            steps = tuple(folder.checkpoints.choose(checkpoint))
            return steps, unstack_layers(_mean(folder, steps, signature), list)
        except (UserError, OSError, ValueError):
            # A trainer may have pruned a checkpoint as it was being read. If so, choose again.
            if set(before) <= set(folder.checkpoints.steps()):
                raise


def _mean(folder: RunFolder, steps: Sequence[int], signature: Mapping[str, Any]) -> Any:
    total = None
    for step in steps:
        folder.checkpoints.verify(step, "weights")
        folder.check_signature(step, signature)
        weights = restore(folder.checkpoints.folder(step) / "weights")
        if len(steps) == 1:
            return weights
        wide = jax.tree.map(lambda x: x.astype(np.float64), weights)
        total = wide if total is None else jax.tree.map(np.add, total, wide)
    return jax.tree.map(lambda x: (x / len(steps)).astype(np.float32), total)


def write_finished_run(
    folder: RunFolder,
    config: ConfigDict,
    assets: Any,
    params: Any,
    record: Mapping[str, Any],
    metrics: Mapping[str, float] | None = None,
    corpus: CorpusProfile | None = None,
) -> None:
    """Writes imported or fitted weights, in a locked folder. `record` goes into run.json."""
    step = config.train.steps
    folder.describe(config, assets, {"data_hashes": {}, **record}, corpus)
    if metrics:
        with contextlib.closing(MetricsLog(folder.metrics_path, 0)) as log:
            log.write({"step": step, **metrics})
    saver = Saver(folder.checkpoints, config.train.keep_checkpoints)
    notes = Notes(weights_signature(config, assets))
    saver.save(step, {"weights": stack_layers(params, np.stack)}, notes)
    saver.wait()


class Saver:
    """Writes one checkpoint at a time, in the background."""

    def __init__(self, checkpoints: Checkpoints, keep: int) -> None:
        self._checkpoints, self._keep = checkpoints, keep
        self._thread = futures.ThreadPoolExecutor(1)
        self._writing: futures.Future[None] | None = None

    def save(self, step: int, parts: Mapping[str, Any], notes: Notes) -> None:
        """Starts a save, and returns once the arrays are copied. Host 0 commits it at its end."""
        self.wait()
        folder = self._checkpoints.partial(step)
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
                self._checkpoints.commit(step, notes)
                self._checkpoints.prune(self._keep)

        self._writing = self._thread.submit(finish)

    def check(self) -> None:
        """Raises now if the last save has failed."""
        if self._writing and self._writing.done():
            self.wait()

    def wait(self) -> None:
        """Waits for the save in progress, and raises what it raised."""
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()


def restore(part: Path, like: Any = None) -> Any:
    """Returns the tree that was saved: as NumPy arrays, or with the shardings of `like`."""
    with _readable(part) as path:
        handler, source = ocp.PyTreeCheckpointHandler(), epath.Path(path)
        if like is None:
            saved = handler.metadata(source).tree
            where = jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), saved)
        else:
            where = ocp.checkpoint_utils.construct_restore_args(like)
        return handler.restore(source, args=ocp.args.PyTreeRestore(like, restore_args=where))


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
