"""A first sweep, with no download: four learning rates for `tiny`, with two seeds each.

transformer sweep --config=configs/sweeps/learning_rate.py --workdir=runs/rates
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, grid, seeds


def get_config() -> ConfigDict:
    config = load_config("tiny")
    # Given its full 900 steps, `tiny` learns this corpus at almost any rate.
    config.train.update(steps=300, log_every=20, eval_every=150)
    return config


def get_sweep() -> Sweep:
    return grid({"optimizer.learning_rate": [0.003, 0.01, 0.03, 0.1]}) * seeds(2)
