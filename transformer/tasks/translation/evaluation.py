"""Scoring a translator on examples: the figures that training logs, and the full report."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from transformer.data import checks
from transformer.data.records.tables import Example
from transformer.data.text.preparation import LOWERCASE
from transformer.files import save_beside_run
from transformer.metrics import scores, significance
from transformer.tasks.likelihood import loss_and_perplexity
from transformer.tasks.reading import read_scored
from transformer.tasks.task import HostMap, Measured, Scores, alone
from transformer.tasks.translation.data import RECORDS
from transformer.tasks.translation.predictor import Translator

Examples = Sequence[Example]  # Each is a source and its references.


def measure(translator: Translator, examples: Examples, host_map: HostMap) -> Measured:
    translator, references = translator.on("dev"), _references(examples)
    outputs = host_map(translator.translate_all, [example[0] for example in examples])
    bleu = scores.Scored.of(bleu_for(translator, references), outputs, references).score
    samples = (
        f"source     {source}\nmodel      {output}\nreference  {reference}\n"
        for (source, reference, *_), output in zip(examples[:3], outputs, strict=False)
    )
    loss = scores.Ratio(losses(translator, examples, host_map)).score
    return Measured({"loss": loss, "bleu": bleu}, "\n".join(samples))


def score(
    translator: Translator,
    split: str,
    data: str | None,
    beam_size: int | None = None,
    length_penalty: float | None = None,
) -> tuple[Scores, Examples, list[str]]:
    """Returns the scores on a split or a SPEC, with its examples and their translations."""
    examples, heading = translator.read(split, data)
    translator = translator.on(split, data)
    beams, alpha = translator.search_settings(beam_size, length_penalty)
    sources, references = [example[0] for example in examples], _references(examples)
    loss = scores.Ratio(losses(translator, examples))
    outputs = translator.translate_all(sources, beam_size=beams, length_penalty=alpha)

    # Where the references had capitals and have lost them, the signatures must say so.
    lowercase = bool(heading["references_prepared"]) and LOWERCASE in translator.preparation.target
    bleu = scores.Scored.of(bleu_for(translator, references, lowercase), outputs, references)
    chrf = scores.Scored.of(scores.chrf(lowercase), outputs, references)
    report = {
        **heading,
        "sentences": len(examples),
        "beam_size": beams,
        "length_penalty": alpha,
        "bleu": bleu.score,
        "signature": bleu.signature,
        "chrf": chrf.score,
        "chrf_signature": chrf.signature,
        **loss_and_perplexity(*loss.statistics.sum(0).tolist()),
        "bleu_by_length": scores.by_length(bleu, sources),
    }
    return Scores(report, {"bleu": bleu, "chrf": chrf, "loss": loss}), examples, outputs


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
    (result, systems), examples, outputs = score(translator, split, data, beam_size, length_penalty)
    for name in "bleu", "chrf":
        result[f"{name}_interval"] = significance.interval(systems[name])
    if compound_split:
        result["compound_split_bleu"] = scores.compound_split_bleu(outputs, _references(examples))
    if translator.origin:
        text = "".join(line + "\n" for line in outputs).encode()
        # Named by its content too, so that a search with other settings replaces nothing.
        name = f"{'data' if data else split}-{hashlib.sha256(text).hexdigest()[:8]}"
        name += f"-{_steps(result['steps'])}-beam{result['beam_size']}"
        name += f"-penalty{result['length_penalty']:g}.txt"
        result["translations"] = save_beside_run(translator.origin.folder, name, text)
    return result


def read(translator: Translator, split: str, data: str | None) -> tuple[Examples, dict[str, Any]]:
    """Returns the examples with their references prepared, and the heading of a report on them."""
    examples, header = read_scored(RECORDS, translator, split, data)
    is_checked = checks.is_checked(translator.config.data, split, data)
    pairs = [example[:2] for example in examples]
    translator.on(split, data).encode_pairs(pairs, within_table=is_checked)  # Refuses now.
    return examples, translator.header(split, data) | header


def bleu_for(
    translator: Translator, references: scores.References, lowercase: bool = False
) -> scores.BLEU:
    data = translator.config.data
    tokenizer = data.bleu_tokenizer or ("none" if data.tokenized else None)
    return scores.bleu(tokenizer or scores.tokenizer_for(references), lowercase, references)


def losses(
    translator: Translator, examples: Examples, host_map: HostMap = alone
) -> Float[np.ndarray, "examples 2"]:
    """Returns the negative log-probability and the number of tokens of each first reference."""
    pairs = [example[:2] for example in examples]
    sides = translator.encode_pairs(pairs, within_table=False, prepare_targets=False)
    ids = list(zip(*sides, strict=True))
    log_probs = host_map(translator.log_probs, ids)
    return np.stack([np.negative(log_probs), [len(target) for _, target in ids]], axis=1)


def _references(examples: Examples) -> scores.References:
    return [example[1:] for example in examples]


def _steps(steps: Sequence[int]) -> str:
    return f"step{steps[-1]}" + (f"-avg{len(steps)}" if len(steps) > 1 else "")
