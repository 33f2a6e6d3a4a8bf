"""Keeps one batch of a search full: requests take its rows as they come free."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from transformer.data.text.packing import pad
from transformer.decoding.search import Request, Search, SearchState
from transformer.errors import TrainingFailed
from transformer.limits import INT32

DIVERGED = "The model has diverged: its output is not finite."
STREAMED = 4  # A stream takes so many steps in each call, to spread the cost of the call.


class Hypothesis(NamedTuple):
    """An output. Its log-probabilities are the model's own, before any temperature or cut."""

    tokens: list[int]  # The last is a stop token, unless a decoder reached its limit first.
    token_log_probs: list[float]
    log_prob: float
    score: float  # This is `log_prob` under the length penalty.


Outcomes = list[tuple[int, list[Hypothesis] | None]]  # A request that needs more steps has None.


@dataclasses.dataclass(frozen=True)
class ContinuousBatch:
    search: Search
    params: Sequence[Any]
    rows: int
    intake: int  # New requests enter so many at a time.
    width: int  # A source or a prompt has room for so many tokens.
    steps: int  # The cache has room for so many steps.
    prompt_steps: int  # So many of those are kept for the prompts.

    def run(self, requests: Sequence[Request], waiting: list[int]) -> Iterator[Outcomes]:
        """Takes the requests with these indices in order, and yields outcomes a few at a time."""
        in_row = np.full(self.rows, -1)  # A free row has -1, and any other its request.
        state = None
        clock = np.int32(0)
        while waiting or (in_row >= 0).any():
            while waiting and len(free := np.flatnonzero(in_row < 0)[: self.intake]) == self.intake:
                chosen, waiting = waiting[: self.intake], waiting[self.intake :]
                arrays = as_arrays([requests[i] for i in chosen], self.intake, self.width)
                new = self.search.begin(self.params, arrays, self.steps)
                state = _widen(new, self.rows) if state is None else _insert(state, new, free)
                in_row[free[: len(chosen)]] = chosen
            wanted = self.intake if waiting else self.rows
            state, clock = self.search.advance(
                self.params, state, clock, self.prompt_steps, wanted, INT32
            )
            needed = clock, state.solved, state.length, *state.ended, state.scores
            clock, solved, length, *ended = jax.device_get(needed)
            idle = np.flatnonzero((in_row >= 0) & (solved | (length == self.steps))).tolist()
            yield [
                (i, self._hypotheses(ended, row, requests[i].limit) if solved[row] else None)
                for row, i in zip(idle, in_row[idle].tolist(), strict=True)
            ]
            in_row[idle] = -1

    def stream(self, request: Request) -> Iterator[int]:
        """Yields the tokens of one request's only beam, as they are written."""
        state = self.search.begin(self.params, as_arrays([request], 1, self.width), self.steps)
        given, solved = 0, False
        while not solved:
            state, _ = self.search.advance(
                self.params, state, np.int32(given), self.prompt_steps, 1, given + STREAMED
            )
            solved, length = np.asarray(state.solved).item(), np.asarray(state.length).item()
            if solved and not np.isfinite(state.scores).all():
                raise TrainingFailed(DIVERGED)
            yield from np.asarray(state.beams.tokens)[0, 0, given:length].tolist()
            given = length

    def _hypotheses(self, ended: list[np.ndarray], row: int, limit: int) -> list[Hypothesis]:
        stop_ids = self.search.stepper.stop_ids
        hypotheses = []
        columns = (x[row].tolist() for x in ended)
        for tokens, token_log_probs, log_prob, score in zip(*columns, strict=True):
            if score > -np.inf:
                end = next((n for n, t in enumerate(tokens[:limit], 1) if t in stop_ids), limit)
                hypotheses.append(Hypothesis(tokens[:end], token_log_probs[:end], log_prob, score))
        return hypotheses


def as_arrays(requests: Sequence[Request], rows: int, width: int) -> Request:
    """Returns the requests as arrays, with spare rows after them."""
    spare = requests[0]._replace(limit=0)
    tokens, limits, seeds, drawn = zip(*requests, *[spare] * (rows - len(requests)), strict=True)
    text = pad(tokens[: len(requests)], rows, width)
    return Request(text, np.array(limits), np.array(seeds, np.uint32), np.array(drawn))


def _widen(state: SearchState, rows: int) -> SearchState:
    return state if len(state.length) == rows else _with_spare_rows(state, rows)


@functools.partial(jax.jit, static_argnums=1)
def _with_spare_rows(state: SearchState, rows: int) -> SearchState:
    wide = jax.tree.map(lambda x: jnp.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1)), state)
    return wide._replace(solved=wide.requests.limit == 0)


@functools.partial(jax.jit, donate_argnums=0)
def _insert(state: SearchState, new: SearchState, rows: jax.Array) -> SearchState:
    return jax.tree.map(lambda old, x: old.at[rows].set(x, unique_indices=True), state, new)
