"""Scoring a translator on pairs: the figures that training logs, and the full report."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.analysis import scores, significance
from transformer.data import corpora
from transformer.data.parallel import fingerprint
from transformer.errors import require
from transformer.runs.files import save_beside_run
from transformer.tasks.likelihood import loss_and_perplexity
from transformer.tasks.task import Measured, Spread, alone
from transformer.tasks.translation.translator import Pairs, Translator


def measure(translator: Translator, pairs: Pairs, spread: Spread) -> Measured:
    sources, references = zip(*pairs, strict=True)
    outputs = spread(translator.translate_all, sources)
    bleu = bleu_for(translator).corpus_score(outputs, [references]).score
    samples = (
        f"source     {source}\nmodel      {output}\nreference  {reference}\n"
        for (source, reference), output in zip(pairs[:3], outputs, strict=False)
    )
    loss = scores.Ratio(losses(translator, pairs, spread)).score
    return Measured({"loss": loss, "bleu": bleu}, "\n".join(samples))


def report(
    translator: Translator,
    split: str = "dev",
    data: str | None = None,
    *,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    compound_split: bool = False,
) -> dict[str, Any]:
    """Every figure, on a split or a SPEC. The translations are saved in the run folder."""
    pairs, heading = read_examples(translator, split, data)
    beams, alpha = translator.search_settings(beam_size, length_penalty)
    likelihood = loss_and_perplexity(*losses(translator, pairs).sum(0).tolist())
    sources, references = zip(*pairs, strict=True)
    outputs = translator.translate_all(sources, beam_size=beams, length_penalty=alpha)

    bleu = scores.Scored.of(bleu_for(translator), outputs, references)
    chrf = scores.Scored.of(scores.chrf(), outputs, references)
    result: dict[str, Any] = {
        **heading,
        "sentences": len(pairs),
        "beam_size": beams,
        "length_penalty": alpha,
        "bleu": bleu.score,
        "bleu_interval": significance.interval(bleu),
        "signature": bleu.signature,
        "chrf": chrf.score,
        "chrf_interval": significance.interval(chrf),
        "chrf_signature": chrf.signature,
        **likelihood,
        "bleu_by_length": scores.by_length(bleu, sources, translator.config.data.source_lang),
    }
    if compound_split:
        result["compound_split_bleu"] = scores.compound_split_bleu(outputs, references)
    if translator.origin:
        text = "".join(line + "\n" for line in outputs).encode()
        # Named by its content too, so that a search with other settings replaces nothing.
        name = f"{'data' if data else split}-{hashlib.sha256(text).hexdigest()[:8]}"
        name += f"-{_steps(result['steps'])}-beam{beams}-penalty{alpha:g}.txt"
        result["translations"] = save_beside_run(translator.origin.folder, name, text)
    return result


def read_examples(
    translator: Translator, split: str, data: str | None
) -> tuple[Pairs, dict[str, Any]]:
    """The pairs, and the heading of a report on them."""
    settings = translator.config.data
    pairs = (
        list(corpora.read_pairs(settings, data)) if data else corpora.read_split(settings, split)
    )
    require(bool(pairs), f"{data or split} holds no pairs to score.")
    return pairs, translator.heading(split, data, fingerprint(pairs))


def bleu_for(translator: Translator) -> scores.BLEU:
    return scores.bleu(translator.config.data.target_lang, translator.config.data.tokenized)


def losses(
    translator: Translator, pairs: Pairs, spread: Spread = alone
) -> Float[np.ndarray, "pairs 2"]:
    """Each target's negative log-probability and number of tokens."""
    tokens = list(map(len, translator.encode_pairs(pairs)[1]))  # Refuses a long one by its number.
    return np.stack([np.negative(spread(translator.score, pairs)), tokens], axis=1)


def _steps(steps: Sequence[int]) -> str:
    return f"step{steps[-1]}" + (f"-avg{len(steps)}" if len(steps) > 1 else "")
