"""A translator's data: sources with their references, packed into rows of pairs."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from transformer.data import holdout, overlap, splits
from transformer.data.checks import MOST_HELD_OUT, Loss
from transformer.data.corpora import named
from transformer.data.overlap import Seen
from transformer.data.prepared import Data, packed_texts, prepare_data
from transformer.data.records.files import RecordFiles
from transformer.data.records.kinds import ScoredSet, Selection
from transformer.data.records.lines import with_progress
from transformer.data.records.tables import Example
from transformer.data.text.preparation import Preparation, apply_rules, sampled
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require
from transformer.tasks.translation.files import ParallelFiles

LONGEST_TAG = 80  # Characters before or after a source that say what to do with it, such as <2de>.
TAG_EDGE = re.compile(r"""[\s<>[\]:_|"']+""")
ALREADY_PREPARED = 0.02  # The share of a set's references that our rules may still want to change.


class Pairs(ParallelFiles):
    """An example is a source and its references. In training, each reference makes a pair."""

    def for_log(self, data: ConfigDict, example: Example) -> dict[str, str]:
        return {"source": (data.source_prefix or "") + example[0], "target": example[1]}

    def for_training(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            if len(example) == 2:
                yield example
            else:
                yield from ((example[0], reference) for reference in example[1:])

    def select(self, files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
        """Holds out `size` examples for each split. Pairs that share their sentences leave."""
        sample, counter = list[Example](), itertools.count()
        counted = (example for example, _ in zip(files, counter, strict=False))
        pairs = sampled(with_progress(self.for_training(counted), "Reading pairs"), sample)
        hashes = holdout.hash_sentences(pairs)
        whole, total = holdout.has_no_empty_side(hashes), len(hashes)
        require(bool(whole.any()), f"Every pair in {files} has an empty side. Check the files.")
        pairs_each = total / next(counter)  # Examples are held out with all their references.
        size = min(size, max(1, int(whole.sum() / pairs_each) // 10))
        chosen, kept = holdout.hold_out(hashes, whole, splits, size)
        found = holdout.examples_at((example for example in files for _ in example[1:]), chosen)
        held_out = {split: list(dict.fromkeys(examples)) for split, examples in found.items()}
        held = [example for examples in held_out.values() for example in examples]
        again = holdout.contains(
            np.sort(holdout.hash_sentences(self.for_training(held)).sum(1)), hashes.sum(1)
        )
        if files.reading.strict and held:
            again |= self._tagged_mirrors(files, hashes, held)
        kept = kept & ~again
        holdout.require_some(kept, files)

        related = whole & ~kept & ~again
        held_sources = np.sort(holdout.hash_sentences(example[:1] for example in held)[:, 0])
        same_source = int(holdout.contains(held_sources, hashes[related, 0]).sum())
        # Holding out a source means holding out its other translations, within reason.
        spared = same_source if same_source <= MOST_HELD_OUT * total else 0
        empty, lost = int(np.sum(~whole)), int(related.sum()) - spared
        losses = [
            Loss(
                empty / total,
                f"{empty:,} have an empty side",
                "Check the columns, or remove those lines.",
            ),
            Loss(
                lost / total,
                f"{lost:,} share a sentence with a pair that is held out",
                "Give a dev set of your own in data.dev, or lower data.dev_size.",
            ),
        ]
        sample = list(filter(all, sample)) or [next(filter(all, self.for_training(files)))]
        return Selection(
            kept,
            holdout.content_hash(hashes[kept]),
            overlap.index_examples(hashes[kept]),
            held_out,
            sample,
            Preparation.of_pairs(sample),
            losses,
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
            whole = max(overlap.share_of_pairs(seen, form) for form in (examples, as_read))
            sources = overlap.share_of_examples(seen, [example[:1] for example in as_read])
        gaps = sum(bool(source) != bool(reference) for source, reference, *_ in examples)
        gap = Loss(gaps / len(examples), f"{gaps:,} have one empty side", "Check the columns.")
        return ScoredSet(
            examples,
            holdout.hash_of((source, "\n".join(references)) for source, *references in examples),
            as_read,
            whole,
            [gap] if gaps > 1 else [],
            {"train_source_overlap": sources, "references_prepared": changed},
        )

    def _tagged_mirrors(
        self, files: RecordFiles, hashes: holdout.Hashes, held: Sequence[Example]
    ) -> Bool[np.ndarray, " pairs"]:
        """Finds (<2en> y, x) for each held-out (<2de> x, y), with which it shares no whole side."""
        targets: dict[str, set[str]] = {}
        for source, target in self.for_training(held):
            starts = [tag.end() for tag in TAG_EDGE.finditer(source, 0, LONGEST_TAG)]
            ends = [
                tag.start() for tag in TAG_EDGE.finditer(source, max(0, len(source) - LONGEST_TAG))
            ]
            for start, end in itertools.product([0, *starts], [*ends, len(source)]):
                if start < end:
                    targets.setdefault(source[start:end], set()).add(target)
        found = holdout.contains(np.sort(holdout.hash_sentences(zip(targets))[:, 0]), hashes[:, 1])
        if found.any():
            pairs = with_progress(self.for_training(files), "Finding mirrors", len(found))
            suspects = itertools.compress(pairs, found)
            found[found] = [
                any(x in source for x in targets[target] - {target}) for source, target in suspects
            ]
        # A pair has one mirror. More are found where targets are simply parts of their sources.
        return found & (len(np.unique(hashes[found], axis=0)) <= len(held))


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
