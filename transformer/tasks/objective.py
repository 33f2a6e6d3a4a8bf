"""What the training step asks of a task: a model and its loss."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.data.prepared import Data
from transformer.data.rows import Rows
from transformer.errors import UserError, require
from transformer.models.weights import count_products
from transformer.ops import DropoutRng

Hyperparameters = Mapping[str, Any]  # The fields with the role TRACED, as arrays, by dotted name.
SOWN = nn.DenyList(["params", "cache", "attention"])  # Every collection but these.


@dataclasses.dataclass(frozen=True)
class Objective:
    """A subclass gives `abstract_row`, `predictions` and `loss`.

    Equal objectives share a compiled step. So every attribute counts for equality, however the
    subclass is declared.
    """

    model: nn.Module
    # False where rows affect each other, as in a contrastive loss. Then a batch is never split.
    is_separable: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        # `dataclass` keeps these, where it would write its own over the declared fields alone.
        cls.__eq__, cls.__hash__ = Objective.__eq__, Objective.__hash__  # type: ignore[method-assign]

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        try:
            return hash(frozenset(vars(self).items()))
        except TypeError as error:
            raise UserError(
                f"The objective {type(self).__name__} holds something that cannot be hashed "
                f"({error}). Give it and its model numbers, tuples and `model_config(...)`."
            ) from None

    def abstract_row(self) -> Any:
        """Returns the `jax.ShapeDtypeStruct` of each array in one row of a batch."""
        raise NotImplementedError

    def predictions(self, batch: Any) -> Int[Array, " rows"]:
        """Returns how many terms each row adds to the loss. A row of padding adds none."""
        raise NotImplementedError

    def loss(self, model: Any, batch: Any, rng: Any, hyper: Hyperparameters) -> Float[Array, ""]:
        """Returns the sum over the batch's predictions. `model` is bound to its weights."""
        raise NotImplementedError

    def is_trainable(self, path: str) -> bool:
        """Whether a parameter, such as "encoder/layer_0/feed_forward/w1", has a gradient."""
        return True

    def tokens(self, batch: Any) -> Int[Array, ""]:
        """Returns how many tokens, or other units of input, the model reads in the batch."""
        return self.predictions(batch).sum()

    @property
    def predictions_per_token(self) -> float:
        """What `plan` assumes, since it reads no data."""
        return 1.0

    @property
    def logits_per_token(self) -> float:
        """The most that a step holds, for the estimate of its memory."""
        return 0.0

    def flops(self, config: ConfigDict, specs: Any, tokens: float, predictions: float) -> float:
        """Returns the operations of training: two forward and four back for each product."""
        return 6 * tokens * count_products(specs)

    def check(self, rows: Rows) -> None:
        """Refuses rows whose padding would be trained on wherever a batch does not divide."""
        require(
            not np.any(jax.jit(self.predictions)(rows.take(np.array([-1])))),
            f"{type(self).__name__} finds predictions in the row with index -1, which is padding. "
            "Mark that row in `take`, and leave it out of `predictions` and `loss`.",
        )

    def init(self, key: PRNGKeyArray) -> Any:
        """Returns the model's parameters, boxed with their specs."""
        batch = jax.tree.map(lambda x: jnp.zeros((1, *x.shape), x.dtype), self.abstract_row())
        rng = DropoutRng(jnp.uint32(0), jnp.uint32(0))
        hyper: Hyperparameters = collections.defaultdict(float)
        return nn.init(self.loss, self.model)(key, batch, rng, hyper)["params"]

    def apply(
        self, params: Any, batch: Any, rng: DropoutRng | None, hyper: Hyperparameters | None = None
    ) -> tuple[Float[Array, ""], Any]:
        """Returns the loss under these parameters, and whatever the modules have sown."""
        return nn.apply(self.loss, self.model, SOWN)({"params": params}, batch, rng, hyper or {})


@runtime_checkable
class Fitted(Protocol):
    """In place of an objective: a model that is fitted at once instead of stepped."""

    def fit(self, data: Data) -> Any:
        """Returns a tree of NumPy arrays, which the run folder keeps as the weights."""
