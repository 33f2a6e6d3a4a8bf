"""The checkpoints of a run: which exist, which are whole, and which to keep.

    checkpoints/STEP/weights/          what inference reads
    checkpoints/STEP/training/         the rest of what resuming needs
    checkpoints/STEP/checkpoint.json   the dev score, what the weights mean, each file's checksum

A checkpoint is written as STEP.partial and renamed when whole.
"""

import contextlib
import dataclasses
import functools
import itertools
import json
import re
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from transformer import files
from transformer.console import log
from transformer.errors import UserError, require

MANIFEST = "checkpoint.json"
NOTES = "meaning", "merit", "scheduled", "sown"  # The fields of `Notes`, as a manifest names them.


class Damaged(UserError):
    """A checkpoint's files are not the ones that were saved."""


class Notes(NamedTuple):
    """What a checkpoint says about itself."""

    signature: dict[str, Any]  # What the weights mean: see `folder.weights_signature`.
    signed_score: float | None = None  # The dev score, if any, is negated where lower is better.
    scheduled: bool = True  # Otherwise it was saved as the best so far, or on being stopped.
    sown: Mapping[str, list[float]] = {}  # The sums of what was sown since the last log.


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    path: Path

    def steps(self) -> list[int]:
        return sorted(int(p.name) for p in self.path.glob("*") if re.fullmatch("[0-9]+", p.name))

    def folder(self, step: int) -> Path:
        return self.path.absolute() / str(step)

    def partial(self, step: int) -> Path:
        return self.folder(step).with_suffix(files.PARTIAL)

    def choose(self, which: str | int) -> list[int]:
        """Returns the steps that "best", "last", a step or "avg:N" stands for."""
        steps, which = self.steps(), str(which)
        require(bool(steps), f"{self.path.parent} has no checkpoint yet.")
        existing = f"The steps in {self.path.parent} are {', '.join(map(str, steps))}."
        if which == "last":
            return steps[-1:]
        if which == "best":
            readable = self._readable()
            for step in sorted(set(steps) - set(readable)):
                log.warning(f"The checkpoint of step {step} is damaged, and is passed over.")
            return _best(readable) or steps[-1:]
        if average := re.fullmatch("avg:([1-9][0-9]*)", which):
            count = int(average[1])
            require(count <= len(steps), f"There are not {count} checkpoints. {existing}")
            return steps[-count:]
        require(
            which in map(str, steps),
            f"There is no checkpoint {which}. {existing} You can also ask for best, last or avg:N.",
        )
        return [int(which)]

    def notes(self, step: int) -> Notes:
        stored = self._manifest(step)["notes"]
        return Notes(*(stored[name] for name in NOTES if name in stored))

    def best_score(self) -> float | None:
        """Returns the highest signed score, if any checkpoint was scored."""
        return max((score for score, _ in _scored(self._readable())), default=None)

    def verify(self, step: int, part: str = "") -> None:
        """Raises Damaged unless each file, or each under `part`, is as it was saved."""
        for name, checksum in self._manifest(step)["files"].items():
            if name.startswith(part) and _checksum(self.folder(step) / name) != checksum:
                raise self._damaged(step, name)

    def commit(self, step: int, notes: Notes) -> None:
        """Turns the arrays written under `partial(step)` into a checkpoint."""
        partial = self.partial(step)
        paths = sorted(path for path in partial.rglob("*") if path.is_file())
        checksums = {path.relative_to(partial).as_posix(): _checksum(path) for path in paths}
        stored = {name: x for name, x in zip(NOTES, notes, strict=True) if x or name != "sown"}
        manifest = {"step": step, "notes": stored, "files": checksums}
        files.write_json(partial / MANIFEST, manifest | {"checksum": _digest(manifest)})
        partial.rename(self.folder(step))

    def prune(self, keep: int) -> None:
        """Keeps the latest `keep` of the scheduled checkpoints, the newest of all, and the best."""
        notes = self._readable()
        scheduled = [step for step in notes if notes[step].scheduled]
        for step in set(notes) - {*scheduled[-keep:], max(notes), *_best(notes)}:
            shutil.rmtree(self.folder(step).rename(self.partial(step)))

    def recover(self) -> None:
        """Clears what a killed process left, and sets a damaged last or best checkpoint aside."""
        for leftover in self.path.glob(f"*{files.PARTIAL}*"):
            shutil.rmtree(leftover)
        notes = self._readable()
        damaged = set(self.steps()) - set(notes)
        is_damaged = functools.cache(self._is_damaged)
        for worst_first in list(notes), [step for _, step in _scored(notes)]:
            damaged.update(itertools.takewhile(is_damaged, reversed(worst_first)))
        require(
            not damaged or len(damaged) < len(self.steps()),
            f"Every checkpoint in {self.path} is damaged, so the run cannot resume. Nothing was "
            "touched. Restore one from a copy, or train again in a new --workdir.",
        )
        for step in sorted(damaged):
            places = (self.path / f"{step}.damaged{n or ''}" for n in itertools.count())
            aside = self.folder(step).rename(next(p for p in places if not p.exists()))
            log.warning(f"The checkpoint of step {step} is damaged. It is kept aside as {aside}.")

    def _is_damaged(self, step: int) -> bool:
        try:
            self.verify(step)
        except Damaged:
            return True
        return False

    def _readable(self) -> dict[int, Notes]:
        readable = {}
        for step in self.steps():
            with contextlib.suppress(Damaged):
                readable[step] = self.notes(step)
        return readable

    def _manifest(self, step: int) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            manifest = json.loads((self.folder(step) / MANIFEST).read_bytes())
            if manifest.pop("checksum") == _digest(manifest):
                return manifest
        raise self._damaged(step, MANIFEST)

    def _damaged(self, step: int, name: str) -> Damaged:
        others = ", ".join(str(other) for other in self.steps() if other != step) or "none"
        return Damaged(
            f"The checkpoint of step {step} in {self.path.parent} is damaged: {name} is not as it "
            f"was saved. Choose another with --checkpoint (other steps: {others})."
        )


def _best(notes: dict[int, Notes]) -> list[int]:
    return [step for _, step in _scored(notes)[-1:]]


def _scored(notes: dict[int, Notes]) -> list[tuple[float, int]]:
    """Returns each score with its step, worst first. Among equals, the latest is the best."""
    return sorted((x.signed_score, step) for step, x in notes.items() if x.signed_score is not None)


def _digest(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _checksum(path: Path) -> int | None:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        checksum = 0
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
        return checksum
    return None
