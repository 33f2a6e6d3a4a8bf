"""Which pairs of the training files are trained on, which are held out, and which are left out."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Bool

from transformer.data import holdout, overlap
from transformer.data.checks import MOST_HELD_OUT, Loss
from transformer.data.records.files import RecordFiles
from transformer.data.records.kinds import Selection
from transformer.data.records.lines import with_progress
from transformer.data.records.tables import Example
from transformer.data.text.preparation import Preparation, sampled
from transformer.errors import require

LONGEST_TAG = 80  # Characters before or after a source that say what to do with it, such as <2de>.
TAG_EDGE = re.compile(r"""[\s<>[\]:_|"']+""")


def select_pairs(files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
    """Holds out `size` examples for each split. Pairs that share a sentence with them leave too."""
    sample, counter = list[Example](), itertools.count()
    counted = (example for example, _ in zip(files, counter, strict=False))
    pairs = sampled(with_progress(as_pairs(counted), "Reading pairs"), sample)
    hashes = holdout.hash_sentences(pairs)
    whole, total = holdout.has_no_empty_side(hashes), len(hashes)
    require(bool(whole.any()), f"Every pair in {files} has an empty side. Check the files.")
    pairs_each = total / next(counter)  # Examples are held out with all their references.
    size = min(size, max(1, int(whole.sum() / pairs_each) // 10))
    chosen, kept = holdout.hold_out(hashes, whole, splits, size)
    found = holdout.examples_at((example for example in files for _ in example[1:]), chosen)
    held_out = {split: list(dict.fromkeys(examples)) for split, examples in found.items()}
    held = [example for examples in held_out.values() for example in examples]
    again = holdout.contains(np.sort(holdout.hash_sentences(as_pairs(held)).sum(1)), hashes.sum(1))
    if files.reading.strict and held:
        again |= _tagged_mirrors(files, hashes, held)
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
    sample = list(filter(all, sample)) or [next(filter(all, as_pairs(files)))]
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


def as_pairs(examples: Iterable[Example]) -> Iterator[Example]:
    for example in examples:
        if len(example) == 2:
            yield example
        else:
            yield from ((example[0], reference) for reference in example[1:])


def _tagged_mirrors(
    files: RecordFiles, hashes: holdout.Hashes, held: Sequence[Example]
) -> Bool[np.ndarray, " pairs"]:
    """Finds (<2en> y, x) for each held-out (<2de> x, y), with which it shares no whole side."""
    targets: dict[str, set[str]] = {}
    for source, target in as_pairs(held):
        starts = [tag.end() for tag in TAG_EDGE.finditer(source, 0, LONGEST_TAG)]
        ends = [tag.start() for tag in TAG_EDGE.finditer(source, max(0, len(source) - LONGEST_TAG))]
        for start, end in itertools.product([0, *starts], [*ends, len(source)]):
            if start < end:
                targets.setdefault(source[start:end], set()).add(target)
    found = holdout.contains(np.sort(holdout.hash_sentences(zip(targets))[:, 0]), hashes[:, 1])
    if found.any():
        pairs = with_progress(as_pairs(files), "Finding mirrors", len(found))
        suspects = itertools.compress(pairs, found)
        found[found] = [
            any(x in source for x in targets[target] - {target}) for source, target in suspects
        ]
    # A pair has one mirror. More are found where targets are simply parts of their sources.
    return found & (len(np.unique(hashes[found], axis=0)) <= len(held))
