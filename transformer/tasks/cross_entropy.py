"""The objectives that choose among tokens or labels, with label smoothing and R-Drop."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from transformer import ops
from transformer.config.usage import attention_layers
from transformer.data.rows import Answers, Packed
from transformer.devices import matmul_precision
from transformer.models.weights import count_products
from transformer.tasks.objective import Hyperparameters, Objective

LONGEST = 1024  # An encoder reads so many tokens at once, unless its positions are learned.
# The arguments of the model's `features`, the labels, and which of those are not padding.
Supervised = tuple[tuple[Any, ...], Int[Array, "rows labels"], Bool[Array, "rows labels"]]
Losses = Float[Array, "rows labels"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossEntropy(Objective):
    """The model's `features(*inputs, rng)` returns the two factors of its logits."""

    length: int = 0  # Of a row in training.
    smoothing: float = 0.0
    rdrop: float = 0.0
    kernels: str = "plain"

    @classmethod
    def for_training(cls, model: nn.Module, config: ConfigDict, **fields: Any) -> Self:
        return cls(
            model,
            length=config.data.max_length,
            smoothing=config.train.label_smoothing,
            rdrop=config.train.rdrop,
            kernels=config.model.kernels,
            **fields,
        )

    def supervised(self, batch: Any) -> Supervised:
        """Returns what the model reads of a batch, and what it is to predict."""
        raise NotImplementedError

    def predictions(self, batch: Any) -> Int[Array, " rows"]:
        return self.supervised(batch)[2].sum(1)

    def loss(self, model: Any, batch: Any, rng: Any, hyper: Hyperparameters) -> Float[Array, ""]:
        return self._losses(model, batch, rng).sum()

    @functools.partial(jax.jit, static_argnums=0)
    def losses(self, params: Any, batch: Any) -> Losses:
        """Returns each prediction's loss, with no dropout and from logits that are not rounded."""
        with matmul_precision(self.model.config.dtype):
            return nn.apply(self._losses, self.model)({"params": params}, batch, None)

    @property
    def choices(self) -> int:
        """The number of logits in a prediction."""
        return self.model.config.vocab_size

    @property
    def logits_per_token(self) -> float:
        return self.choices * self.predictions_per_token

    def flops(self, config: ConfigDict, specs: Any, tokens: float, predictions: float) -> float:
        """Returns the operations of the layers, of attention over a row, and of the output layer.

        Padding and recomputation are not counted, and a source counts as long as its target.
        """
        c, passes = self.model.config, 2 if self.rdrop else 1
        attended = attention_layers(config) * self.length * c.num_heads * (c.d_key + c.d_value)
        head = count_products(self.head(specs))
        per_token = count_products(specs) - head + attended
        return 6 * passes * (tokens * per_token + predictions * (head + self.choices * c.d_model))

    def head(self, params: Any) -> Any:
        """Returns the parameters that are used at each prediction, and not at each token."""
        return {}

    def _losses(self, model: Any, batch: Any, rng: ops.DropoutRng | None) -> Losses:
        inputs, labels, is_real = self.supervised(batch)
        if self.rdrop and rng is not None:
            # Each row stands twice, side by side, so that both copies fall on one device.
            twice = jax.tree.map(lambda x: jnp.repeat(x, 2, axis=0), inputs)
            h, layer = model.features(*twice, rng._replace(first_row=2 * rng.first_row))
            with jax.named_scope("loss"):
                h = h.reshape(-1, 2, *h.shape[1:])
                losses = ops.rdrop_loss(h, layer, labels, self.smoothing, self.rdrop)
        else:
            h, layer = model.features(*inputs, rng)
            with jax.named_scope("loss"):
                losses = ops.cross_entropy(
                    h, layer, labels, self.smoothing, self.kernels, exact=rng is None
                )
        return jnp.where(is_real, losses, 0.0)


@dataclasses.dataclass(frozen=True)
class NextToken(CrossEntropy):
    """A batch is a tuple of packed sides, the target last: (source, target) in translation."""

    bos_id: int
    sides: int = 2

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, *[Packed(one, one, 0 * one)] * self.sides)["params"]

    def abstract_row(self) -> Any:
        ids = jax.ShapeDtypeStruct((self.length,), jnp.int32)
        return (Packed(ids, ids, ids),) * self.sides

    def supervised(self, batch: tuple[Packed, ...]) -> Supervised:
        *sources, target = batch
        return (*sources, self.shifted(target)), target.tokens, target.segments > 0

    def shifted(self, target: Packed) -> Packed:
        """Returns the decoder's input: each sentence one place later, behind the start token."""
        earlier = jnp.roll(target.tokens, 1, axis=1)
        return target._replace(tokens=jnp.where(target.positions == 0, self.bos_id, earlier))


@dataclasses.dataclass(frozen=True)
class Answering(CrossEntropy):
    """An encoder answers at chosen places of its text. A batch is the text and its `Answers`."""

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, Packed(one, one, 0 * one), 0 * one)["params"]

    def supervised(self, batch: tuple[Packed, Answers]) -> Supervised:
        text, answers = batch
        return (text, answers.places), answers.labels, answers.is_real

    def tokens(self, batch: Any) -> Int[Array, ""]:
        return (batch[0].segments > 0).sum()

    @functools.partial(jax.jit, static_argnums=0)
    def log_probs(
        self, params: Any, text: Packed, places: Array
    ) -> Float[Array, "rows answers choices"]:
        with matmul_precision(self.model.config.dtype):
            logits: Any = self.model.apply({"params": params}, text, places)
        return jax.nn.log_softmax(logits)


def longest_text(config: ConfigDict) -> int:
    """Returns the most tokens that an encoder reads, with the start and the end."""
    if config.model.positions == "learned":
        return config.model.max_positions
    return max(LONGEST, config.data.max_length)
