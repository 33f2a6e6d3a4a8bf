"""The loss of every model that chooses among tokens or labels, with label smoothing and R-Drop."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from transformer import ops
from transformer.config.derived import attention_layers
from transformer.devices import matmul_precision
from transformer.models.weights import count_products
from transformer.tasks.objective import Hyperparameters, Objective

# The arguments of the model's `features`, the labels, and which of those are not padding.
Supervised = tuple[tuple[Any, ...], Int[Array, "rows labels"], Bool[Array, "rows labels"]]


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
    def losses(self, params: Any, batch: Any) -> Float[Array, "rows labels"]:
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
        """Also counts each key and value in a token's row, and the output layer.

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

    def _losses(
        self, model: Any, batch: Any, rng: ops.DropoutRng | None
    ) -> Float[Array, "rows labels"]:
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
