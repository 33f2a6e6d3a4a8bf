"""Keeps the search's batch full: sentences of like length take rows as they come free."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from transformer.data.packing import pad
from transformer.decoding import shapes
from transformer.decoding.search import Batch, Ended, Search
from transformer.errors import explains_memory


class Sizes(NamedTuple):
    rows: int  # The most sentences in a batch.
    slots: int  # The most entries in its cache, which is what bounds the memory.
    refills: int  # New sentences enter whenever one part in so many of the batch is idle.


# An idle row costs a CPU its arithmetic. An accelerator loses more by stopping to refill it.
CPU, ACCELERATOR = Sizes(64, 2**14, 8), Sizes(512, 2**18, 4)


class Request(NamedTuple):
    source: Sequence[int]  # With its end of sentence.
    limit: int  # The most tokens to write, with the end of sentence.
    seeds: tuple[int, int] = (0, 0)


class Found(NamedTuple):
    tokens: list[int]  # Without the end of sentence.
    log_prob: float
    score: float


@dataclasses.dataclass(frozen=True)
class Scheduler:
    search: Search
    params: Sequence[Any]
    batch_size: int | None = None  # Sentences. None: by the device, and fewer when they are long.

    @explains_memory("Lower --batch-size, or the beam size (--beam-size, decode.beam_size).")
    def run(
        self, requests: Sequence[Request], advance: Callable[[], None] = lambda: None
    ) -> list[list[Found]]:
        """The results of each request, best first.

        Every step reads the whole cache, so a search gets room for the output that is likely, not
        for its limit. The rare one that needs more starts again in the next size.
        """
        needs = [max(len(r.source), min(r.limit, len(r.source) * 9 // 8 + 8)) for r in requests]
        groups = shapes.by_length(needs, few=self._most_rows(shapes.SHORTEST))
        results: dict[int, list[Found]] = {}
        while groups:
            length = min(groups)
            # Longest first, so that the last to finish are quick.
            indices = sorted(groups.pop(length), key=lambda i: -len(requests[i].source))
            for i, found in self._run_group([requests[i] for i in indices], length):
                if found is None:
                    groups.setdefault(2 * length, []).append(indices[i])
                else:
                    results[indices[i]] = found
                    advance()
        return [results[i] for i in range(len(requests))]

    @property
    def _sizes(self) -> Sizes:
        return CPU if jax.default_backend() == "cpu" else ACCELERATOR

    def _most_rows(self, length: int) -> int:
        rows, slots, _ = self._sizes
        return self.batch_size or max(1, min(rows, slots // (length * self.search.strategy.beams)))

    def _run_group(
        self, requests: Sequence[Request], length: int
    ) -> Iterator[tuple[int, list[Found] | None]]:
        rows = shapes.rows_for(len(requests), self._most_rows(length))
        intake = rows if len(requests) <= rows else max(1, rows // self._sizes.refills)
        # A source is shorter than the room for its output, so it usually needs less.
        width = length if len(requests[0].source) > length * 3 // 4 else length * 3 // 4
        held = np.full(rows, -1)  # The request in each row.
        batch, clock, taken = None, np.int32(0), 0
        while taken < len(requests) or (held >= 0).any():
            while taken < len(requests) and (held < 0).sum() >= intake:
                chosen, free = requests[taken : taken + intake], np.flatnonzero(held < 0)[:intake]
                new = self._begin(chosen, intake, width, length)
                batch = _widen(new, rows) if batch is None else _place(batch, new, free)
                held[free[: len(chosen)]] = taken + np.arange(len(chosen))
                taken += len(chosen)
            wanted = np.int32(intake if taken < len(requests) else rows)
            batch, clock = self.search.advance(self.params, batch, clock, wanted)
            ended, solved, written, clock = jax.device_get(
                (batch.ended, batch.solved, batch.length, clock)
            )
            for row in np.flatnonzero((held >= 0) & (solved | (written == length))).tolist():
                yield int(held[row]), self._found(ended, row) if solved[row] else None
                held[row] = -1

    def _begin(self, requests: Sequence[Request], rows: int, width: int, steps: int) -> Batch:
        limits, seeds = np.zeros(rows, np.int32), np.zeros((rows, 2), np.uint32)
        limits[: len(requests)] = [request.limit for request in requests]
        seeds[: len(requests)] = [request.seeds for request in requests]
        source = pad([request.source for request in requests], rows, width)
        return self.search.begin(self.params, source, limits, seeds, steps)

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
