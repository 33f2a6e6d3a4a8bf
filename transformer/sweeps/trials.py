"""A sweep's trial, with its name, folder and valid config, and the locks that workers share."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from transformer import files
from transformer.config import flatten, with_changes
from transformer.errors import UserError
from transformer.runs.folder import RunFolder
from transformer.sweeps import VARIANT, Point
from transformer.training import warm_start
from transformer.training.resolve import resolved

LONGEST_NAME = 150  # Bytes. File systems allow 255, and the files beside a trial add to its name.
TO_DO = ("new", "begun")  # A trial's other states are finished, failed and pruned.
VAGUE = ("name", "data", "train", "dev", "test", "dir")  # These mean little without their group.
LOCKS = ".sweep"  # It is made first, so it also marks the folder as a sweep's.


@dataclasses.dataclass(frozen=True)
class Trial:
    point: Point
    config: ConfigDict  # Resolved.
    folder: RunFolder

    @property
    def name(self) -> str:
        return self.folder.path.name

    def claimed(self) -> contextlib.AbstractContextManager[bool]:
        return claimed(self.folder.path.parent, f"trial-{self.name}")

    def is_finished(self) -> bool:
        return self.config.train.steps in self.folder.checkpoints.steps()

    def is_released(self) -> bool:
        """Whether a release that checked no swept field began the trial. Its sweep may go on."""
        return self.config.data.reader_version == 1

    def ending(self) -> dict[str, Any] | None:
        """Returns the "state" (failed or pruned) and the "reason", if this config ended early."""
        if not self._ending.exists() or self.is_finished():
            return None
        ending = files.read_json(self._ending)
        # A change, such as a smaller micro-batch where memory ran out, earns another try.
        now = flatten(self.config)
        is_same = all(now.get(k) == x for k, x in ending["config"].items() if k != "data.dir")
        return ending if is_same else None

    def end(self, state: str, reason: str) -> None:
        record = {"state": state, "reason": reason, "config": flatten(self.config)}
        files.write_json(self._ending, record)

    def forget_ending(self) -> None:
        self._ending.unlink(missing_ok=True)

    def state(self) -> str:
        if ending := self.ending():
            return ending["state"]
        return "finished" if self.is_finished() else "begun" if self.folder.is_used() else "new"

    @property
    def _ending(self) -> Path:
        """The record of an early end. It lies beside the folder, which may never become a run."""
        return self.folder.path.with_name(f"{self.name}.ended.json")


def make_trial(
    config: ConfigDict, point: Point, workdir: Path, overrides: Mapping[str, Any]
) -> Trial:
    with blamed_on(title(point.axes)):
        config = with_changes(config, {**point.changes, **overrides})
        # Read back, so that "1e-3" on the command line and 0.001 in a file are one trial.
        values = flatten(config)
        point = Point(
            {name: values[name] for name in point.changes},
            {name: values.get(name, shown) for name, shown in point.axes.items()},
        )
        folder = RunFolder(workdir / _folder_name(point))
        asked, config = config, resolved(config, folder)
        # A variant that names a parent is meant to have that parent's model.
        swept = point.axes if "train.init_from" in point.changes else point.changes
        if fixed := [name for name in warm_start.replaced(asked, config) if name in swept]:
            raise UserError(
                f"{fixed[0]} cannot be swept: the weights of train.init_from "
                f"({config.train.init_from}) fix it at {flatten(config)[fixed[0]]!r}."
            )
    try:
        folder.check(config)
    except UserError as error:
        raise UserError(f"{error} If the sweep began with --config flags, repeat them.") from None
    return Trial(point, config, folder)


def title(axes: Mapping[str, Any], separator: str = ",") -> str:
    parts = (str(x) if name == VARIANT else f"{short(name)}={x}" for name, x in axes.items())
    return separator.join(parts) or "baseline"


def short(field: str) -> str:
    leaf = field.rpartition(".")[2]
    return field if leaf in VAGUE else leaf


def _folder_name(point: Point) -> str:
    """Names a trial by what it changes. A value that no path can hold is tidied and hashed."""
    name = title(point.axes)
    tidy = re.sub(r"[^\w=,.+-]+|^[.-]+", "_", name).encode()[:LONGEST_NAME].decode(errors="ignore")
    return name if tidy == name else f"{tidy}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Trial {name}: {error}") from None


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
