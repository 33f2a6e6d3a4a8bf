"""A plug-in with one of each part. Its task fits a line, with no text, tokens or Transformer."""

import hashlib

import jax
import numpy as np
import optax
from flax import linen as nn

import transformer
from transformer import Field, Metric, Role
from transformer.config.field import POSITIVE
from transformer.data.prepared import Data
from transformer.metrics.scores import Ratio
from transformer.tasks.evaluator import Evaluator, Scores
from transformer.tasks.objective import Objective


class Points:
    def __init__(self, x, slope):
        self.x, self.y = x, slope * x + 1

    def __len__(self):
        return len(self.x)

    def take(self, indices):
        return self.x[indices], self.y[indices], indices >= 0


def prepare(config, assets):
    x = np.random.default_rng(0).normal(size=(2, 32, 1)).astype("f4")
    train, dev = (Points(one, config.line.slope) for one in x)
    hashes = {k: hashlib.sha256(v.y).hexdigest() for k, v in (("train", train), ("dev", dev))}
    return Data(train, dev, hashes)


class Line(nn.Module):
    @nn.compact
    def __call__(self, x):
        y = nn.Dense(1, name="first")(x)
        self.sow("losses", "size", 0.1 * y[:, 0] ** 2)
        self.sow("intermediates", "input", {"itself": x, "square": x**2})
        return y + nn.Dense(1, name="second")(x)


class SquaredError(Objective):
    def abstract_row(self):
        number = jax.ShapeDtypeStruct((1,), "f4")
        return number, number, jax.ShapeDtypeStruct((), bool)

    def predictions(self, batch):
        return batch[2].astype(int)

    def loss(self, model, batch, rng, hyper):
        x, y, is_real = batch
        return hyper["line.scale"] * ((model(x) - y)[:, 0] ** 2 * is_real).sum()


class Errors(Evaluator):
    def measure(self, points, host_map):
        found = self.predictor.model.apply({"params": self.predictor.params}, points.x)
        errors = abs(np.asarray(found) - points.y)
        return Scores({"error": Ratio(np.hstack([errors, np.ones_like(errors)]))})


transformer.register_task(
    "line",
    transformer.Task(
        fields={"line.slope": Field(2.0), "line.scale": Field(1.0, POSITIVE, Role.TRACED)},
        metrics={"error": Metric("mean error", higher_is_better=False)},
        prepare=prepare,
        objective=lambda config, assets: SquaredError(Line()),
        evaluator=Errors,
    ),
)
transformer.register_optimizer(
    "sgd",
    lambda rate, settings, specs: optax.sgd(rate, settings.momentum),
    fields={"optimizer.momentum": Field(0.5, role=Role.TRACED)},
)
transformer.register_schedule("halving", lambda step, settings: 0.5 ** (step // 3))
