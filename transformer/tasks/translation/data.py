"""A translator's data: sources with their references, from tables or from two plain files."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from transformer.console import with_progress
from transformer.data import hashing, splits
from transformer.data.checks import MOST_HELD_OUT, Loss
from transformer.data.corpora import named
from transformer.data.hashing import Seen
from transformer.data.prepared import Data, packed_texts, prepare_data
from transformer.data.records import locations
from transformer.data.records.columns import Columns, Example
from transformer.data.records.files import TABLES, one_line, read_lines, without_compression
from transformer.data.records.kinds import RecordFiles, Records, ScoredSet, Selection
from transformer.data.text.preparation import Preparation, apply_rules, sampled
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require
from transformer.tasks.translation.columns import PairColumns

LONGEST_TAG = 80  # Characters before or after a source that say what to do with it, such as <2de>.
TAG_EDGE = re.compile(r"""[\s<>[\]:_|"']+""")
ALREADY_PREPARED = 0.02  # The share of a set's references that our rules may still want to change.


class Pairs(Records):
    """An example is a source and its references. In training, each reference makes a pair."""

    noun = "pairs"

    def headings(self, data: ConfigDict) -> tuple[str, str]:
        return data.source_lang, data.target_lang

    def columns(self, data: ConfigDict) -> Columns:
        return PairColumns.of(*self.headings(data))

    def parts_at(self, data: ConfigDict, path: Path) -> list[list[Path]]:
        """Returns the tables and the pairs of files that a path names, or raises for none."""
        languages = self.headings(data)
        if sides := _sides(path, languages):
            return [sides]
        if (table := locations.plain_or_compressed(path)).is_file():
            return [[table]]
        if files := locations.files_within(path):
            return _grouped(files, languages)
        expected = " and ".join(f"{path.name}.{language}" for language in languages)
        beside = sorted(file.name for file in path.parent.glob("*"))
        if others := [name for name in beside if name.startswith(f"{path.name}.")]:
            raise UserError(
                f"{path.parent} has {', '.join(others[:8])}, but {expected} are needed. "
                "Check data.source_lang and data.target_lang, or give a table's whole name."
            )
        raise UserError(f"There is no file {path}, nor {expected} beside it. Check the path.")

    def read(self, files: RecordFiles) -> Iterator[Example]:
        """Yields each source with its references, each on one line with no space around it."""
        return files.rows(functools.partial(_read_part, files))

    def for_log(self, data: ConfigDict, example: Example) -> dict[str, str]:
        return {"source": (data.source_prefix or "") + example[0], "target": example[1]}

    def for_training(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            if len(example) == 2:
                yield example
            else:
                yield from ((example[0], reference) for reference in example[1:])

    def select(self, files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
        """Holds out `size` examples for each split. No training pair shares their sentences."""
        sample, counter = list[Example](), itertools.count()
        counted = (example for example, _ in zip(files, counter, strict=False))
        pairs = sampled(with_progress(self.for_training(counted), "Reading pairs"), sample)
        hashes = hashing.hash_sentences(pairs)
        whole, total = hashing.has_no_empty_side(hashes), len(hashes)
        require(bool(whole.any()), f"Every pair in {files} has an empty side. Check the files.")
        pairs_each = total / next(counter)  # Examples are held out with all their references.
        size = min(size, max(1, int(whole.sum() / pairs_each) // 10))
        chosen, kept = hashing.hold_out(hashes, whole, splits, size)
        found = hashing.examples_at((example for example in files for _ in example[1:]), chosen)
        held_out = {split: list(dict.fromkeys(examples)) for split, examples in found.items()}
        held = [example for examples in held_out.values() for example in examples]
        held_hashes = hashing.hash_sentences(self.for_training(held))
        again = hashing.contains(np.sort(held_hashes.sum(1)), hashes.sum(1))
        if files.reading.strict and held:
            again |= self._tagged_mirrors(files, hashes, held)
        kept = kept & ~again
        hashing.require_some(kept, files)

        related = whole & ~kept & ~again
        same_source = int(hashing.contains(np.sort(held_hashes[:, 0]), hashes[related, 0]).sum())
        # Holding out a source means holding out its other translations, within reason.
        spared = same_source if same_source <= MOST_HELD_OUT * total else 0
        empty, lost = int(np.sum(~whole)), int(related.sum()) - spared
        remedy = "Check the columns, or remove those lines."
        gaps = Loss(empty / total, f"{empty:,} have an empty side", remedy)
        remedy = "Give a dev set of your own in data.dev, or lower data.dev_size."
        shared = Loss(lost / total, f"{lost:,} share a sentence with a held-out pair", remedy)
        sample = list(filter(all, sample)) or [next(filter(all, self.for_training(files)))]
        return Selection(
            kept,
            hashing.content_hash(hashes[kept]),
            hashing.index_examples(hashes[kept]),
            held_out,
            sample,
            Preparation.of_pairs(sample),
            [gaps, shared],
            copies=spared + int(again.sum()) - sum(len(example) - 1 for example in held),
        )

    def scored_set(
        self, given: list[Example], where: object, preparation: Preparation, seen: Seen | None
    ) -> ScoredSet:
        """Keeps every example, and brings its references into the corpus's form.

        Our rules differ a little from the tools that they follow, so a set that those tools have
        already prepared is left exactly as it is.
        """
        examples = [(x, *(apply_rules(preparation.target, y) for y in rest)) for x, *rest in given]
        changed = sum(a != b for a, b in zip(examples, given, strict=True))
        if changed <= ALREADY_PREPARED * len(given):
            examples, changed = given, 0
        as_read = [(apply_rules(preparation.source, first), *rest) for first, *rest in examples]
        whole = sources = None
        if seen is not None:
            whole = max(hashing.share_of_pairs(seen, form) for form in (examples, as_read))
            sources = hashing.share_of_examples(seen, [example[:1] for example in as_read])
        gaps = sum(bool(source) != bool(reference) for source, reference, *_ in examples)
        gap = Loss(gaps / len(examples), f"{gaps:,} have one empty side", "Check the columns.")
        return ScoredSet(
            examples,
            hashing.hash_of((source, "\n".join(references)) for source, *references in examples),
            as_read,
            whole,
            [gap] if gaps > 1 else [],
            {"train_source_overlap": sources, "references_prepared": changed},
        )

    def _tagged_mirrors(
        self, files: RecordFiles, hashes: hashing.Hashes, held: Sequence[Example]
    ) -> Bool[np.ndarray, " pairs"]:
        """Finds (<2en> y, x) for each held-out (<2de> x, y), with which it shares no whole side."""
        targets: dict[str, set[str]] = {}
        for source, target in self.for_training(held):
            starts = [tag.end() for tag in TAG_EDGE.finditer(source, 0, LONGEST_TAG)]
            ends = [tag.start() for tag in TAG_EDGE.finditer(source, len(source) - LONGEST_TAG)]
            for start, end in itertools.product([0, *starts], [*ends, len(source)]):
                if start < end:
                    targets.setdefault(source[start:end], set()).add(target)
        found = hashing.contains(np.sort(hashing.hash_sentences(zip(targets))[:, 0]), hashes[:, 1])
        if found.any():
            pairs = with_progress(self.for_training(files), "Finding mirrors", len(found))
            suspects = ((x, targets[y] - {y}) for x, y in itertools.compress(pairs, found))
            found[found] = [any(text in source for text in texts) for source, texts in suspects]
        # A pair has one mirror. More are found where targets are simply parts of their sources.
        return found & (len(np.unique(hashes[found], axis=0)) <= len(held))


def _read_part(files: RecordFiles, paths: list[Path]) -> Iterator[Example]:
    if len(paths) == 2:
        return _read_aligned(files, paths)
    rows = ([one_line(text).strip() for text in row] for row in files.table(paths[0]).examples)
    # Some of the references may be missing.
    return ((source, *(list(filter(None, references)) or [""])) for source, *references in rows)


def _sides(prefix: Path, languages: tuple[str, str]) -> list[Path] | None:
    sides = [locations.plain_or_compressed(Path(f"{prefix}.{x}")) for x in languages]
    return sides if all(side.is_file() for side in sides) else None


def _grouped(files: list[Path], languages: tuple[str, str]) -> list[list[Path]]:
    """Returns the tables among the files, and once each the two sides of the others."""
    parts: dict[Path, list[Path]] = {}
    for file in files:
        plain = without_compression(file)
        if plain.suffix.lower() in ("", ".txt", *TABLES) and plain.suffix[1:] not in languages:
            parts[file] = [file]
        elif sides := _sides(plain.with_suffix(""), languages):
            parts[sides[0]] = sides
        else:
            raise UserError(
                f"{file} is neither a table nor one of {plain.stem}.{languages[0]} and "
                f"{plain.stem}.{languages[1]}, side by side. Check data.source_lang and "
                "data.target_lang, or leave it out with a glob."
            )
    return list(parts.values())


def _read_aligned(files: RecordFiles, paths: list[Path]) -> Iterator[Example]:
    for path in paths:
        files.reading.check_plain(path)
    pairs = itertools.zip_longest(*(read_lines(path, files.reading.encoding) for path in paths))
    last = ("", "")
    for shorter, (source, target) in enumerate(pairs):
        if source is not None and target is not None:
            yield (last := (source.strip(), target.strip()))
            continue
        rest = itertools.chain([(source, target)], pairs)
        surplus = [bool((a or b or "").strip()) for a, b in rest]
        # Blank lines after the end do no harm, if the text of both files ends on the same line.
        if any(surplus) or bool(last[0]) != bool(last[1]):
            short, long = paths if source is None else paths[::-1]
            raise UserError(
                f"{short} has {shorter:,} lines but {long} has {shorter + len(surplus):,}. "
                "Each line of one must translate the same line of the other."
            )


RECORDS = Pairs(("source", "target"), kind=named.PARALLEL)


def resolve(config: ConfigDict) -> None:
    """Fills in the languages and data.tokenized, and makes paths absolute. Reads no file."""
    data = config.data
    splits.resolve(RECORDS, data)
    corpus = named.corpus_of(data)
    for field in ("source_lang", "target_lang"):
        require(
            not (corpus.languages and data[field]) or data[field] in corpus.languages,
            f"{data.corpus} has {' and '.join(corpus.languages)}, so data.{field} cannot be "
            f"{data[field]!r}. Leave it unset, or choose one of these.",
        )
    usual = ("en", "de") if data.train else corpus.languages
    require(
        bool(usual or (data.source_lang and data.target_lang)),
        f"Set data.source_lang and data.target_lang to languages of {data.corpus}.",
    )
    data.source_lang = data.source_lang or next(x for x in usual if x != data.target_lang)
    data.target_lang = data.target_lang or next(x for x in usual[::-1] if x != data.source_lang)
    require(
        data.source_lang != data.target_lang,
        f"data.source_lang and data.target_lang are both {data.source_lang!r}. Change one.",
    )
    if data.tokenized is None:
        data.tokenized = corpus.tokenized


def prepare(config: ConfigDict, vocabulary: Vocabulary | None = None) -> Data:
    resolve(config)
    encode = functools.partial(packed_texts, prefix=config.data.source_prefix or "")
    return prepare_data(RECORDS, config, vocabulary, encode)
