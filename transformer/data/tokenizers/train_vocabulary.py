"""Learning the vocabulary that `data.tokenizer` names, once for each text and size."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import sentencepiece
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.splits import TrainingSet
from transformer.data.store import cached
from transformer.data.tokenizers import subwords, symbols
from transformer.data.tokenizers.vocabulary import Vocabulary, load_vocabulary
from transformer.errors import require

SAMPLE = 500_000  # Subwords are learnt from at most so many examples.


def check_settings(data: ConfigDict) -> None:
    require(
        data.tokenizer != "imported",
        "data.tokenizer=imported comes with an imported run: name that in train.init_from, or "
        "choose bpe, characters or words.",
    )
    (subwords if data.tokenizer == "bpe" else symbols).check_size(data.vocab_size)


def learn_vocabulary(data: ConfigDict, train: TrainingSet) -> Vocabulary:
    """Returns the vocabulary of the training texts, which are read unless the cache has it."""
    unit, size = data.tokenizer, data.vocab_size

    def write(folder: Path) -> None:
        log.info("Learning the vocabulary.")
        learnt: Vocabulary
        examples = train.examples("Sampling")
        if unit == "bpe":
            sampled = np.random.RandomState(0).permutation(train.size) < SAMPLE
            examples = itertools.compress(examples, sampled.tobytes())
        lines = itertools.chain.from_iterable(train.records.text_sides(examples))
        if unit == "bpe":
            learnt = subwords.train_subwords(_parts(lines, max(1, SAMPLE // train.size)), size)
        else:
            learnt = symbols.count_symbols(lines, unit, size)
        for name, content in learnt.files().items():
            (folder / name).write_bytes(content)

    key = train.key, unit, size, SAMPLE, sentencepiece.__version__
    vocabulary = load_vocabulary(cached("vocabulary", key, write))
    is_short = vocabulary.size < size and unit == "bpe"
    short = f", all that the text can fill of {size:,}" if is_short else ""
    log.info(f"Vocabulary: {vocabulary.size:,} pieces{short}.")
    return vocabulary


def _parts(lines: Iterable[str], most: int) -> Iterator[str]:
    """Cuts each line into at most `most` parts, since only the start of a line is sampled."""
    size = subwords.SAMPLED_CHARACTERS
    for line in lines:
        yield from (line[start : start + size] for start in range(0, len(line), size)[:most])
