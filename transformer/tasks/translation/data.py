"""A translator's data: sources with their references, packed into rows of pairs."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data import holdout, overlap, splits
from transformer.data.checks import Loss
from transformer.data.corpora import named
from transformer.data.overlap import Seen
from transformer.data.prepared import Data, packed_texts, prepare_data
from transformer.data.records.columns import Columns
from transformer.data.records.files import RecordFiles
from transformer.data.records.kinds import Records, ScoredSet, Selection
from transformer.data.records.tables import Example
from transformer.data.text.preparation import Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require
from transformer.tasks.translation.columns import PairColumns
from transformer.tasks.translation.files import parts_at, read_examples
from transformer.tasks.translation.selection import as_pairs, select_pairs

ALREADY_PREPARED = 0.02  # The share of a set's references that our rules may still want to change.


class Pairs(Records):
    """An example is a source and its references. In training, each reference makes a pair."""

    noun = "pairs"

    def for_log(self, data: ConfigDict, example: Example) -> dict[str, str]:
        return {"source": (data.source_prefix or "") + example[0], "target": example[1]}

    def headings(self, data: ConfigDict) -> tuple[str, str]:
        return data.source_lang, data.target_lang

    def columns(self, data: ConfigDict) -> Columns:
        return PairColumns.of(*self.headings(data))

    def parts_at(self, data: ConfigDict, path: Path) -> list[list[Path]]:
        return parts_at(path, self.headings(data))

    def read(self, files: RecordFiles) -> Iterator[Example]:
        return read_examples(files)

    def for_training(self, examples: Iterable[Example]) -> Iterator[Example]:
        return as_pairs(examples)

    def select(self, files: RecordFiles, splits: Sequence[str], size: int) -> Selection:
        return select_pairs(files, splits, size)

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
