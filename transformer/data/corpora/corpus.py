"""What is known of a named corpus, ours or a plug-in's."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Corpus:
    # From data.dir and a split to a path, as data.train takes one. None: there is no such split.
    files: Callable[[Path, str], Path | None]
    kind: str = "records"  # "parallel text", "plain text", "labelled text", or a task's own kind.
    languages: tuple[str, ...] = ()  # The source and the target, unless the config swaps them.
    tokenized: bool = False
    header: tuple[str, ...] = ()  # The names of the columns, where its tables have no header.
    # The splits that are taken out of its training files. Unset: dev, if it has no files of dev.
    held_out: tuple[str, ...] | None = None
    dev_size: int | None = None  # The most examples to hold out. Unset: data.dev_size.
    generated: bool = False  # Reports then warn that scores on it say nothing of quality.
    pinned: bool = False  # Whether its content is fixed, so that a report need not read it again.
    slow: bool = False  # Whether it is built from archives that take minutes to read.
    # By tokeniser, with the special ids. `plan` needs these, since it reads no text.
    vocabulary_sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    reader_version: int = 2  # The rules by which its files are read: see data.reader_version.
