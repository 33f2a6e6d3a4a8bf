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

# sacreBLEU's tokeniser for the languages that are written without spaces.
UNSPACED = dict.fromkeys(("zh", "zho", "cmn", "yue"), "zh") | {"ja": "char", "th": "char"}
LENGTH_EDGES = (0, 10, 20, 30, 40, 60)


def bleu(language: str, tokenized: bool = False) -> BLEU:
    tokenizer = "none" if tokenized else UNSPACED.get(_base(language), "13a")
    return BLEU(tokenize=tokenizer, force=True)


def chrf() -> CHRF:
    return CHRF()


class Scored(NamedTuple):
    """A system's output under a metric, sentence by sentence, so that any subset can be scored."""

    metric: Metric
    statistics: Int[np.ndarray, "sentences counts"]

    @classmethod
    def of(cls, metric: Metric, outputs: Sequence[str], references: Sequence[str]) -> "Scored":
        return cls(metric, np.array(metric._extract_corpus_statistics(outputs, [references])))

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
        return self.score_of(slice(None))

    def score_of(self, examples: Any) -> float:
        above, below = self.statistics[examples].sum(0, dtype=np.float64)
        return float(above / max(below, 1))


def by_length(scored: Scored, sources: Sequence[str], language: str) -> list[dict[str, Any]]:
    """BLEU by the source's length in words, or in characters where it has no spaces."""
    unspaced = _base(language) in UNSPACED
    lengths = np.array([len(source if unspaced else source.split()) for source in sources])
    rows = []
    for low, high in itertools.pairwise((*LENGTH_EDGES, np.inf)):
        if (chosen := (low <= lengths) & (lengths < high)).any():
            label = f"{low}+" if high == np.inf else f"{low}-{high - 1}"
            count = int(chosen.sum())
            rows.append({"length": label, "sentences": count, "bleu": scored.score_of(chosen)})
    return rows


def compound_split_bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    """The paper's BLEU: tokenised, with each hyphenated compound counted as three tokens.

    It reads higher than sacreBLEU. The paper tokenised with Moses; this uses 13a.
    """
    tokenize = Tokenizer13a()

    def split(lines: Sequence[str]) -> list[str]:
        return [re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", tokenize(line)) for line in lines]

    return bleu("", tokenized=True).corpus_score(split(outputs), [split(references)]).score


def _base(language: str) -> str:
    return re.split("[-_]", language.lower())[0]
