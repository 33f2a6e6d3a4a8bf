"""Scores that are kept example by example: BLEU and chrF, from sacreBLEU, and plain ratios."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

# The scripts that are written without spaces: Han; and kana, Thai, Lao, Tibetan, Burmese, Khmer.
HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
OTHER_UNSPACED = re.compile("[\u3040-\u30ff\u0e00-\u109f\u1780-\u17ff]")
LENGTH_EDGES = (0, 10, 20, 30, 40, 60)

References = Sequence[str | Sequence[str]]  # For each sentence, one reference or several.


def bleu(tokenizer: str = "13a", lowercase: bool = False, references: References = ()) -> BLEU:
    """Returns BLEU. Fewer orders count if no reference has four words, or all would score 0."""
    metric = BLEU(tokenize=tokenizer, lowercase=lowercase, force=True)
    texts = filter(None, itertools.chain(*_streams(references)))
    lengths = (len(metric.tokenizer(text).split()) for text in texts)
    metric.effective_order = bool(references) and all(length < 4 for length in lengths)
    return metric


def chrf(lowercase: bool = False) -> CHRF:
    return CHRF(lowercase=lowercase)


def tokenizer_for(references: References) -> str:
    """Returns the tokeniser of sacreBLEU's that suits the script, whatever the language's code."""
    text = "".join(_streams(references)[0])
    han, other = (len(script.findall(text)) for script in (HAN, OTHER_UNSPACED))
    if 5 * (han + other) <= sum(map(str.isalpha, text)):
        return "13a"
    return "zh" if 20 * other < han else "char"


def macro_f1(wanted: Int[np.ndarray, " examples"], chosen: Int[np.ndarray, " examples"]) -> float:
    """Returns the mean F1 of the classes that are true or predicted at least once."""
    occurrences = np.bincount(np.concatenate([wanted, chosen]))
    hits = np.bincount(wanted[wanted == chosen], minlength=len(occurrences))
    return float(np.mean(2 * hits[occurrences > 0] / occurrences[occurrences > 0]))


class Scored(NamedTuple):
    """A system's output under a metric, sentence by sentence, so that any subset can be scored."""

    metric: Metric
    statistics: Int[np.ndarray, "sentences counts"]

    @classmethod
    def of(cls, metric: Metric, outputs: Sequence[str], references: References) -> "Scored":
        statistics = metric._extract_corpus_statistics(outputs, _streams(references))
        return cls(metric, np.array(statistics))

    @property
    def score(self) -> float:
        return self.score_of(slice(None))

    @property
    def signature(self) -> str:
        return str(self.metric.get_signature())

    def score_of(self, sentences: Any) -> float:
        counts = self.statistics[sentences].sum(0).tolist()
        return self.metric._compute_score_from_stats(counts).score


class Ratio(NamedTuple):
    """A loss (nats over tokens) or an accuracy (correct over all), example by example."""

    statistics: Float[np.ndarray, "examples 2"]

    @property
    def score(self) -> float:
        above, below = self.statistics.sum(0, dtype=np.float64)
        return float(above / max(below, 1))


def by_length(scored: Scored, sources: Sequence[str]) -> list[dict[str, Any]]:
    """Returns BLEU by the source's length in words, or in characters where it has no spaces."""
    unspaced = tokenizer_for(sources) != "13a"
    lengths = np.array([len(source if unspaced else source.split()) for source in sources])
    rows = []
    for low, high in itertools.pairwise((*LENGTH_EDGES, np.inf)):
        if (chosen := (low <= lengths) & (lengths < high)).any():
            label = f"{low}+" if high == np.inf else f"{low}-{high - 1}"
            count = int(chosen.sum())
            rows.append({"length": label, "sentences": count, "bleu": scored.score_of(chosen)})
    return rows


def compound_split_bleu(outputs: Sequence[str], references: References) -> float:
    """Returns the paper's BLEU: tokenised, with each hyphenated compound counted as three tokens.

    It reads higher than sacreBLEU. The paper tokenised with Moses; this uses 13a.
    """
    tokenize = Tokenizer13a()

    def split(lines: Sequence[str]) -> list[str]:
        return [re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", tokenize(line)) for line in lines]

    several = [split([one] if isinstance(one, str) else one) for one in references]
    return Scored.of(bleu("none"), split(outputs), several).score


def _streams(references: References) -> list[Any]:
    """Returns all first references, all second ones, and so on, with None where one is lacking."""
    several = ([one] if isinstance(one, str) else one for one in references)
    return list(itertools.zip_longest(*several))
