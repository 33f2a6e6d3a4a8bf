"""How the next tokens are chosen: the best by beam search, or at random."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from transformer.errors import require

BLOCK = 128


class Candidates(NamedTuple):
    """Ways to extend a sentence's beams. Only the first `beams` of them may end it."""

    parents: Int[Array, "batch candidates"]
    tokens: Int[Array, "batch candidates"]
    log_probs: Float[Array, "batch candidates"]  # Of the whole hypothesis.


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    beams: int
    results: int = 1

    def initial_log_probs(self) -> Float[Array, " beams"]:
        """The beams start alike, so only the first is alive."""
        return jnp.where(jnp.arange(self.beams) == 0, 0.0, -jnp.inf)

    def propose(
        self,
        so_far: Float[Array, "batch beams"],
        log_probs: Float[Array, "batch beams vocabulary"],
        keys: PRNGKeyArray,
    ) -> Candidates:
        """Twice as many as there are beams: however many end, enough are left to go on."""
        size = log_probs.shape[-1]
        totals, indices = top_k(
            (so_far[..., None] + log_probs).reshape(len(so_far), -1), 2 * self.beams
        )
        return Candidates(indices // size, indices % size, totals)


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Independent draws, one a beam. Temperature 0 is greedy; top_k=0 and top_p=1 cut nothing."""

    beams: int = 1
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        require(self.beams >= 1, f"The number of samples must be at least 1, not {self.beams}.")
        require(
            self.temperature == 0 or 1e-6 <= self.temperature <= 1e6,
            f"The temperature must be 0, or from 1e-6 to 1e6, not {self.temperature}.",
        )
        require(self.top_k >= 0, f"top-k must be 0 or more, not {self.top_k}.")
        require(0 < self.top_p <= 1, f"top-p must be above 0 and at most 1, not {self.top_p}.")

    @property
    def results(self) -> int:
        return self.beams

    def initial_log_probs(self) -> Float[Array, " beams"]:
        return jnp.zeros(self.beams)

    def propose(
        self,
        so_far: Float[Array, "batch beams"],
        log_probs: Float[Array, "batch beams vocabulary"],
        keys: PRNGKeyArray,
    ) -> Candidates:
        tokens = jax.vmap(self.draw)(log_probs, keys)
        totals = so_far + jnp.take_along_axis(log_probs, tokens[..., None], -1)[..., 0]
        return Candidates(jnp.broadcast_to(jnp.arange(self.beams), tokens.shape), tokens, totals)

    def draw(
        self, log_probs: Float[Array, "beams vocabulary"], key: PRNGKeyArray
    ) -> Int[Array, " beams"]:
        if self.temperature == 0:
            return log_probs.argmax(-1)
        logits, size = log_probs / self.temperature, log_probs.shape[-1]
        if not self.top_k and self.top_p == 1:
            return jax.random.categorical(key, logits)
        logits, tokens = top_k(logits, min(self.top_k or size, size))
        probs = jax.nn.softmax(logits)
        if self.top_p < 1:  # The fewest tokens whose probabilities reach top_p.
            logits = jnp.where(probs.cumsum(-1) - probs < self.top_p, logits, -jnp.inf)
        return jnp.take_along_axis(tokens, jax.random.categorical(key, logits)[:, None], 1)[:, 0]


Strategy = BeamSearch | Sampling


def beam_search(beams: int, results: int = 1) -> Strategy:
    """With one beam, greedy decoding: the first end of sentence is the end."""
    require(min(beams, results) >= 1, "The beam size and the n-best size must be at least 1.")
    require(
        results <= beams,
        f"A list of the {results} best needs a beam size of at least {results}, not {beams}.",
    )
    return BeamSearch(beams, results) if beams > 1 else Sampling(temperature=0.0)


def top_k(x: Float[Array, "rows n"], k: int) -> tuple[Array, Array]:
    """`lax.top_k`, exactly, in two stages: the k largest lie in the k best blocks."""
    rows, n = x.shape
    if n <= k * BLOCK:
        values, indices = lax.top_k(x, k)
        return values, indices
    blocks = jnp.pad(x, ((0, 0), (0, -n % BLOCK)), constant_values=-jnp.inf).reshape(
        rows, -1, BLOCK
    )
    chosen = lax.top_k(blocks.max(-1), k)[1]
    values, at = lax.top_k(jnp.take_along_axis(blocks, chosen[..., None], 1).reshape(rows, -1), k)
    indices = jnp.take_along_axis(chosen, at // BLOCK, 1) * BLOCK + at % BLOCK
    return values, jnp.minimum(indices, n - 1)
