"""Clipping, weight decay and the initial scales, against references worked out by hand."""

import math
import types

import jax
import numpy as np
import pytest
from flax import linen as nn

from tests.support import assert_trees_close, small_config
from transformer.plugins import OPTIMIZERS, TASKS
from transformer.tasks.objective import Objective
from transformer.training.mesh import make_mesh
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.parameters import initial_params, specs_of
from transformer.training.step import Trainer

VOCABULARY = types.SimpleNamespace(size=300, pad_id=0, bos_id=1, eos_id=2)
SHAPES = {"matrix": (3, 4), "bias": (4,)}
RATE, DECAY, CLIP, BETAS, EPSILON = 0.1, 0.3, 2.0, (0.8, 0.9), 0.05


class Weights(nn.Module):
    @nn.compact
    def __call__(self):
        return {name: self.param(name, nn.initializers.zeros, x) for name, x in SHAPES.items()}


class Linear(Objective):
    """An objective whose gradient is its batch."""

    def abstract_row(self):
        return {name: jax.ShapeDtypeStruct(shape, "f4") for name, shape in SHAPES.items()}

    def predictions(self, batch):
        return jax.numpy.ones(1)

    def loss(self, model, batch, rng, hyper):
        return sum((x * batch[name]).sum() for name, x in model().items())


def draw(rng, scale):
    return {name: rng.normal(0, scale, shape).astype("f4") for name, shape in SHAPES.items()}


def norm_of(tree):
    return math.sqrt(sum((x**2).sum() for x in tree.values()))


def adamw_by_hand(params, gradients):
    """Algorithm 2 of Loshchilov and Hutter (2019), on gradients clipped by their global norm."""
    params, (b1, b2) = dict(params), BETAS
    m, v = dict.fromkeys(params, 0.0), dict.fromkeys(params, 0.0)
    for t, gradient in enumerate(gradients, 1):
        for name, p in params.items():
            g = gradient[name] * min(1, CLIP / norm_of(gradient))
            m[name], v[name] = b1 * m[name] + (1 - b1) * g, b2 * v[name] + (1 - b2) * g**2
            update = m[name] / (1 - b1**t) / (np.sqrt(v[name] / (1 - b2**t)) + EPSILON)
            params[name] = p - RATE * (update + (DECAY * p if name == "matrix" else 0))
    return params


def adamw_by_torch(params, gradients):
    torch = pytest.importorskip("torch")
    params = {name: torch.tensor(x, requires_grad=True) for name, x in params.items()}
    groups = [{"params": params["matrix"], "weight_decay": DECAY}, {"params": params["bias"]}]
    optimizer = torch.optim.AdamW(groups, RATE, BETAS, EPSILON, weight_decay=0)
    for gradient in gradients:
        for name, p in params.items():
            p.grad = torch.tensor(gradient[name])
        torch.nn.utils.clip_grad_norm_(params.values(), CLIP)
        optimizer.step()
    return {name: p.detach().numpy() for name, p in params.items()}


@pytest.mark.parametrize(
    "reference", [adamw_by_hand, pytest.param(adamw_by_torch, marks=pytest.mark.slow)]
)
def test_the_step_clips_the_whole_batchs_gradient_and_decays_apart_from_it(reference):
    config, rng = small_config(), np.random.default_rng(0)
    config.optimizer.update(learning_rate=RATE, schedule="constant", warmup_steps=0)
    config.optimizer.update(beta1=BETAS[0], beta2=BETAS[1], epsilon=EPSILON)
    config.optimizer.update(weight_decay=DECAY, clip_norm=CLIP)
    start, gradients = draw(rng, 1), [draw(rng, scale) for scale in (5, 0.1, 1)]
    assert [norm_of(gradient) > CLIP for gradient in gradients] == [True, False, True]

    trainer = Trainer(Linear(Weights()), OptimizerSpec.of(config), make_mesh(config.mesh))
    numbers = hyperparameters(config)
    state = trainer.begin(jax.tree.map(np.copy, start), numbers)
    for gradient in gradients:  # As the mean of two micro-batches that differ widely.
        batch = jax.tree.map(lambda g, x: np.stack([[g + x], [g - x]]), gradient, draw(rng, 3))
        state, _ = trainer.compile(batch, numbers)(state, batch, numbers)
    assert_trees_close(state.params, reference(start, gradients), atol=1e-5)
    assert state.sums.gradient_norm == pytest.approx(sum(map(norm_of, gradients)), rel=1e-5)


def objective_of(config):
    return TASKS[config.task].objective(config, VOCABULARY)


ATTENTION, FEED_FORWARD = {"query", "key", "value", "output"}, {"w1", "w2", "gate"}
CLASSIFIER = {"task": "classification", "data__labels": '["a", "b"]', "model__token_types": True}


@pytest.mark.parametrize(
    ("name", "changes"),
    [("adamw", {"model__positions": "relative"}), ("muon", CLASSIFIER)],
    ids=["adamw", "muon"],
)
def test_decay_shrinks_the_layers_matrices_and_nothing_else(name, changes):
    config = small_config(**{"model__positions": "learned"} | changes)
    config.model.update(gated=True, attention_bias=True, output_bias=True, tie_embeddings=False)
    config.optimizer.update(name=name, weight_decay=DECAY)
    axes = specs_of(objective_of(config))
    params = jax.tree.map(lambda a: np.full(a.shape, 2, "f4"), axes)
    optimizer = OPTIMIZERS[name](RATE, config.optimizer, axes)
    no_gradient = jax.tree.map(np.zeros_like, params)
    updates, _ = jax.jit(lambda p: optimizer.update(no_gradient, optimizer.init(p), p))(params)

    def expected(path, p):
        is_matrix = path[0].key != "embeddings" and path[-1].key in {*ATTENTION, *FEED_FORWARD, "w"}
        return -RATE * DECAY * p if is_matrix else 0 * p

    assert_trees_close(updates, jax.tree.map_with_path(expected, params), atol=1e-7)


@pytest.mark.parametrize("scaled", [True, False])
def test_the_initial_weights_have_their_scales(scaled):
    """Glorot's variance is 2 / (inputs + outputs). torch draws Q, K and V as one d by 3d matrix."""
    d, d_ff = 64, 256
    config = small_config(task="language_model", model__d_model=d, model__d_ff=d_ff)
    config.model.update(positions="learned", gated=True, scale_embeddings=scaled)
    variances = {"output": 2 / (d + d), "shared": 1 / d, "positions": 1 if scaled else 1 / d}
    variances |= dict.fromkeys(("query", "key", "value"), 2 / (d + 3 * d))
    variances |= dict.fromkeys(FEED_FORWARD, 2 / (d + d_ff))
    params = nn.unbox(initial_params(objective_of(config), seed=0))
    drawn = {}
    for path, x in jax.tree.leaves_with_path(params):
        if (name := path[-1].key) in variances:
            drawn[name] = x.ravel()[: d * d]
            assert x.std() == pytest.approx(variances[name] ** 0.5, rel=0.04), name
            assert abs(x.mean()) < 0.06 * x.std(), name
        else:
            assert (x == (1 if name == "gain" else 0)).all(), name
    assert drawn.keys() == variances.keys()
    correlations = np.corrcoef(list(drawn.values())) - np.eye(len(drawn))
    assert abs(correlations).max() < 0.07
