"""Keeps one batch of a search full: sentences take its rows as they come free."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from transformer.data.text.packing import pad
from transformer.decoding.search import Batch, Ended, Search


class Request(NamedTuple):
    source: Sequence[int]  # With its end of sentence.
    limit: int  # The most tokens to write, with the end of sentence.
    seeds: tuple[int, int] = (0, 0)


class Found(NamedTuple):
    tokens: list[int]  # Without the end of sentence.
    log_prob: float
    score: float


Outcomes = dict[int, list[Found] | None]  # By request. None: it needs more steps than it had.


@dataclasses.dataclass(frozen=True)
class ContinuousBatch:
    search: Search
    params: Sequence[Any]
    rows: int
    intake: int  # New sentences enter so many at a time.
    width: int  # Room for a source.
    steps: int  # Room for an output.

    def run(self, requests: Mapping[int, Request]) -> Iterator[Outcomes]:
        """Takes the requests in order, and gives their outcomes a few at a time."""
        waiting, held = list(requests), np.full(self.rows, -1)  # The request in each row.
        batch, clock = None, np.int32(0)
        while waiting or (held >= 0).any():
            while waiting and len(free := np.flatnonzero(held < 0)[: self.intake]) == self.intake:
                chosen, waiting = waiting[: self.intake], waiting[self.intake :]
                new = self._begin([requests[i] for i in chosen])
                batch = _widen(new, self.rows) if batch is None else _place(batch, new, free)
                held[free[: len(chosen)]] = chosen
            wanted = np.int32(self.intake if waiting else self.rows)
            batch, clock = self.search.advance(self.params, batch, clock, wanted)
            ended, solved, written, clock = jax.device_get(
                (batch.ended, batch.solved, batch.length, clock)
            )
            idle = np.flatnonzero((held >= 0) & (solved | (written == self.steps))).tolist()
            yield {int(held[row]): self._found(ended, row) if solved[row] else None for row in idle}
            held[idle] = -1

    def _begin(self, requests: Sequence[Request]) -> Batch:
        limits, seeds = np.zeros(self.intake, np.int32), np.zeros((self.intake, 2), np.uint32)
        limits[: len(requests)] = [request.limit for request in requests]
        seeds[: len(requests)] = [request.seeds for request in requests]
        source = pad([request.source for request in requests], self.intake, self.width)
        return self.search.begin(self.params, source, limits, seeds, self.steps)

    def _found(self, ended: Ended, row: int) -> list[Found]:
        eos_id = self.search.stepper.eos_id
        return [
            Found(tokens[: tokens.index(eos_id)], log_prob, score)
            for tokens, log_prob, score in zip(*(x[row].tolist() for x in ended), strict=True)
            if score > -np.inf
        ]


def _widen(batch: Batch, rows: int) -> Batch:
    return batch if len(batch.limit) == rows else _with_spare_rows(batch, rows)


@functools.partial(jax.jit, static_argnums=1)
def _with_spare_rows(batch: Batch, rows: int) -> Batch:
    wide = jax.tree.map(lambda x: jnp.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1)), batch)
    return wide._replace(solved=wide.limit == 0)


@functools.partial(jax.jit, donate_argnums=0)
def _place(batch: Batch, new: Batch, rows: jax.Array) -> Batch:
    return jax.tree.map(lambda old, x: old.at[rows].set(x, unique_indices=True), batch, new)
