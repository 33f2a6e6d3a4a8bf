"""A translation model in use: text in, text and scores out."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from flax import linen as nn

from transformer.console import log, progress
from transformer.data.imported import target_encoder
from transformer.data.text import in_chunks
from transformer.decoding.lane import Found, Request
from transformer.decoding.scheduler import Scheduler
from transformer.decoding.search import Search
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Sampling, Strategy, beam_search
from transformer.errors import TrainingFailed, UserError, stripped
from transformer.tasks import likelihood
from transformer.tasks.next_token import NextToken
from transformer.tasks.task import Measured, Predictor, Spread, alone
from transformer.tasks.translation.model import build_model

if TYPE_CHECKING:
    from transformer.analysis.attention import AttentionMaps

MAX_INPUT = 1024  # Tokens in a line to translate.
MAX_SCORED = 4096  # Tokens in either side of a pair to score or evaluate.
CHUNK = 10_000  # Lines that are sorted by length together, and so held in memory.

Pairs = Sequence[tuple[str, str]]


class Hypothesis(NamedTuple):
    text: str
    score: float  # What the search ranks by: `log_prob` under the length penalty.
    log_prob: float  # In nats, with the end of sentence.
    tokens: list[int]


@dataclasses.dataclass
class Translator(Predictor):
    others: Sequence["Translator"] = ()  # The rest of an ensemble.

    @functools.cached_property
    def model(self) -> nn.Module:
        return build_model(self.config, self.vocabulary.size)

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """The best translation of each line. Takes the options of `stream`."""
        return [found[0].text for found in self.stream(lines, **options)]

    def n_best(self, lines: Iterable[str], n: int, **options: Any) -> list[list[Hypothesis]]:
        """The n best translations of each line, best first."""
        return list(self.stream(lines, n_best=n, **options))

    def sample(
        self,
        lines: Iterable[str],
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> list[str]:
        """A random translation of each line, which depends on the seed and the line's number."""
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
    ) -> Iterator[list[Hypothesis]]:
        """The hypotheses of each line in turn, `chunk` lines at a time. Unset: as in the config.

        With `sampling`, the hypotheses are `n_best` independent draws.
        """
        decode, (beams, alpha) = self.config.decode, self.search_settings(beam_size, length_penalty)
        strategy: Strategy
        if sampling is None:
            strategy = beam_search(beams, n_best)
        else:
            strategy = dataclasses.replace(sampling, beams=n_best)
        scheduler = self._scheduler(strategy, alpha, batch_size)
        for first, texts, sources in self.encode_chunks(lines, chunk, max_tokens):
            self._check_capitals(texts, first)
            requests = {
                i: Request(source, len(source) + decode.extra_length, (seed % 2**32, first + i))
                for i, source in enumerate(sources)
                if texts[i]
            }
            with progress("Translating", len(requests)) as advance:
                results = scheduler.run(list(requests.values()), advance)
            found = dict(zip(requests, results, strict=True))
            self._check_endings([(first + i, requests[i], found[i]) for i in found])
            for i in range(len(texts)):
                yield [self._hypothesis(one) for one in found.get(i, [Found([], 0.0, 0.0)])]

    def search_settings(
        self, beam_size: int | None, length_penalty: float | None
    ) -> tuple[int, float]:
        """Those that are given, or else the config's."""
        decode = self.config.decode
        return (
            decode.beam_size if beam_size is None else beam_size,
            decode.length_penalty if length_penalty is None else length_penalty,
        )

    def score(self, pairs: Iterable[tuple[str, str]], first_line: int = 1) -> list[float]:
        """log P(target | source) of each pair, in nats, with the end of sentence."""
        if self.others:
            raise UserError("An ensemble only translates. Score with one run at a time.")
        objective = NextToken(self.scoring_model, self.vocabulary.bos_id)
        return likelihood.log_probs(objective, self.params, self.encode_pairs(pairs, first_line))

    def attention(self, source: str, target: str | None = None) -> "AttentionMaps":
        """Every head's weights on the pair. Without a target, on the model's own translation."""
        from transformer.tasks.translation.attention import attention_maps

        return attention_maps(self, source, target)

    def measure(self, examples: Pairs, spread: Spread = alone) -> Measured:
        from transformer.tasks.translation import evaluation

        return evaluation.measure(self, examples, spread)

    def evaluate(
        self, split: str = "dev", data: str | None = None, **options: Any
    ) -> dict[str, Any]:
        """BLEU, chrF, loss and more: see `evaluation.report`, whose options this takes."""
        from transformer.tasks.translation import evaluation

        return evaluation.report(self, split, data, **options)

    def translate_all(self, lines: Sequence[str], **options: Any) -> list[str]:
        """As `translate`, with the far higher limit of a test set, whose every line must count."""
        return self.translate(lines, max_tokens=MAX_SCORED, **options)

    @property
    def max_input(self) -> int:
        """The most tokens in a line to translate: fewer where a table of positions ends sooner."""
        models = [member.config.model for member in (self, *self.others)]
        tables = [m.max_positions - 1 for m in models if m.positions == "learned"]
        return min([MAX_INPUT, *tables])

    def encode_chunks(
        self, lines: Iterable[str], chunk: int = CHUNK, max_tokens: int | None = None
    ) -> Iterator[tuple[int, list[str], list[list[int]]]]:
        """The number of each chunk's first line, its lines, and their ids."""
        prefix, most = self.config.data.source_prefix, max_tokens or self.max_input
        for first, texts in in_chunks(lines, chunk):
            encoded = self.vocabulary.encode([prefix + text for text in texts])
            yield first, texts, self._ended(encoded, most, first)

    def encode_pairs(
        self, pairs: Iterable[tuple[str, str]], first: int = 1
    ) -> tuple[list[list[int]], list[list[int]]]:
        """The ids of the sources and of the targets, each with its end of sentence."""
        checked = [_pair(pair, number) for number, pair in enumerate(pairs, first)]
        sources = [self.config.data.source_prefix + source for source, _ in checked]
        targets = target_encoder(self.vocabulary)([target for _, target in checked])
        return (
            self._ended(self.vocabulary.encode(sources), MAX_SCORED, first),
            self._ended(targets, MAX_SCORED, first),
        )

    def _ended(self, encoded: list[list[int]], most: int, first: int) -> list[list[int]]:
        for number, ids in enumerate(encoded, first):
            if len(ids) > most:
                raise UserError(
                    f"Line {number:,} has {len(ids):,} tokens, and the limit is {most:,}. "
                    "Split it into sentences."
                )
        return [[*ids, self.vocabulary.eos_id] for ids in encoded]

    def _scheduler(self, strategy: Strategy, alpha: float, batch_size: int | None) -> Scheduler:
        members, v = (self, *self.others), self.vocabulary
        stepper = Stepper(tuple(m.model for m in members), v.bos_id, v.eos_id, v.unwritable)
        params = [member.decoding_params for member in members]
        return Scheduler(Search(stepper, strategy, alpha), params, batch_size)

    def _hypothesis(self, found: Found) -> Hypothesis:
        # Byte pieces can spell a line break, which would put every later line out of step.
        text = self.vocabulary.decode([found.tokens])[0].replace("\n", " ").replace("\r", " ")
        return Hypothesis(text, found.score, found.log_prob, found.tokens)

    def _check_capitals(self, texts: Sequence[str], first: int) -> None:
        numbers = [number for number, text in enumerate(texts, first) if text != text.lower()]
        if numbers and self.origin and self._is_lower_case:
            log.warning(
                f"Line {numbers[0]:,} has capitals, which this model never saw and will garble. "
                "Write the input as its training text was: in lower case"
                + (", with spaces around punctuation." if self.config.data.tokenized else ".")
            )

    @functools.cached_property
    def _is_lower_case(self) -> bool:
        pieces = self.vocabulary.pieces(list(range(self.vocabulary.size)))
        return all(piece == piece.lower() for piece in pieces if not piece.startswith("<"))

    def _check_endings(self, results: Sequence[tuple[int, Request, list[Found]]]) -> None:
        if broken := [number for number, _, found in results if not found]:
            raise TrainingFailed(
                f"The model has diverged: its output for line {broken[0]:,} is not finite."
            )
        cut = [n for n, request, found in results if len(found[0].tokens) + 1 == request.limit]
        if cut and self.origin:  # In the middle of training this is no news.
            log.warning(
                f"{len(cut):,} of the translations were ended at the input's length plus "
                f"decode.extra_length, the first in line {cut[0]:,}."
            )


def _pair(pair: Any, number: int) -> tuple[str, str]:
    if isinstance(pair, str) or len(pair) != 2:
        raise UserError(f"Give a list of (source, target) pairs. Item {number:,} is {pair!r:.60}.")
    return stripped(pair[0], f"Source {number:,}"), stripped(pair[1], f"Target {number:,}")
