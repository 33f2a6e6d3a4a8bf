"""The search itself: one compiled loop over a batch of sentences.

Each sentence is at a step of its own, so that a finished one can give its row to the next. They
all write to the same slots of the cache, which is a ring: a beam's mask picks out its ancestors.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from transformer.data.rows import Packed
from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Candidates, Strategy
from transformer.devices import current_device
from transformer.errors import require
from transformer.models.cache import DecodeStep


class Ended(NamedTuple):
    """The best complete hypotheses so far, in order. Empty places score -inf."""

    tokens: Int[Array, "batch results steps"]
    log_probs: Float[Array, "batch results"]
    scores: Float[Array, "batch results"]


class Beams(NamedTuple):
    """The hypotheses that are still growing."""

    tokens: Int[Array, "batch beams steps"]
    log_probs: Float[Array, "batch beams"]
    last: Int[Array, "batch beams"]
    parents: Int[Array, "batch beams"]
    ancestors: Bool[Array, "batch beams slots"]


class Batch(NamedTuple):
    """A search in progress. Every array has one row a sentence."""

    caches: list[Any]
    beams: Beams
    ended: Ended
    length: Int[Array, " batch"]  # Tokens written.
    limit: Int[Array, " batch"]  # The most that may be, with the end of sentence. 0: a spare row.
    seeds: Int[Array, "batch 2"]
    solved: Bool[Array, " batch"]  # No beam can any longer change the results.

    @property
    def idle(self) -> Bool[Array, " batch"]:
        """Solved, or out of steps, in which case a search with more must start again."""
        return self.solved | (self.length == self.beams.tokens.shape[-1])


@dataclasses.dataclass(frozen=True)
class Search:
    stepper: Stepper
    strategy: Strategy
    length_penalty: float

    def __post_init__(self) -> None:
        alpha = self.length_penalty
        require(0 <= alpha <= 10, f"The length penalty must be from 0 to 10, not {alpha}.")

    def score(self, log_probs: Array, length: Array) -> Array:
        """log P / ((5 + length) / 6)^alpha (Wu et al., 2016)."""
        return log_probs / ((5 + length[:, None]) / 6) ** self.length_penalty

    @functools.partial(jax.jit, static_argnums=(0, 5))
    def begin(
        self, params: Sequence[Any], source: Packed, limit: Array, seeds: Array, steps: int
    ) -> Batch:
        """Encodes the sources. The search has room for so many steps."""
        rows, beams = len(limit), self.strategy.beams
        cursor = DecodeStep.blank(rows, beams, steps * beams)
        nothing = jnp.full((rows, self.strategy.results), -jnp.inf, jnp.float32)
        return Batch(
            self.stepper.start(params, source, cursor),
            Beams(
                tokens=jnp.zeros((rows, beams, steps), int),
                log_probs=jnp.tile(self.strategy.initial_log_probs(), (rows, 1)).astype("float32"),
                last=jnp.full((rows, beams), self.stepper.bos_id, jnp.int32),
                parents=cursor.parents,
                ancestors=jnp.zeros_like(cursor.visible),
            ),
            Ended(jnp.zeros((*nothing.shape, steps), int), nothing, nothing),
            length=jnp.zeros(rows, int),
            limit=limit,
            seeds=seeds,
            solved=limit == 0,
        )

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
    def advance(
        self, params: Sequence[Any], batch: Batch, clock: Array, wanted: Array
    ) -> tuple[Batch, Array]:
        """Takes steps until `wanted` rows are idle. The clock counts the steps of all calls."""
        # An accelerator waits for the host at each check, and steps on idle rows change nothing.
        between_checks = 1 if current_device().platform == "cpu" else 4

        def step(_: Array, carry: tuple[Batch, Array]) -> tuple[Batch, Array]:
            return self._step(params, *carry), carry[1] + 1

        return lax.while_loop(
            lambda carry: carry[0].idle.sum() < wanted,
            lambda carry: lax.fori_loop(0, between_checks, step, carry),
            (batch, clock),
        )

    def _step(self, params: Sequence[Any], batch: Batch, clock: Array) -> Batch:
        cursor = _cursor(batch, clock)
        log_probs, caches = self.stepper.step(params, batch.caches, batch.beams.last, cursor)
        log_probs = jnp.where(self._allowed(batch, log_probs.shape[-1]), log_probs, -jnp.inf)
        keys = jax.vmap(_key)(batch.seeds, batch.length)
        candidates = self.strategy.propose(batch.beams.log_probs, log_probs, keys)

        written = jnp.arange(batch.beams.tokens.shape[-1]) == batch.length[:, None, None]
        tokens = _pick(batch.beams.tokens, candidates.parents)
        tokens = jnp.where(written, candidates.tokens[..., None], tokens)
        ended = self._ended(batch, candidates, tokens)
        beams = self._survivors(candidates, tokens, cursor.visible)

        # A log-probability only falls, so a beam's best hope is to keep it to the limit.
        solved = ~(self.score(beams.log_probs, batch.limit).max(1) > ended.scores[:, -1])
        return batch._replace(
            caches=caches,
            beams=beams,
            ended=ended,
            length=batch.length + ~batch.idle,
            solved=jnp.where(batch.idle, batch.solved, solved),
        )

    def _allowed(self, batch: Batch, size: int) -> Bool[Array, "batch 1 vocabulary"]:
        """A hypothesis is never empty, and must end at its limit."""
        ids, length = jnp.arange(size), batch.length[:, None, None]
        at_limit = length + 1 >= batch.limit[:, None, None]
        writable = ~jnp.isin(ids, jnp.array(self.stepper.unwritable, int))
        return jnp.where(ids == self.stepper.eos_id, (length > 0) | at_limit, writable & ~at_limit)

    def _ended(self, batch: Batch, candidates: Candidates, tokens: Array) -> Ended:
        ends = (candidates.tokens == self.stepper.eos_id) & ~batch.idle[:, None]
        ends &= jnp.arange(ends.shape[1]) < self.strategy.beams
        scores = jnp.where(ends, self.score(candidates.log_probs, batch.length + 1), -jnp.inf)
        new = Ended(tokens, candidates.log_probs, scores)
        both = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, 1), batch.ended, new)
        best = lax.top_k(both.scores, self.strategy.results)[1]
        return jax.tree.map(lambda x: _pick(x, best), both)

    def _survivors(self, candidates: Candidates, tokens: Array, visible: Array) -> Beams:
        going = jnp.where(candidates.tokens == self.stepper.eos_id, -jnp.inf, candidates.log_probs)
        log_probs, best = lax.top_k(going, self.strategy.beams)
        last, parents = _pick(candidates.tokens, best), _pick(candidates.parents, best)
        return Beams(_pick(tokens, best), log_probs, last, parents, _pick(visible, parents))


def _cursor(batch: Batch, clock: Array) -> DecodeStep:
    _, beams, steps = batch.beams.tokens.shape
    slot, slots = clock % steps * beams, jnp.arange(steps * beams)
    return DecodeStep(
        positions=jnp.broadcast_to(batch.length[:, None], batch.beams.last.shape),
        slot=slot,
        visible=batch.beams.ancestors | (slots == slot + jnp.arange(beams)[:, None]),
        slot_positions=batch.length[:, None] - (clock - slots // beams) % steps,
        parents=batch.beams.parents,
    )


def _key(seeds: Array, length: Array) -> Array:
    """From the user's seed, the line's number and the step: the same in any batch."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seeds[0]), seeds[1]), length)


def _pick(x: Array, which: Int[Array, "batch n"]) -> Array:
    which = which.reshape(which.shape + (1,) * (x.ndim - 2))
    return jnp.take_along_axis(x, which, 1, mode="promise_in_bounds")
