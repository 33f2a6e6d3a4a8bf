"""A toy task: an encoder reads a list of digits, and writes it in order.

It has its own fields, data, objective, predictor and metrics, and no vocabulary.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

import transformer
from transformer import Field, Metric, Role, ops
from transformer.config.field import up_to
from transformer.data.prepared import Data
from transformer.metrics.scores import Ratio
from transformer.models.attention import AttentionInputs
from transformer.models.config import ModelConfig, model_config
from transformer.models.layer import Stack
from transformer.models.positions import sinusoids
from transformer.tasks.evaluator import Evaluator, HostMap, Scores
from transformer.tasks.objective import Hyperparameters, Objective
from transformer.tasks.predictor import Predictor

Lists = Int[Any, "rows length"]  # Digits count from 1, and 0 pads a short list.


def padded(lists: Sequence[Sequence[int]], length: int) -> Lists:
    return np.array([[*digits, *[0] * (length - len(digits))] for digits in lists], np.int32)


@dataclasses.dataclass(frozen=True)
class Rows:
    """Lists with their answers. The index -1 asks for a row of padding."""

    lists: Lists
    answers: Lists

    def __len__(self) -> int:
        return len(self.lists)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Lists, Lists]:
        is_real = indices[:, None] >= 0
        return self.lists[indices] * is_real, self.answers[indices] * is_real


def prepare(config: ConfigDict, assets: None) -> Data:
    """Draws different lists, so that none of dev's is trained on. Every seed gets the same."""
    rng, length = np.random.RandomState(0), config.data.max_length
    sizes = rng.randint(1, length + 1, config.sorting.lists)
    drawn = (tuple(rng.randint(1, config.sorting.digits + 1, size)) for size in sizes)
    lists = list(dict.fromkeys(drawn))
    held = min(config.data.dev_size, len(lists) // 10)
    if not held:
        raise transformer.UserError("There are too few different lists. Raise sorting.lists.")
    train, dev = (
        Rows(padded(part, length), padded(list(map(sorted, part)), length))
        for part in (lists[held:], lists[:held])
    )
    hashes = {"train": _hash(train), "dev": _hash(dev)}
    return Data(train, dev, hashes, dev_overlap=0.0)


def _hash(rows: Rows) -> str:
    return hashlib.sha256(rows.lists.tobytes()).hexdigest()


class Sorter(nn.Module):
    """Embeddings and positions, a stack of whichever layer the config names, and logits."""

    config: ModelConfig

    @nn.compact
    def __call__(
        self, lists: Lists, rng: ops.DropoutRng | None = None
    ) -> Float[Array, "rows length digits"]:
        c = self.config
        segments = (lists > 0).astype(int)
        positions = segments.cumsum(1) - 1
        x = nn.Embed(c.vocab_size, c.d_model)(lists) * c.d_model**0.5
        x += sinusoids(positions, c.d_model)
        inputs = AttentionInputs(ops.Segments(segments, segments), positions)
        x = Stack(c, c.encoder_layers, c.layer, name="encoder")(x, inputs, rng=rng)
        return nn.Dense(c.vocab_size)(x.astype("float32"))


@dataclasses.dataclass(frozen=True)
class Sorting(Objective):
    length: int

    def abstract_row(self) -> Any:
        return (jax.ShapeDtypeStruct((self.length,), np.int32),) * 2

    def predictions(self, batch: tuple[Lists, Lists]) -> Int[Array, " rows"]:
        return (batch[1] > 0).sum(1)

    def loss(self, model: Any, batch: Any, rng: Any, hyper: Hyperparameters) -> Float[Array, ""]:
        lists, answers = batch
        losses = optax.softmax_cross_entropy_with_integer_labels(model(lists, rng), answers)
        return (losses * (answers > 0)).sum()


def objective(config: ConfigDict, assets: None) -> Sorting:
    sizes = model_config(config, config.sorting.digits + 1)
    return Sorting(Sorter(sizes), config.data.max_length)


@functools.partial(jax.jit, static_argnums=0)
def _logits(model: nn.Module, params: Any, lists: Lists) -> Any:
    return model.apply({"params": params}, lists)


class SortingPredictor(Predictor):
    def sort(self, lists: Lists) -> Lists:
        parts = (lists[first : first + 256] for first in range(0, len(lists), 256))
        logits = np.concatenate([_logits(self.model, self.params, part) for part in parts])
        return (1 + logits[..., 1:].argmax(-1)) * (lists > 0)

    def predict(self, inputs: Iterable[str]) -> list[list[int]]:
        """Sorts lines such as "3 1 2"."""
        length, most = self.config.data.max_length, self.config.sorting.digits
        lines, digits = [str(line).split() for line in inputs], set(map(str, range(1, most + 1)))
        for number, words in enumerate(lines, 1):
            if len(words) > length or not digits.issuperset(words):
                raise transformer.UserError(
                    f"Line {number} is not a list of up to {length} digits from 1 to {most}."
                )
        lists = padded([list(map(int, words)) for words in lines], length)
        return [row[row > 0].tolist() for row in self.sort(lists)] if lines else []


class SortingEvaluator(Evaluator):
    def measure(self, examples: Rows, host_map: HostMap) -> Scores:
        """Keeps each list's counts, from which reports draw intervals and paired tests."""
        is_wrong = self.predictor.sort(examples.lists) != examples.answers
        sizes = (examples.answers > 0).sum(1)
        whole = np.stack([~is_wrong.any(1), np.ones_like(sizes)], 1)
        digits = np.stack([sizes - is_wrong.sum(1), sizes], 1)
        return Scores({"sorted": Ratio(whole), "digit_accuracy": Ratio(digits)})


transformer.register_task(
    "sorting",
    transformer.Task(
        fields={
            "sorting.digits": Field(9, up_to(1000), Role.ARCHITECTURE),  # The largest digit.
            "sorting.lists": Field(20_000, up_to(10**6)),  # So many are drawn.
        },
        metrics={
            "sorted": Metric("lists sorted", ".1%"),
            "digit_accuracy": Metric("digits right", ".1%"),
        },
        prepare=prepare,
        objective=objective,
        predictor=SortingPredictor,
        evaluator=SortingEvaluator,
        stacks=("encoder",),
        ignores=(
            *("data.train", "data.corpus", "train.label_smoothing", "train.rdrop"),
            *("model.tie_embeddings", "model.scale_embeddings", "model.embedding_norm"),
            "model.output_bias",
        ),
        next_command=lambda config: 'echo "3 1 2" | transformer predict {}',
    ),
)
