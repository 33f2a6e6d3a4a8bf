"""Scoring a translator on examples: the figures that training logs, and the full report."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from transformer import limits
from transformer.data import checks
from transformer.data.records.columns import Example
from transformer.data.text.preparation import LOWERCASE
from transformer.files import save_beside_run
from transformer.metrics import perplexity, scores
from transformer.tasks.evaluator import Evaluator, HostMap, Scores, on_one_host
from transformer.tasks.translation import bleu_tokenizer
from transformer.tasks.translation.predictor import MAX_SCORED, Translator

Examples = Sequence[Example]  # Each is a source and its references.


class TranslationEvaluator(Evaluator):
    """Search settings that are not given are the config's."""

    predictor: Translator

    def __init__(
        self,
        predictor: Translator,
        split: str = "dev",
        spec: str | None = None,
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        compound_split: bool = False,
    ) -> None:
        super().__init__(predictor, split, spec)
        self.beams, self.alpha = predictor.search_settings(beam_size, length_penalty)
        self.compound_split = compound_split
        # Whether the references that were read have lost capitals, which the signatures must say.
        self._is_lowercased = False
        self.translations: list[str] = []  # Those of the examples that were last measured.

    def read(self) -> tuple[Examples, dict[str, Any]]:
        examples, header = super().read()
        lowers = LOWERCASE in self.predictor.preparation.target
        self._is_lowercased = lowers and bool(header["references_prepared"])
        return examples, header

    def check(self, examples: Examples) -> dict[str, Any]:
        is_checked = checks.is_checked(self.predictor.config.data, self.split, self.spec)
        pairs = [example[:2] for example in examples]
        sources, _ = self.predictor.encode_pairs(pairs, within_table=is_checked)
        if self.predictor.origin is None:  # Training must not fail at its first evaluation.
            limits.require_searchable(self.beams, max(map(len, sources)))
        return {}

    def measure(self, examples: Examples, host_map: HostMap) -> Scores:
        def translate(lines: Sequence[str]) -> list[str]:
            # A test set's every line must count, so its limit is far higher than for other input.
            search = {"beam_size": self.beams, "length_penalty": self.alpha}
            return self.predictor.translate(lines, max_tokens=MAX_SCORED, **search)

        loss, references = self._loss(examples, host_map), [x[1:] for x in examples]
        self.translations = host_map(translate, [example[0] for example in examples])
        metric = bleu_for(self.predictor, references, self._is_lowercased)
        samples = (
            f"source     {example[0]}\nmodel      {output}\nreference  {example[1]}\n"
            for example, output in zip(examples[:3], self.translations, strict=False)
        )
        bleu = scores.Scored.of(metric, self.translations, references)
        return Scores({"loss": loss, "bleu": bleu}, samples="\n".join(samples))

    def score(self, examples: Examples) -> Scores:
        measured, references = self.measure(examples, on_one_host), [x[1:] for x in examples]
        loss, bleu = measured.per_example["loss"], measured.per_example["bleu"]
        chrf = scores.Scored.of(scores.chrf(self._is_lowercased), self.translations, references)
        figures = {
            "sentences": len(examples),
            "beam_size": self.beams,
            "length_penalty": self.alpha,
            "signature": bleu.signature,
            "chrf_signature": chrf.signature,
            "perplexity": perplexity(loss.score),
            "bleu_by_length": scores.by_length(bleu, [example[0] for example in examples]),
        }
        if self.compound_split:
            split_bleu = scores.compound_split_bleu(self.translations, references)
            figures["compound_split_bleu"] = split_bleu
        return Scores({"bleu": bleu, "chrf": chrf, "loss": loss}, figures)

    def report(self) -> dict[str, Any]:
        """Returns the report, and saves the translations in the run folder."""
        report = super().report()
        if origin := self.predictor.origin:
            text = "".join(line + "\n" for line in self.translations).encode()
            averaged = f"-avg{len(origin.steps)}" if len(origin.steps) > 1 else ""
            # The name has the content's hash, so that another search replaces nothing.
            name = f"{'data' if self.spec else self.split}-{hashlib.sha256(text).hexdigest()[:8]}"
            name += f"-step{origin.steps[-1]}{averaged}-beam{self.beams}-penalty{self.alpha:g}.txt"
            report["translations"] = save_beside_run(origin.folder, name, text)
        return report

    def describe(self, report: Mapping[str, Any]) -> Iterator[str]:
        yield from super().describe(report)
        if changed := report["references_prepared"]:
            yield (
                f"Preparing changed {changed:,} references, so these scores do not compare with "
                "scores on the references as they stand."
            )
        if (bleu := report.get("compound_split_bleu")) is not None:
            caveat = "as in the paper and not comparable with sacreBLEU"
            yield f"Compound-split BLEU, {caveat}: {bleu:.2f}"
        yield "\nSource length  Sentences   BLEU"
        for row in report["bleu_by_length"]:
            yield "{length:>13}  {sentences:>9,}  {bleu:5.2f}".format(**row)
        if report.get("translations"):
            yield f"\nThe translations are in {report['translations']}"

    def _loss(self, examples: Examples, host_map: HostMap) -> scores.Ratio:
        """Returns the negative log-probability and the number of tokens of each first reference."""
        pairs = [example[:2] for example in examples]
        sides = self.predictor.encode_pairs(pairs, within_table=False, prepare_targets=False)
        log_probs = host_map(self.predictor.log_probs, list(zip(*sides, strict=True)))
        return scores.Ratio(np.stack([np.negative(log_probs), list(map(len, sides[1]))], axis=1))


def bleu_for(
    translator: Translator, references: scores.References, lowercase: bool = False
) -> scores.BLEU:
    tokenizer = bleu_tokenizer(translator.config) or scores.tokenizer_for(references)
    return scores.bleu(tokenizer, lowercase, references)
