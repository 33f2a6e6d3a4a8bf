"""A task's description of its records, and the files of one split, which it reads them from."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from transformer.console import with_progress
from transformer.data import hashing
from transformer.data.checks import Loss
from transformer.data.hashing import Seen
from transformer.data.records import locations, objects
from transformer.data.records.columns import DOCUMENT_REMARKS, Columns, Example, Table
from transformer.data.records.files import Reading, read_lines
from transformer.data.records.tables import read_table
from transformer.data.store import stamp
from transformer.data.text.preparation import SAMPLE, Preparation, apply_rules, rules_of
from transformer.errors import require


@dataclasses.dataclass(frozen=True)
class RecordFiles:
    """The files of one split, whose examples can be read any number of times."""

    parts: list[list[Path]]  # Each is one table, or plain files that are read side by side.
    columns: Columns
    reading: Reading
    records: "Records"

    def __iter__(self) -> Iterator[Any]:
        return iter(self._examples) if self.records.in_memory else self.records.read(self)

    @functools.cached_property
    def _examples(self) -> list[Any]:
        return list(self.records.read(self))

    def __str__(self) -> str:
        paths = [path for part in self.parts for path in part]
        more = f" and {len(paths) - 4:,} more files" if len(paths) > 4 else ""
        return ", ".join(map(str, paths[:4])) + more

    def table(self, path: Path) -> Table:
        """Opens a file. Where one field is wanted, each line of a plain file is an example."""
        reading = self.reading
        if self.columns.fewest > 1 or (reading.strict and reading.format_of(path) != "text"):
            return read_table(path, reading, self.columns)
        reading.check_plain(path)
        return Table(zip(read_lines(path, reading.encoding)))

    def rows(
        self, read: Callable[[list[Path]], Iterator[Example]] | None = None
    ) -> Iterator[Example]:
        """Yields each table's cells, or what `read` finds in each part. Refuses an empty part."""
        for part in self.parts:
            rows = read(part) if read else self.table(part[0]).examples
            first = next(rows, ())
            require(bool(first), f"{part[0]} is empty. Give a file with text in it.")
            yield first
            yield from rows

    def described(self) -> str:
        """Returns the files' names for the log, with the columns that are read from the first."""
        [first, *other_sides] = self.parts[0]
        _, places, headings = Table(iter(())) if other_sides else self.table(first)
        columns = ", ".join("+".join(headings[i].strip() for i in parts) for parts in places)
        return f"{self} (columns {columns})" if columns else str(self)

    def key(self) -> object:
        """Returns a value that changes whenever the examples may have. Reads no large file."""
        stamps = [[(path.suffixes, stamp(path)) for path in part] for part in self.parts]
        return stamps, dataclasses.astuple(self.columns), self.reading


class Selection(NamedTuple):
    """What becomes of the examples in the training files."""

    kept: Bool[np.ndarray, " examples"]  # Whether each is trained on.
    hash: str  # The hash of the kept examples, however they are stored.
    seen: Seen  # The hashes in which scored examples are looked up.
    held_out: dict[str, list[Any]]  # The examples of each split that is held out.
    sample: list[Any]  # Examples from all over the files, from their first.
    preparation: Preparation
    losses: list[Loss]
    copies: int = 0  # Examples that leave with the held-out ones, and count as no loss.
    may_overlap: bool = False  # Whether the held-out examples rightly stand in training too.


class ScoredSet(NamedTuple):
    examples: list[Any]  # The examples as they are scored.
    hash: str  # Scores can be compared only where this is equal.
    as_read: list[Any]  # The examples as the model reads them, with their text prepared.
    overlap: float | None  # The share that stands in the training set.
    losses: Sequence[Loss] = ()
    header: dict[str, Any] | None = None  # Further entries for a report.


