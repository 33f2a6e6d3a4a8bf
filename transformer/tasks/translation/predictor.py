"""A translation model in use: text in, text and scores out."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from transformer.console import log, progress
from transformer.data.records.files import in_chunks
from transformer.data.text import sentences
from transformer.data.text.preparation import apply_rules
from transformer.decoding.continuous_batch import Hypothesis
from transformer.decoding.generate import generate
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import SEEDS_APART, Sampling, Strategy, beam_search
from transformer.errors import TrainingFailed, UserError, require, stripped
from transformer.models.transformer import Transformer
from transformer.tasks import batching
from transformer.tasks.cross_entropy import NextToken
from transformer.tasks.text_predictor import TextPredictor
from transformer.tasks.translation.hypotheses import Translation, best_joined, draws_joined

if TYPE_CHECKING:
    from transformer.display.attention import AttentionMaps

MAX_CHARACTERS = 100_000  # In a line to translate, or in either side of a pair.
MAX_INPUT = 1024  # Tokens in a sentence to translate.
MAX_SCORED = 4096  # Tokens in either side of a pair to score or evaluate.
MAX_SHOWN = 256  # Tokens in either side of an attention map. Every head holds the square of it.
CHUNK = 10_000  # Lines that are sorted by length together, and so held in memory.

Ids = list[int]


@dataclasses.dataclass
class Translator(TextPredictor):
    others: Sequence["Translator"] = ()  # The rest of an ensemble.

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """Returns the best translation of each line. Takes the options of `stream`."""
        return [found[0].text for found in self.stream(lines, **options)]

    def n_best(self, lines: Iterable[str], n: int, **options: Any) -> list[list[Translation]]:
        """Returns the n best translations of each line, best first."""
        return list(self.stream(lines, n_best=n, **options))

    def sample(
        self,
        lines: Iterable[str],
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> list[str]:
        """Returns a random translation of each line, which the seed and its number decide."""
        return self.translate(lines, sampling=Sampling(1, temperature, top_k, top_p), seed=seed)

    def stream(
        self,
        lines: Iterable[str],
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        n_best: int = 1,
        sampling: Sampling | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        chunk: int = CHUNK,
        max_tokens: int | None = None,
        split_sentences: bool | None = None,
    ) -> Iterator[list[Translation]]:
        """Yields the translations of each line in turn, and reads `chunk` lines at a time.

        Unset options are the config's. With `sampling`, the translations are `n_best` independent
        draws. Where a line is split into sentences, its scores are their sums.
        """
        decode = self.config.decode
        beams, alpha = self.search_settings(beam_size, length_penalty)
        strategy: Strategy
        if sampling is None:
            strategy = beam_search(beams, n_best)
        else:
            strategy = dataclasses.replace(sampling, beams=n_best)
        members, v = (self, *self.others), self.vocabulary
        stepper = Stepper(tuple(m.model for m in members), v.bos_id, (v.eos_id,), v.unwritable)
        search = Search(stepper, strategy, alpha)
        params = [member.decoding_params for member in members]
        for first, texts, sources in self.encode_chunks(lines, chunk, max_tokens, split_sentences):
            if self.origin and not self.is_verbatim:
                self.warn_of_unknown(texts, f"lines {first:,} to {first + len(texts) - 1:,}")
            # A sample depends on the seed, the line's number and the sentence's place in it.
            requests = [
                Request(ids, len(ids) + decode.extra_length, ((seed + SEEDS_APART * j) % 2**32, n))
                for n, line in enumerate(sources, first)
                for j, ids in enumerate(line)
            ]
            with progress("Translating", len(requests)) as advance:
                results = generate(search, params, requests, batch_size, advance)
            numbers = (n for n, line in enumerate(sources, first) for _ in line)
            self._check_endings(list(zip(numbers, requests, results, strict=True)))
            found = ([self._translation(one) for one in result] for result in results)
            for line in sources:
                blank = Translation("", 0.0, 0.0, [])
                parts = list(itertools.islice(found, len(line))) or [[blank]]
                yield best_joined(parts, n_best) if sampling is None else draws_joined(parts)

    def search_settings(
        self, beam_size: int | None, length_penalty: float | None
    ) -> tuple[int, float]:
        """Returns the beam size and the length penalty that are given, or else the config's."""
        decode = self.config.decode
        return (
            decode.beam_size if beam_size is None else beam_size,
            decode.length_penalty if length_penalty is None else length_penalty,
        )

    def score(self, pairs: Iterable[Sequence[str]], first_line: int = 1) -> list[float]:
        """Returns log P(target | source) of each pair, in nats, with the end of sentence."""
        return self.log_probs(list(zip(*self.encode_pairs(pairs, first_line), strict=True)))

    def log_probs(self, pairs: Sequence[tuple[Ids, Ids]]) -> list[float]:
        """Returns the log-probabilities of pairs that `encode_pairs` has encoded."""
        if self.others:
            raise UserError("An ensemble only translates. Score with one run at a time.")
        objective = NextToken(self.scoring_model, self.vocabulary.bos_id)
        sides = [[pair[side] for pair in pairs] for side in range(2)]
        return batching.log_probs(objective, self.params, sides)

    def attention(self, source: str, target: str | None = None) -> "AttentionMaps":
        """Returns every head's weights on the pair. The default target is the model's own."""
        from transformer.display.attention import AttentionMaps
        from transformer.tasks.translation.attention import attention_heads

        require(not self.others, "An ensemble has no heads of its own. Take one run at a time.")
        require(
            isinstance(self.model, Transformer),
            "Attention by layer and head needs a Transformer, not "
            f"model.architecture={self.config.model.architecture}.",
        )
        require(bool(stripped(source, "The source")), "The source is empty. Give a sentence.")
        require(
            not re.search("[\ud800-\udfff]", source + (target or "")),
            "The text holds bytes that are not UTF-8. Check the terminal's encoding.",
        )
        [read], [written] = self.encode_pairs([(source, target or "")], within_table=False)
        most = min(MAX_SHOWN, self.max_input)
        for side, count in ("source", len(read) - 1), ("target", len(written) - 1):
            require(
                count <= most,
                f"The {side} has {count:,} tokens, and attention is shown for at most {most}. "
                "Take one sentence at a time.",
            )
        if target is None:
            [[best]] = self.n_best([source], 1, split_sentences=False)
            target, written = best.text, [*best.tokens, self.vocabulary.eos_id]
        heads = attention_heads(self.model, self.params, self.vocabulary, read, written)
        return AttentionMaps(source, target, heads)

    def predict(self, inputs: Iterable[str]) -> list[str]:
        return self.translate(inputs)

    def ensemble(self, others: Sequence[Any]) -> Self:
        for other in others:
            require(isinstance(other, Translator), "only translation runs can.")
            require(
                self.vocabulary.fingerprint == other.vocabulary.fingerprint,
                "their vocabularies differ. Train them on the same data settings.",
            )
            for name in "source_lang", "target_lang", "source_prefix":
                require(self.config.data[name] == other.config.data[name], f"data.{name} differs.")
        return dataclasses.replace(self, others=others)

    def translate_all(self, lines: Sequence[str], **options: Any) -> list[str]:
        """As `translate`, with the far higher limit of a test set, whose every line must count."""
        return self.translate(lines, max_tokens=MAX_SCORED, **options)

    @property
    def max_input(self) -> int:
        """The most tokens in a sentence to translate."""
        return min([MAX_INPUT, *self._table_sizes])

    def encode_chunks(
        self,
        lines: Iterable[str],
        chunk: int = CHUNK,
        max_tokens: int | None = None,
        split_sentences: bool | None = None,
    ) -> Iterator[tuple[int, list[str], list[list[Ids]]]]:
        """Yields the number of each chunk's first line, its lines, and their sentences' ids."""
        how, most = self.preparation, max_tokens or self.max_input
        splits = how.single_sentences if split_sentences is None else split_sentences
        for first, texts in in_chunks(lines, chunk):
            _check_characters(texts, first)
            parts = (sentences.split_sentences(text) if splits else [text] for text in texts)
            prepared = [[apply_rules(how.source, one).strip() for one in line] for line in parts]
            numbered = [(n, one) for n, line in enumerate(prepared, first) for one in line if one]
            encoded: list[list[Ids]] = [[] for _ in texts]
            sources = self._encode_sources([one for _, one in numbered])
            for (number, _), ids in zip(numbered, sources, strict=True):
                encoded[number - first].append(self._ended(ids, most, number))
            yield first, texts, encoded

    def encode_pairs(
        self,
        pairs: Iterable[Sequence[str]],
        first: int = 1,
        *,
        within_table: bool = True,
        prepare_targets: bool = True,
    ) -> tuple[list[Ids], list[Ids]]:
        """Returns the ids of the prepared sources and targets, each with its end of sentence.

        Unless `within_table`, tokens past a table of learned positions share its last row.
        """
        checked, how = [_pair(pair, n) for n, pair in enumerate(pairs, first)], self.preparation
        _check_characters([max(pair, key=len) for pair in checked], first)
        sources = self._encode_sources([apply_rules(how.source, x).strip() for x, _ in checked])
        rules = how.target if prepare_targets else ()
        targets = self.vocabulary.encode(
            [apply_rules(rules, x) for _, x in checked], is_target=True
        )
        most = min([MAX_SCORED, *(self._table_sizes if within_table else ())])
        return (
            [self._ended(ids, most, number) for number, ids in enumerate(sources, first)],
            [self._ended(ids, most, number) for number, ids in enumerate(targets, first)],
        )

    @property
    def _table_sizes(self) -> list[int]:
        """How many tokens each table of learned positions holds, beside the end of sentence."""
        models = [member.config.model for member in (self, *self.others)]
        return [model.max_positions - 1 for model in models if model.positions == "learned"]

    def _encode_sources(self, texts: Sequence[str]) -> list[Ids]:
        prefix = self.config.data.source_prefix or ""
        return self.vocabulary.encode([prefix + text for text in texts])

    def _ended(self, ids: Ids, most: int, number: int) -> Ids:
        if len(ids) > most:
            table = ", or train with more model.max_positions" if most in self._table_sizes else ""
            raise UserError(
                f"Line {number:,} has {len(ids):,} tokens, and the limit is {most:,}. "
                f"Split it into sentences{table}."
            )
        return [*ids, self.vocabulary.eos_id]

    def _translation(self, hypothesis: Hypothesis) -> Translation:
        tokens = hypothesis.tokens[:-1]
        # Byte pieces can spell a line break, which would put every later line out of step.
        text = self.vocabulary.decode([tokens])[0].replace("\n", " ").replace("\r", " ")
        return Translation(text, hypothesis.score, hypothesis.log_prob, tokens)

    def _check_endings(self, results: Sequence[tuple[int, Request, list[Hypothesis]]]) -> None:
        if broken := [number for number, _, found in results if not found]:
            raise TrainingFailed(
                f"The model has diverged: its output for line {broken[0]:,} is not finite."
            )
        cut = [n for n, request, found in results if len(found[0].tokens) == request.limit]
        if cut and self.origin:  # In the middle of training this is no news.
            log.warning(
                f"{len(cut):,} of the translations were ended at the input's length plus "
                f"decode.extra_length, the first in line {cut[0]:,}."
            )


def _check_characters(texts: Sequence[str], first: int) -> None:
    for number, text in enumerate(texts, first):
        if len(text) > MAX_CHARACTERS:
            raise UserError(
                f"Line {number:,} has {len(text):,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}. Split it into sentences."
            )


def _pair(pair: Any, number: int) -> tuple[str, str]:
    if isinstance(pair, str) or len(pair) != 2:
        raise UserError(f"Give a list of (source, target) pairs. Item {number:,} is {pair!r:.60}.")
    return stripped(pair[0], f"Source {number:,}"), stripped(pair[1], f"Target {number:,}")
