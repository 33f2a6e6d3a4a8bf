"""Learning the vocabulary that `data.tokenizer` names, once for each text and size."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import sentencepiece
from ml_collections import ConfigDict

from transformer.console import log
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


def learn_vocabulary(
    data: ConfigDict, examples: Callable[[], Iterable[Sequence[str]]], count: int, text_hash: str
) -> Vocabulary:
    """`examples()` reads the `count` examples, each some lines, unless the cache has the result."""
    check_settings(data)
    unit, size = data.tokenizer, data.vocab_size

    def write(folder: Path) -> None:
        log.info("Learning the vocabulary.")
        learnt: Vocabulary
        if unit == "bpe":
            sampled = np.random.RandomState(0).permutation(count) < SAMPLE
            chosen = itertools.compress(examples(), sampled.tobytes())
            parts = _parts(itertools.chain.from_iterable(chosen), max(1, SAMPLE // count))
            learnt = subwords.train_subwords(parts, size)
        else:
            learnt = symbols.count_symbols(itertools.chain.from_iterable(examples()), unit, size)
        for name, content in learnt.files().items():
            (folder / name).write_bytes(content)

    key = text_hash, unit, size, SAMPLE, sentencepiece.__version__
    vocabulary = load_vocabulary(cached("vocabulary", key, write))
    short = f", all that the text can fill of {size:,}" * (vocabulary.size < size and unit == "bpe")
    log.info(f"Vocabulary: {vocabulary.size:,} pieces{short}.")
    return vocabulary


def _parts(lines: Iterable[str], most: int) -> Iterator[str]:
    """Only the start of a line is sampled, so a text of few and long ones is cut into more."""
    size = subwords.SAMPLED_CHARACTERS
    for line in lines:
        yield from (line[start : start + size] for start in range(0, len(line), size)[:most])
