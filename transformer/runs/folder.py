"""A run folder: what it says about itself, and whether a config may go on in it."""

import dataclasses
import io
import platform
import shutil
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from ml_collections import ConfigDict

from transformer import files, plugins
from transformer.config import differences, flatten, from_dict, validate
from transformer.config.field import Role, has_role
from transformer.data.text.preparation import CorpusProfile, Preparation
from transformer.data.tokenizers.vocabulary import LOADERS
from transformer.errors import RunBusy, UserError, require
from transformer.paths import local_path
from transformer.runs import migration
from transformer.runs.checkpoints import MANIFEST, Checkpoints

FORMAT_VERSION = 2
SEEN = "training_hashes.npy"
LOCK = ".lock"
ENDLESS = "inverse_sqrt", "constant"  # The schedules that do not depend on the last step.
PACKAGES = ("transformer", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "sentencepiece")
SOURCE = Path(__file__).parents[2]


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        """Returns a folder that must hold a run."""
        folder = cls(local_path(path))
        if not (folder.path / "run.json").is_file():
            raise UserError(f"{path} is not a run folder: {_instead(folder.path)}")
        folder.record()
        return folder

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints")

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    def record(self) -> dict[str, Any]:
        """Returns run.json: the format's version, the software and the data's hashes."""
        record = files.read_json(self.path / "run.json")
        version = record.get("format_version") if isinstance(record, dict) else None
        if not isinstance(version, int):
            raise UserError(f"{self.path} holds another program's run.json. Use another folder.")
        require(
            version <= FORMAT_VERSION,
            f"{self.path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade transformer to open it.",
        )
        return record

    def plugin_records(self) -> list[dict[str, Any]]:
        """Returns the plug-ins that were used at the start, and at each resumption."""
        record = self.record()
        return [stretch.get("plugins", {}) for stretch in (record, *record.get("resumed", ()))]

    def config(self) -> ConfigDict:
        """Returns the run's config. Its plug-ins must have been loaded, and are not imported."""
        path = self.path / "config.json"
        for recorded in self.plugin_records():
            plugins.check_recorded(recorded, self.path)
        formerly = {k: x.formerly for k, x in plugins.FIELDS.items() if x.formerly is not None}
        try:
            config = from_dict(formerly | flatten(files.read_json(path)))
        except (TypeError, AttributeError, KeyError) as error:
            raise UserError(f"{path} is not a valid config: {error}") from None
        validate(config)
        return config

    def assets(self) -> Any:
        """Returns the run's vocabulary, or whatever else its task keeps beside the weights."""
        return plugins.TASKS[self.config().task].assets_in(self.path)

    def corpus(self) -> CorpusProfile:
        """Returns what the run knows of its training text."""
        recorded, path = self.record().get("preparation"), self.path / SEEN
        try:
            seen = np.load(path, mmap_mode="r") if path.is_file() else None
        except (OSError, ValueError, EOFError):
            raise UserError(f"{path} is damaged. Restore it from a copy, or delete it.") from None
        if recorded is None:
            return CorpusProfile(migration.preparation(self.config(), self.assets()), seen)
        return CorpusProfile(Preparation(**recorded), seen)

    def is_used(self) -> bool:
        """Whether there is anything to lose. A start that failed early leaves nothing."""
        has_metrics = self.metrics_path.is_file() and self.metrics_path.stat().st_size > 0
        return has_metrics or bool(self.checkpoints.steps())

    def is_finished(self) -> bool:
        steps = self.checkpoints.steps()
        return bool(steps) and steps[-1] >= self.config().train.steps

    def check(self, config: ConfigDict, hashes: Mapping[str, str] | None = None) -> None:
        """Raises unless training on this config and data may start or resume here."""
        if not (self.path / "run.json").exists():
            self._check_empty()
            return
        record = self.record()
        if not self.is_used():
            return
        before = self.config()
        changes = [
            f"{name} was {old!r} and is now {new!r}"
            for name, (old, new) in differences(before, config).items()
            if not has_role(name, Role.RESUMABLE)
        ]
        changes += [
            f"the text of the {split} data has changed"
            for split, value in (hashes or {}).items()
            if record["data_hashes"].get(split) != value
        ]
        require(
            not changes,
            f"{self.path} holds another run: {'; '.join(changes)}. Nothing was overwritten. "
            "To start this one, give it a new --workdir.",
        )
        old, new, schedule = before.train.steps, config.train.steps, config.optimizer.schedule
        require(
            new == old or schedule in ENDLESS,
            f"train.steps was {old:,} and is now {new:,}, but the {schedule} schedule decays to "
            f"the last step, so {self.path} cannot go on. Train again in a new --workdir.",
        )
        reached = max(self.checkpoints.steps(), default=0)
        require(new >= reached, f"train.steps is {new:,}, but {self.path} is at step {reached:,}.")

    def locked(self) -> filelock.AcquireReturnProxy:
        """Takes the lock of the one process that may write. The system frees it if that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return filelock.FileLock(self.path / LOCK, blocking=False).acquire()
        except filelock.Timeout:
            message = f"Another process is training in {self.path}. Wait, or use another --workdir."
            raise RunBusy(message) from None

    def describe(
        self,
        config: ConfigDict,
        assets: Any,
        record: dict[str, Any],
        corpus: CorpusProfile | None = None,
    ) -> None:
        """Writes everything but the weights. run.json is first: it marks the folder as ours."""
        record = _provenance(config) | record
        if self.is_used():
            before = self.record()
            record = before | {"resumed": [*before.get("resumed", []), record]}
        preparation = corpus.preparation if corpus else Preparation()
        record = {"preparation": preparation.to_dict()} | record
        files.write_json(self.path / "run.json", record | {"format_version": FORMAT_VERSION})
        if corpus and corpus.seen is not None:
            np.save(saved := io.BytesIO(), corpus.seen)  # To a file, it hides why a write failed.
            files.write_bytes(self.path / SEEN, saved.getvalue())
        else:
            (self.path / SEEN).unlink(missing_ok=True)
        files.write_json(self.path / "config.json", config.to_dict())
        contents = {} if assets is None else assets.files()
        for stale in set(LOADERS) - set(contents):
            (self.path / stale).unlink(missing_ok=True)
        for name, content in contents.items():
            files.write_bytes(self.path / name, content)

    def add_to_record(self, fields: Mapping[str, Any]) -> None:
        files.write_json(self.path / "run.json", {**self.record(), **fields})

    def check_signature(self, step: int, present: Mapping[str, Any]) -> None:
        """Raises if the vocabulary or the config is no longer the one that made a checkpoint."""
        for name, value in self.checkpoints.notes(step).signature.items():
            now = present.get(name, getattr(plugins.FIELDS.get(name), "value", None))
            if now != value:
                cause = f"config.json has {name}={now!r}, but they were trained with {value!r}"
                cause = "the vocabulary is not the one they had" if name == "vocabulary" else cause
                raise UserError(f"{self.path} no longer matches its weights: {cause}. Restore it.")

    def _check_empty(self) -> None:
        require(not self.path.is_file(), f"{self.path} is a file. Give --workdir a folder.")
        others = {p.name for p in self.path.glob("*") if p.suffix != files.PARTIAL} - {LOCK}
        require(
            not others,
            f"{self.path} holds files that are not a run's, such as {min(others, default='')}. "
            "Nothing was touched. Give --workdir a new or empty folder.",
        )


def weights_signature(config: ConfigDict, assets: Any) -> dict[str, Any]:
    """Returns what each checkpoint records, since arrays of one shape can mean different things."""
    signed = {name: x for name, x in flatten(config).items() if has_role(name, Role.SIGNED)}
    return signed | {"vocabulary": None if assets is None else assets.fingerprint}


def _instead(path: Path) -> str:
    if not path.is_dir():
        return "it is a file." if path.exists() else "it does not exist."
    if (path / MANIFEST).exists():
        return f"it is a checkpoint. Name it as RUN@{path.resolve().name}."
    if inside := min(path.glob("*/run.json"), default=None):
        return f"it holds runs, such as {inside.parent}."
    return "it has no run.json."


def _provenance(config: ConfigDict) -> dict[str, Any]:
    """Returns what run.json records about the software and the machine."""
    found = {x: next(iter(metadata.distributions(name=x)), None) for x in PACKAGES}
    return {
        "python": platform.python_version(),
        "packages": {name: package.version for name, package in found.items() if package},
        "plugins": plugins.used_by(flatten(config)),
        "git_commit": _commit(),
        "devices": [device.device_kind for device in jax.devices()],
        "hosts": jax.process_count(),
    }


def _commit() -> str | None:
    """Returns the commit of the checkout that this code is in, with "-dirty" after changes."""
    if not ((SOURCE / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40"]
    described = subprocess.run(command, cwd=SOURCE, capture_output=True, text=True)
    return described.stdout.strip() or None