@dataclasses.dataclass(frozen=True)
class Records:
    """An example is a tuple with a string for each field. A subclass overrides what differs."""

    fields: tuple[str, ...]  # The keys of a record, or the headings of a table's columns.
    key: tuple[str, ...] = ()  # Examples that share these are held out together. Unset: the first.
    optional: tuple[str, ...] = ()  # These may be empty. A gap in any other loses the example.
    nested: tuple[str, ...] = ()  # These may hold lists and objects, and are given as JSON text.
    not_text: tuple[str, ...] = ()  # These are not tokenised, such as a label or an image's path.
    kind: str = "records"  # A named corpus must be of the same kind.

    noun: ClassVar[str] = "records"  # What messages call the examples.
    in_memory: ClassVar[bool] = False  # Whether the files are read once and held, or streamed.
    gap: ClassVar[tuple[str, str]] = "have an empty field", "Check the columns, or remove the rows."

    def __post_init__(self) -> None:
        unknown = {*self.key, *self.optional, *self.nested, *self.not_text} - set(self.fields)
        require(not unknown, f"{sorted(unknown)} must be among the fields {self.fields}.")

    @functools.cached_property
    def text_fields(self) -> list[str]:
        """The fields that the vocabulary reads. With none, the task has no vocabulary."""
        return [name for name in self.fields if name not in self.not_text + self.nested]

    def by_field(self, example: Any) -> dict[str, str]:
        return dict(zip(self.fields, example, strict=False))

    def texts(self, example: Any) -> dict[str, str]:
        values = self.by_field(example)
        return {name: values[name] for name in self.text_fields if name in values}

    def text_sides(self, examples: Iterable[Any]) -> Iterable[Sequence[str]]:
        """Returns the texts of each example, for tokenising."""
        if len(self.text_fields) == len(self.fields):
            return examples
        return (tuple(self.texts(example).values()) for example in examples)

    def for_log(self, data: ConfigDict, example: Any) -> dict[str, str]:
        """Returns the fields of a training example as the model is given them."""
        return self.by_field(example)

    def headings(self, data: ConfigDict) -> Sequence[str]:
        """Returns the name of each field's column."""
        return self.fields

    def columns(self, data: ConfigDict) -> Columns:
        return Columns(
            ", ".join(self.fields),
            (tuple(re.escape(name.casefold()) for name in self.headings(data)),),
            unused=DOCUMENT_REMARKS,
            nested=tuple(map(self.fields.index, self.nested)),
            prose=tuple(map(self.fields.index, self.text_fields[:1])),
        )

    def parts_at(self, data: ConfigDict, path: Path) -> list[list[Path]]:
        """Returns the files that one path of a SPEC names, or raises if there are none."""
        return [[file] for file in locations.files_at(path)]

    def locate(self, data: ConfigDict, spec: str | Path, *, insists: bool = False) -> RecordFiles:
        """Finds the files of a SPEC. `insists` says that data.columns was given for these."""
        paths = [spec] if isinstance(spec, Path) else locations.paths_of(spec)
        parts = [part for path in paths for part in self.parts_at(data, path)]
        reading = Reading(data.encoding, data.format, strict=data.reader_version > 1)
        columns = dataclasses.replace(
            self.columns(data), chosen=data.columns, insists=insists, strict=reading.strict
        )
        return RecordFiles(parts, columns, reading, self)

    def read(self, files: RecordFiles) -> Iterator[Any]:
        """Yields every example, with its spaces and line breaks. A blank field is empty."""
        forms = [objects.as_json if name in self.nested else str for name in self.fields]
        for cells in files.rows():
            yield tuple(f(x) if x.strip() else "" for f, x in zip(forms, cells, strict=True))

    def for_training(self, examples: Iterable[Any]) -> Iterator[Any]:
        """Yields the training examples that those of a file make, which may be several each."""
        return iter(examples)

    def select(self, files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
        """Holds out `size` examples for each split, by the hashes of their keys."""
        key = self.key or self.fields[:1]
        is_whole = bytearray()

        def with_keys(example: Any) -> tuple[str, ...]:
            is_whole.append(self._is_whole(example))
            fields = self.by_field(example) if splits else {}  # Only holding out needs a key.
            values = [text for name, text in fields.items() if name in key]
            return "\n".join(values), "\n".join(example), *example

        examples = with_progress(self.for_training(files), f"Reading {self.noun}")
        hashes = hashing.hash_sentences(map(with_keys, examples))
        whole = np.frombuffer(is_whole, bool)
        gaps = self._loss_to_gaps(files, int(whole.sum()), len(whole))
        size = min(size, max(1, int(whole.sum()) // 10))
        chosen, kept = hashing.hold_out(hashes[:, :1], whole, splits, size)
        hashing.require_some(kept, files)
        sampled = np.flatnonzero(kept)[:: 1 + kept.sum() // (2 * SAMPLE)]
        found = hashing.examples_at(self.for_training(files), chosen | {"sample": sampled})
        sample = found.pop("sample")
        return Selection(
            kept,
            hashing.content_hash(hashes[kept, 2:]),
            np.unique(hashes[kept, 1]),
            found,
            sample,
            Preparation(rules_of([text for one in sample for text in self.texts(one).values()])),
            [gaps],
            copies=int(np.sum(whole & ~kept)) - sum(map(len, chosen.values())),
        )

    def scored_set(
        self, given: list[Any], where: object, preparation: Preparation, seen: Seen | None
    ) -> ScoredSet:
        """Leaves out the examples with a gap. An example overlaps if all its fields do."""

        def prepared(example: Any) -> tuple[str, ...]:
            texts = {k: apply_rules(preparation.source, x) for k, x in self.texts(example).items()}
            return tuple((self.by_field(example) | texts).values())

        examples = list(filter(self._is_whole, given))
        gaps = self._loss_to_gaps(where, len(examples), len(given))
        as_read = list(map(prepared, examples))
        forms = (list(zip(map("\n".join, form))) for form in (examples, as_read))
        share = None if seen is None else max(hashing.share_of_examples(seen, x) for x in forms)
        return ScoredSet(examples, hashing.hash_of(examples), as_read, share, [gaps])

    def _is_whole(self, example: Any) -> bool:
        gaps = () if all(example) else [k for k, x in self.by_field(example).items() if not x]
        return set(gaps) <= set(self.optional)

    def _loss_to_gaps(self, where: object, whole: int, total: int) -> Loss:
        what, remedy = self.gap
        require(whole > 0, f"All the {self.noun} of {where} {what}. Check data.columns.")
        return Loss((total - whole) / total, f"{total - whole:,} {what}", remedy)
