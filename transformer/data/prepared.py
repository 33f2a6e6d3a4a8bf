"""What a task's `prepare` hands to training."""

import dataclasses
from typing import Any

from transformer.data.profile import CorpusProfile
from transformer.data.rows import Rows


@dataclasses.dataclass(frozen=True)
class Data:
    train: Rows
    dev: Any  # The examples, as the task's evaluator takes them.
    hashes: dict[str, str]  # Of the "train" and "dev" examples. A run resumes only on the same.
    assets: Any = None  # A vocabulary, or anything else with a `fingerprint` and `files()`.
    corpus: CorpusProfile = dataclasses.field(default_factory=CorpusProfile)
    dev_overlap: float | None = None  # The share of dev that also stands in train.
