"""The search itself: one compiled loop over a batch of requests.

Each row is at a step of its own, so that a finished request can give its row to the next. They all
write to the same slots of the cache, which is a ring: a beam's mask picks out its ancestors. A
decoder's prompts lie before the ring, where a row's beams share them.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from transformer.decoding.stepper import Stepper
from transformer.decoding.strategies import Candidates, Strategy
from transformer.devices import current_device
from transformer.errors import require
from transformer.models.cache import DecodeStep


class Request(NamedTuple):
    """What one output is made from. Inside a search, each field is an array with a row for each."""

    tokens: Any  # A source has its end of sentence, and a prompt has at least one token.
    limit: Any  # No more tokens are written, counting the one that stops the output.
    seeds: Any = (0,)  # These numbers decide the samples. Each request of a call has as many.
    drawn: Any = 0  # To go on from an earlier output, give the number of its tokens.


class Written(NamedTuple):
    """Several hypotheses of each request."""

    tokens: Int[Array, "batch hypotheses steps"]
    token_log_probs: Float[Array, "batch hypotheses steps"]
    log_probs: Float[Array, "batch hypotheses"]


class SearchState(NamedTuple):
    """A search in progress. Every array has one row a request."""

    caches: list[Any]
    requests: Request
    beams: Written  # These are still growing.
    last: Int[Array, "batch beams"]
    parents: Int[Array, "batch beams"]
    ancestors: Bool[Array, "batch beams slots"]
    ended: Written  # These are the best complete hypotheses so far, in order.
    scores: Float[Array, "batch results"]  # An empty place among those scores -inf.
    first_position: Int[Array, " batch"]
    length: Int[Array, " batch"]  # It counts the tokens written.
    solved: Bool[Array, " batch"]  # No beam can any longer change the results.

    @property
    def steps(self) -> int:
        return self.beams.tokens.shape[-1]

    @property
    def idle(self) -> Bool[Array, " batch"]:
        """Which rows are solved or out of steps. The latter must start again with more."""
        return self.solved | (self.length == self.steps)


@dataclasses.dataclass(frozen=True)
class Search:
    """The models, the way of choosing tokens, and the ranking of what they write."""

    stepper: Stepper
    strategy: Strategy
    length_penalty: float = 0.0

    def __post_init__(self) -> None:
        alpha = self.length_penalty
        require(0 <= alpha <= 10, f"The length penalty must be from 0 to 10, not {alpha}.")

    def score(self, log_probs: Array, length: Array) -> Array:
        """Returns log P / ((5 + length) / 6)^alpha (Wu et al., 2016)."""
        return log_probs / ((5 + length[:, None]) / 6) ** self.length_penalty

    @functools.partial(jax.jit, static_argnums=(0, 3))
    def begin(self, params: Sequence[Any], requests: Request, steps: int) -> SearchState:
        """Encodes the sources, or prefills the cache with the prompts. It has room for `steps`."""
        rows, beams = len(requests.limit), self.strategy.beams
        step = DecodeStep.prefill(rows, beams, steps * beams)  # This gives the cache its shape.
        caches, first, position = self.stepper.start(params, requests.tokens, step)
        nothing = jnp.full((rows, self.strategy.results), -jnp.inf, jnp.float32)
        return SearchState(
            caches,
            requests._replace(tokens=None),
            beams=_unwritten(jnp.tile(self.strategy.initial_log_probs(), (rows, 1)), steps),
            last=jnp.tile(first[:, None], beams),
            parents=step.parents,
            ancestors=jnp.tile(jnp.arange(steps * beams) < position[:, None, None], (beams, 1)),
            ended=_unwritten(nothing, steps),
            scores=nothing,
            first_position=position,
            length=jnp.zeros(rows, int),
            solved=requests.limit == 0,
        )

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
    def advance(
        self,
        params: Sequence[Any],
        state: SearchState,
        clock: Array,
        ring_start: int,
        wanted: int,
        until: int,
    ) -> tuple[SearchState, Array]:
        """Takes steps until `wanted` rows are idle, or the clock reaches `until`.

        The clock counts the steps of all calls. The ring begins after `ring_start` steps' slots.
        """
        # An accelerator waits for the host at each check, and steps on idle rows change nothing.
        between_checks = 1 if current_device().platform == "cpu" else 4

        def step(_: Array, carry: tuple[SearchState, Array]) -> tuple[SearchState, Array]:
            return self._step(params, carry[0], _decode_step(*carry, ring_start)), carry[1] + 1

        return lax.while_loop(
            lambda carry: (carry[0].idle.sum() < wanted) & (carry[1] < until),
            lambda carry: lax.fori_loop(0, between_checks, step, carry),
            (state, clock),
        )

    def _step(self, params: Sequence[Any], state: SearchState, step: DecodeStep) -> SearchState:
        log_probs, caches = self.stepper.step(params, state.caches, state.last, step)
        at_limit = (state.length + 1 >= state.requests.limit)[:, None]
        allowed = self._allowed(jnp.arange(log_probs.shape[-1]), state.length[:, None], at_limit)
        log_probs = jnp.where(allowed[..., None, :], log_probs, -jnp.inf)
        keys = jax.vmap(_key)(state.requests.seeds, state.requests.drawn + state.length)
        candidates = self.strategy.propose(state.beams.log_probs, log_probs, keys)

        ends = _is_among(candidates.tokens, self.stepper.stop_ids) | at_limit
        ended, scores = self._ended(state, candidates, ends)
        going = jnp.where(ends, -jnp.inf, candidates.log_probs)
        chosen = _best(candidates._replace(log_probs=going), going, self.strategy.beams)[0]
        # A log-probability only falls, so a beam's best hope is to keep it to the limit.
        solved = ~(self.score(chosen.log_probs, state.requests.limit).max(1) > scores[:, -1])
        return state._replace(
            caches=caches,
            beams=_extended(state, chosen),
            last=chosen.tokens,
            parents=chosen.parents,
            ancestors=_pick(step.visible, chosen.parents),
            ended=ended,
            scores=scores,
            length=state.length + ~state.idle,
            solved=jnp.where(state.idle, state.solved, solved),
        )

    def _allowed(self, ids: Array, length: Array, at_limit: Array) -> Bool[Array, "... vocabulary"]:
        """Returns which tokens may come next. A translation is not empty, and stops in time."""
        writable = ~_is_among(ids, self.stepper.unwritable)
        if self.stepper.continues_prompt:
            return writable
        stops = _is_among(ids, self.stepper.stop_ids)
        return jnp.where(stops, (length > 0) | at_limit, writable & ~at_limit)

    def _ended(self, state: SearchState, found: Candidates, ends: Array) -> tuple[Written, Array]:
        """Returns the best of the hypotheses that end now or have ended, and their scores."""
        ends &= ~state.idle[:, None] & (jnp.arange(ends.shape[1]) < self.strategy.beams)
        scores = jnp.where(ends, self.score(found.log_probs, state.length + 1), -jnp.inf)
        chosen, scores = _best(found, scores, self.strategy.results)
        old, new = (state.ended, state.scores), (_extended(state, chosen), scores)
        both, scores = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, 1), old, new)
        return _best(both, scores, self.strategy.results)


def _extended(state: SearchState, chosen: Candidates) -> Written:
    """Returns what each candidate's parent has written, with the candidate's token after it."""
    is_next = jnp.arange(state.steps) == state.length[:, None, None]
    before = _pick(state.beams, chosen.parents)
    tokens = jnp.where(is_next, chosen.tokens[..., None], before.tokens)
    gains = jnp.where(is_next, chosen.token_log_probs[..., None], before.token_log_probs)
    return Written(tokens, gains, chosen.log_probs)


def _decode_step(state: SearchState, clock: Array, ring_start: int) -> DecodeStep:
    beams = state.last.shape[1]
    slots = jnp.arange(state.steps * beams)
    period = state.steps - ring_start
    slot = (ring_start + clock % period) * beams
    position = (state.first_position + state.length)[:, None]
    age = (ring_start + clock - slots // beams) % period
    return DecodeStep(
        positions=jnp.broadcast_to(position, state.last.shape),
        slot=slot,
        visible=state.ancestors | (slots == slot + jnp.arange(beams)[:, None]),
        slot_positions=jnp.where(slots < ring_start * beams, slots, position - age),
        parents=state.parents,
    )


def _key(seeds: Array, number: Array) -> Array:
    """Returns the key of a request's draw with this number, which is the same in any batch."""
    return functools.reduce(jax.random.fold_in, [*seeds[1:], number], jax.random.key(seeds[0]))


def _unwritten(log_probs: Float[Array, "batch hypotheses"], steps: int) -> Written:
    blank = jnp.zeros((*log_probs.shape, steps), jnp.float32)
    return Written(blank.astype(int), blank, log_probs.astype(jnp.float32))


def _is_among(ids: Array, chosen: tuple[int, ...]) -> Array:
    return jnp.isin(ids, jnp.array(chosen, int))


def _best(tree: Any, scores: Float[Array, "batch n"], k: int) -> tuple[Any, Array]:
    scores, best = lax.top_k(scores, k)
    return _pick(tree, best), scores


def _pick(tree: Any, which: Int[Array, "batch n"]) -> Any:
    def pick(x: Array) -> Array:
        indices = which.reshape(which.shape + (1,) * (x.ndim - 2))
        return jnp.take_along_axis(x, indices, 1, mode="promise_in_bounds")

    return jax.tree.map(pick, tree)
