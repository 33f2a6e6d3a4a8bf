"""From a config to the rows that a task trains on: one path for every kind of record.

Each stage is cached under the content and the settings that it depends on.
"""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks, splits
from transformer.data.checks import Loss
from transformer.data.records.kinds import Records, ScoredSet
from transformer.data.rows import Rows
from transformer.data.splits import TrainingSet
from transformer.data.store import cached
from transformer.data.text.packing import PackedRows, Plan, Sentences, cached_tokens, plan_rows
from transformer.data.text.preparation import CorpusProfile, Preparation
from transformer.data.tokenizers import vocabulary as vocabularies
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require

SUBWORD_SAMPLE = 500_000  # Subwords are learnt from at most so many examples.
# Makes rows of the training set with the vocabulary, if any, and says what is lost on the way.
Encode = Callable[[ConfigDict, TrainingSet, Any], tuple[Rows, list[Loss]]]


@dataclasses.dataclass(frozen=True)
class Data:
    train: Rows
    dev: Any  # The examples, as the task's evaluator takes them.
    hashes: dict[str, str]  # Of the "train" and "dev" examples. A run resumes only on the same.
    assets: Any = None  # A vocabulary, or anything else with a `fingerprint` and `files()`.
    corpus: CorpusProfile = dataclasses.field(default_factory=CorpusProfile)
    dev_overlap: float | None = None  # The share of dev that also stands in train.


def packed_texts(
    config: ConfigDict, train: TrainingSet, vocabulary: Vocabulary, prefix: str = ""
) -> tuple[PackedRows, list[Loss]]:
    """Returns rows with a side for each text field. The prefix goes before the first side."""
    length = config.data.max_length
    texts = train.records.text_sides(train.examples("Tokenising"))
    if prefix:
        texts = ((prefix + first, *rest) for first, *rest in texts)
    sides = cached_tokens([train.key, prefix], texts, vocabulary, vocabulary.eos_id)
    too_long = _loss_to_length(config.data, train, sides)

    def pack(folder: Path) -> None:
        for name, array in plan_rows(sides, length)._asdict().items():
            np.save(folder / name, array)

    rows = cached("rows", [train.key, prefix, vocabulary.fingerprint, length], pack)
    plan = Plan(*(np.asarray(np.load(rows / f"{name}.npy", "r")) for name in Plan._fields))
    return PackedRows(sides, plan, length), [too_long]


def prepare_data(
    records: Records,
    config: ConfigDict,
    vocabulary: Vocabulary | None = None,
    encode: Encode = packed_texts,
) -> Data:
    """Reads, checks and encodes a task's data. Learns a vocabulary unless given one."""
    data = config.data
    learns = vocabulary is None and bool(records.text_fields)
    for spec in filter(None, (data.train, data.dev, data.test)):
        records.locate(data, spec)  # A missing file is refused before anything is read.
    if learns:
        require(
            data.tokenizer != "imported",
            "data.tokenizer=imported comes with an imported run: name that in train.init_from, or "
            "choose bpe, characters or words.",
        )
        vocabularies.check_size(data.tokenizer, data.vocab_size)
    test = splits.read_split(records, data, "test", optional=True)
    dev = splits.read_split(records, data, "dev")
    train = splits.training_set(records, data)
    selection, losses = train.selection, list[Loss]()

    def lose(more: list[Loss]) -> None:
        losses.extend(more)
        if checks.is_checked(data, "train"):
            checks.refuse_losses(data, f"the {records.noun} of {train.files}", losses)

    lose(selection.losses)
    if learns:
        vocabulary = _learn_vocabulary(data, train)
    first = records.for_log(data, selection.sample[0])
    checks.log_first_example(vocabulary, train.described, first, records.text_fields)
    lose([checks.unknown_in(vocabulary, map(records.texts, selection.sample)).as_loss()])

    preparation = selection.preparation
    if data.tokenizer == "imported" and not preparation.traits():
        # A pretrained model knows the spaces and quotes that a small corpus happens to lack.
        preparation = dataclasses.replace(preparation, source=())
    scored = {}
    for split, given in {"dev": dev, "test": test}.items():
        if given:
            is_prepared = data.prepare and not checks.is_verbatim(data, split)
            name, rules = checks.name_of(data, split), preparation if is_prepared else Preparation()
            scored[split] = records.scored_set(given, name, rules, selection.seen)
            check_scored(records, data, split, None, scored[split], vocabulary)

    rows, lost = encode(config, train, vocabulary)
    lose(lost)
    _report(train, rows, losses)
    for split, found in scored.items():
        if found.overlap:
            log.info(f"{found.overlap:.1%} of {split} also stands in train.")
    corpus = CorpusProfile(preparation, selection.seen)
    hashes = {"train": selection.hash, "dev": scored["dev"].hash}
    return Data(rows, scored["dev"].examples, hashes, vocabulary, corpus, scored["dev"].overlap)


