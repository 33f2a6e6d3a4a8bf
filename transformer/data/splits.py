"""Where each split comes from: the user's files, a named corpus, or the training files."""

import copy
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.console import with_progress
from transformer.data.checks import Loss
from transformer.data.corpora import named
from transformer.data.records import locations
from transformer.data.records.files import Reading
from transformer.data.records.kinds import RecordFiles, Records, Selection
from transformer.data.store import cached, stamp
from transformer.data.text.preparation import Preparation
from transformer.errors import UserError, require
from transformer.paths import local_path


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    records: Records
    files: RecordFiles
    stamps: object  # The files' key when they were first read.
    key: object  # What stands in the cache for the examples, and for how the task takes them.
    described: str  # The files and their columns.
    selection: Selection

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.selection.kept))

    def examples(self, verb: str = "Reading") -> Iterator[Any]:
        """Yields the training examples, which are read again under a progress bar."""
        kept, examples = self.selection.kept, self.records.for_training(self.files)
        shown = with_progress(examples, f"{verb} {self.records.noun}", len(kept))
        yield from itertools.compress(shown, kept.tobytes())
        changed = f"{self.files} changed while being read. Run the command again."
        require(self.files.key() == self.stamps, changed)


def resolve(records: Records, data: ConfigDict) -> None:
    """Checks the corpus's name and makes paths absolute. Reads no file."""
    named.checked_corpus(data, records.kind)
    if data.dir:
        data.dir = str(local_path(data.dir).absolute())
    for split in locations.SPLIT_NAMES:
        if data[split]:
            data[split] = locations.absolute(data[split])


def read_split(records: Records, data: ConfigDict, split: str, optional: bool = False) -> list[Any]:
    """Returns every example of a split as it stands, long ones and those with gaps included."""
    if files := files_of(records, data, split):
        return list(files)
    if split in held_out_splits(records, data):
        return training_set(records, data).selection.held_out[split]
    require(optional, f"This data has no {split} split. Give files: data.{split}, or --data.")
    return []


def held_out_splits(records: Records, data: ConfigDict) -> tuple[str, ...]:
    """Returns the names of the splits that are taken out of the training files."""
    if (splits := named.corpus_of(data).held_out) is not None:
        return splits
    return () if files_of(records, data, "dev") or not (data.train or data.corpus) else ("dev",)


def training_files(records: Records, data: ConfigDict) -> RecordFiles:
    if files := files_of(records, data, "train"):
        return files
    raise UserError("There is nothing to train on. Set data.train, or choose another data.corpus.")


def training_set(records: Records, data: ConfigDict) -> TrainingSet:
    """Returns the training files with the task's selection from them, which is cached."""
    files, splits = training_files(records, data), held_out_splits(records, data)
    size = named.corpus_of(data).dev_size or data.dev_size

    def write(folder: Path) -> None:
        found = records.select(files, splits, size)
        summary: dict[str, Any] = found._asdict() | {"preparation": found.preparation.to_dict()}
        for name in "kept", "seen":
            np.save(folder / name, summary.pop(name))
        (folder / "selection.json").write_text(json.dumps([files.described(), summary]))

    # An edit to a task's own source may change what is read.
    source = Path(getattr(sys.modules[type(records).__module__], "__file__", ""))
    kind, stamps = [repr(records), source.is_file() and stamp(source)], files.key()
    folder = cached("selection", [kind, stamps, splits and (splits, size)], write)
    described, saved = json.loads((folder / "selection.json").read_text())
    saved |= {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("kept", "seen")}
    saved["held_out"] = {split: _examples(held) for split, held in saved["held_out"].items()}
    saved["sample"] = _examples(saved["sample"])
    saved["preparation"] = Preparation(**saved["preparation"])
    saved["losses"] = [Loss(*loss) for loss in saved["losses"]]
    return TrainingSet(records, files, stamps, [kind, saved["hash"]], described, Selection(**saved))


def _examples(saved: list[Any]) -> list[Any]:
    """Returns examples from JSON, where a tuple has become a list."""
    return [tuple(example) if isinstance(example, list) else example for example in saved]


def files_of(records: Records, data: ConfigDict, split: str) -> RecordFiles | None:
    """Returns a split's files, or None if it is held out of the training files or is missing."""
    if spec := locations.of_split(data, split):
        return records.locate(data, spec, insists=split == "train")
    corpus = named.checked_corpus(data, records.kind)
    if split in (corpus.held_out or ()) or not (path := corpus.files(named.root(data), split)):
        return None
    # The config's encoding, format and columns are for the user's own files.
    settings = copy.deepcopy(data)
    settings.update(encoding=Reading().encoding, format=None, columns=None)
    settings.reader_version = corpus.reader_version
    if corpus.header:
        settings.columns = ",".join(str(corpus.header.index(x) + 1) for x in records.headings(data))
    return records.locate(settings, Path(path))
