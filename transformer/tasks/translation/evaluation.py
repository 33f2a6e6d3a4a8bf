"""Scoring a translator on pairs: the figures that training logs, and the full report."""

from collections.abc import Sequence
from typing import Any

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
    loss = _likelihood(translator, pairs, spread)["loss"]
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
    pairs, decode = read_examples(translator, split, data), translator.config.decode
    search = {
        "beam_size": decode.beam_size if beam_size is None else beam_size,
        "length_penalty": decode.length_penalty if length_penalty is None else length_penalty,
    }
    likelihood = _likelihood(translator, pairs, alone)
    sources, references = zip(*pairs, strict=True)
    outputs = translator.translate_all(sources, **search)

    bleu = scores.Scored.of(bleu_for(translator), outputs, references)
    chrf = scores.Scored.of(scores.chrf(), outputs, references)
    result: dict[str, Any] = {
        "data": data or split,
        "data_hash": fingerprint(pairs),
        "sentences": len(pairs),
        "steps": list(translator.origin.steps) if translator.origin else [],
        **search,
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
        name = f"{'data' if data else split}-{result['data_hash'][:8]}-{_steps(result['steps'])}"
        name += "-beam{beam_size}-penalty{length_penalty:g}.txt".format(**search)
        text = "".join(line + "\n" for line in outputs)
        result["translations"] = save_beside_run(translator.origin.folder, name, text.encode())
    return result


def read_examples(translator: Translator, split: str, data: str | None) -> Pairs:
    settings = translator.config.data
    pairs = (
        list(corpora.read_pairs(settings, data)) if data else corpora.read_split(settings, split)
    )
    require(bool(pairs), f"{data or split} holds no pairs to score.")
    translator.check_dev(split, data, fingerprint(pairs))
    return pairs


def bleu_for(translator: Translator) -> scores.BLEU:
    return scores.bleu(translator.config.data.target_lang, translator.config.data.tokenized)


def _likelihood(translator: Translator, pairs: Pairs, spread: Spread) -> dict[str, float]:
    tokens = sum(map(len, translator.encode_pairs(pairs)[1]))
    return loss_and_perplexity(sum(spread(translator.score, pairs)), tokens)


def _steps(steps: Sequence[int]) -> str:
    return f"step{steps[-1]}" + (f"-avg{len(steps)}" if len(steps) > 1 else "")