def check_scored(
    records: Records,
    data: ConfigDict,
    split: str,
    spec: str | None,
    found: ScoredSet,
    vocabulary: Vocabulary | None,
) -> dict[str, Any]:
    """Returns a set's part of a report's header, unless its scores would be meaningless."""
    name = checks.name_of(data, split, spec)
    unknown = checks.unknown_in(vocabulary, map(records.texts, found.as_read))
    if checks.is_checked(data, split, spec):
        checks.refuse_losses(data, f"the {records.noun} of {name}", found.losses)
        overlap = found.overlap or 0
        is_held_out = not spec and not data[split]
        if overlap and is_held_out and splits.training_set(records, data).selection.may_overlap:
            overlap = 0
        checks.refuse_scored(data, name, overlap, unknown)
    checks.log_losses(f"the {records.noun} of {name}", found.losses)
    shares = {"train_overlap": found.overlap, "unknown_share": unknown.share}
    return shares | (found.header or {})


def _learn_vocabulary(data: ConfigDict, train: TrainingSet) -> Vocabulary:
    """Returns the vocabulary of the training texts, which are read unless the cache has it."""
    unit, size = data.tokenizer, data.vocab_size

    def write(folder: Path) -> None:
        log.info("Learning the vocabulary.")
        examples = train.examples("Sampling")
        if unit == "bpe":
            sampled = np.random.RandomState(0).permutation(train.size) < SUBWORD_SAMPLE
            examples = itertools.compress(examples, sampled.tobytes())
        lines = itertools.chain.from_iterable(train.records.text_sides(examples))
        learnt = (
            vocabularies.train_subwords(lines, size, parts=max(1, SUBWORD_SAMPLE // train.size))
            if unit == "bpe"
            else vocabularies.count_symbols(lines, unit, size)
        )
        for name, content in learnt.files().items():
            (folder / name).write_bytes(content)

    key = train.key, unit, size, SUBWORD_SAMPLE, sentencepiece.__version__
    vocabulary = vocabularies.load_vocabulary(cached("vocabulary", key, write))
    is_short = vocabulary.size < size and unit == "bpe"
    short = f", all that the text can fill of {size:,}" if is_short else ""
    log.info(f"Vocabulary: {vocabulary.size:,} pieces{short}.")
    return vocabulary


def _loss_to_length(data: ConfigDict, train: TrainingSet, sides: list[Sentences]) -> Loss:
    """Returns the share of long examples, or of their tokens where a few hold most of the text."""
    length, noun = data.max_length, train.records.noun
    longest = np.max([np.diff(side.bounds) for side in sides], axis=0)
    count = int(np.sum(longest > length))
    enough = int(np.quantile(longest, 0.99, method="higher")) if count else length
    remedy = f"Raise data.max_length ({enough} holds 99%), or raise data.vocab_size."
    require(count < len(longest), f"All training {noun} are longer than {length} tokens. {remedy}")
    what = f"{count:,} of {train.size:,} are longer than data.max_length, {length} tokens"
    of_tokens = float(longest[longest > length].sum() / longest.sum())
    loss = Loss(count / len(train.selection.kept), what, remedy)
    if checks.is_checked(data, "train"):
        return loss._replace(share=of_tokens) if of_tokens > 0.5 else loss
    checks.refuse_losses(data, f"the {noun} of {train.files}", [loss])  # Even of a named corpus.
    return loss


def _report(train: TrainingSet, rows: Rows, losses: list[Loss]) -> None:
    noun, selection = train.records.noun, train.selection
    log.info(f"The training set has {train.size:,} {noun}, which make {len(rows):,} rows.")
    for split, held in selection.held_out.items():
        log.info(f"Held out {len(held):,} {noun} as {split}.")
    if selection.copies:
        log.info(f"Left out {selection.copies:,} {noun} that repeat or mirror a held-out one.")
    checks.log_losses(f"the training {noun}", losses)
    if traits := selection.preparation.traits():
        log.info(f"The text is {' and '.join(traits)}, and new text will be made so.")
    if selection.preparation.single_sentences:
        log.info("It has a sentence a line, so longer input will be split into sentences.")
