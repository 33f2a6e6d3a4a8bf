"""How the next tokens are chosen: the best by beam search, or at random."""

import dataclasses
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from transformer import limits
from transformer.errors import require

BLOCK = 128
SEEDS_APART = 0x9E3779B1  # This lies between the seeds of texts that are sampled together.
SoFar = Float[Array, "batch beams"]  # This is the log-probability of each beam.
LogProbs = Float[Array, "batch beams vocabulary"]  # These are for each beam's next token.


class Candidates(NamedTuple):
    """Ways to extend a sentence's beams. Only the first `beams` of them may end it."""

    parents: Int[Array, "batch candidates"]
    tokens: Int[Array, "batch candidates"]
    log_probs: Float[Array, "batch candidates"]  # Each is a sum over the whole hypothesis.
    token_log_probs: Float[Array, "batch candidates"]


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    beams: int
    results: int = 1

    def initial_log_probs(self) -> Float[Array, " beams"]:
        """Returns scores under which only the first beam is alive, since all start alike."""
        return jnp.where(jnp.arange(self.beams) == 0, 0.0, -jnp.inf)

    def propose(self, so_far: SoFar, log_probs: LogProbs, keys: PRNGKeyArray) -> Candidates:
        """Returns twice as many candidates as beams, so that enough go on however many end."""
        size = log_probs.shape[-1]
        every_total = (so_far[..., None] + log_probs).reshape(len(so_far), -1)
        totals, indices = top_k(every_total, 2 * self.beams)
        parents = indices // size
        gained = totals - jnp.take_along_axis(so_far, parents, 1)
        return Candidates(parents, indices % size, totals, gained)


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Independent draws, one a beam. Temperature 0 is greedy; top_k=0 and top_p=1 cut nothing."""

    beams: int = 1
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        require(self.beams >= 1, f"The number of samples must be at least 1, not {self.beams}.")
        limits.require_within("The number of samples (--n-best)", self.beams, limits.BEAMS)
        require(
            self.temperature == 0 or 1e-6 <= self.temperature <= 1e6,
            f"The temperature must be 0, or from 1e-6 to 1e6, not {self.temperature}.",
        )
        require(self.top_k >= 0, f"top-k must be 0 or more, not {self.top_k}.")
        limits.require_within("top-k", self.top_k, limits.VOCABULARY)
        require(0 < self.top_p <= 1, f"top-p must be above 0 and at most 1, not {self.top_p}.")

    @property
    def results(self) -> int:
        return self.beams

    def initial_log_probs(self) -> Float[Array, " beams"]:
        return jnp.zeros(self.beams)

    def propose(self, so_far: SoFar, log_probs: LogProbs, keys: PRNGKeyArray) -> Candidates:
        tokens = jax.vmap(self.draw)(log_probs, keys)
        gained = jnp.take_along_axis(log_probs, tokens[..., None], -1)[..., 0]
        parents = jnp.broadcast_to(jnp.arange(self.beams), tokens.shape)
        return Candidates(parents, tokens, so_far + gained, gained)

    def draw(
        self, log_probs: Float[Array, "beams vocabulary"], key: PRNGKeyArray
    ) -> Int[Array, " beams"]:
        if self.temperature == 0:
            return top_k(log_probs, 1)[1][:, 0]  # A CPU's argmax is slower.
        logits = log_probs / self.temperature
        keys = jax.random.split(key, len(log_probs))
        choose = jax.vmap(_categorical if self.top_p == 1 else partial(_nucleus, self.top_p))
        if not self.top_k:
            return choose(keys, logits)
        logits, tokens = top_k(logits, min(self.top_k, logits.shape[-1]))
        return jnp.take_along_axis(tokens, choose(keys, logits)[:, None], 1)[:, 0]


Strategy = BeamSearch | Sampling


def beam_search(beams: int, results: int = 1) -> Strategy:
    """Returns beam search, or for one beam greedy decoding, which stops at its first ending."""
    require(min(beams, results) >= 1, "The beam size and the n-best size must be at least 1.")
    limits.require_within("The beam size", beams, limits.BEAMS)
    limits.require_within("The n-best size", results, limits.BEAMS)
    require(
        results <= beams,
        f"A list of the {results} best needs a beam size of at least {results}, not {beams}.",
    )
    return BeamSearch(beams, results) if beams > 1 else Sampling(temperature=0.0)


def top_k(x: Float[Array, "rows n"], k: int) -> tuple[Array, Array]:
    """Computes `lax.top_k` exactly, in two stages: the k largest lie in the k best blocks."""
    rows, n = x.shape
    if n <= k * BLOCK:
        values, indices = lax.top_k(x, k)
        return values, indices
    blocks = _in_blocks(x)
    chosen = lax.top_k(blocks.max(-1), k)[1]
    values, at = lax.top_k(jnp.take_along_axis(blocks, chosen[..., None], 1).reshape(rows, -1), k)
    indices = jnp.take_along_axis(chosen, at // BLOCK, 1) * BLOCK + at % BLOCK
    return values, jnp.minimum(indices, n - 1)


def _categorical(key: PRNGKeyArray, logits: Float[Array, " n"]) -> Int[Array, ""]:
    """Draws a block and then an index in it, which takes far fewer random numbers than n."""
    blocks = _in_blocks(logits)
    first, second = jax.random.split(key)
    block = jax.random.categorical(first, jax.nn.logsumexp(blocks, -1))
    return block * BLOCK + jax.random.categorical(second, blocks[block])


def _nucleus(top_p: float, key: PRNGKeyArray, logits: Float[Array, " n"]) -> Int[Array, ""]:
    """Draws from the fewest tokens whose probabilities reach top_p, without sorting them.

    A token is among those if the ones that rank above it sum to less. If it is not, neither is
    any below it, so the next attempt is among the ones above.
    """
    top_p = max(top_p, 1e-30)  # In float32 it could be 0, which no sum is less than.
    probs = jax.nn.softmax(logits)
    ids = jnp.arange(len(logits))

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, _, allowed = state
        key, now = jax.random.split(key)
        token = _categorical(now, jnp.where(allowed, logits, -jnp.inf))
        return key, token, (logits > logits[token]) | (logits == logits[token]) & (ids < token)

    first = attempt((key, ids[0], ids >= 0))
    return lax.while_loop(lambda state: probs.sum(where=state[2]) >= top_p, attempt, first)[1]


def _in_blocks(x: Float[Array, "*rows n"]) -> Float[Array, "*rows blocks size"]:
    *rows, n = x.shape
    padded = jnp.pad(x, [(0, 0)] * len(rows) + [(0, -n % BLOCK)], constant_values=-jnp.inf)
    return padded.reshape(*rows, -1, BLOCK)
