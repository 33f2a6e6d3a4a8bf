"""Heads, norm placement and positions on Multi30k: six variants of `multi30k_quick`, three seeds.

transformer sweep --config=configs/sweeps/ablation.py --workdir=runs/ablation
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, seeds, variants


def get_config() -> ConfigDict:
    config = load_config("multi30k_quick")
    # The rate decays to zero, so the last step is the one to score and to keep.
    config.train.update(eval_every=config.train.steps, checkpoint_every=config.train.steps)
    return config


def get_sweep() -> Sweep:
    return variants(
        {
            "baseline": {},  # Four heads, pre-norm, sinusoids.
            "1-head": {"model.num_heads": 1},
            "8-heads": {"model.num_heads": 8},
            "post-norm": {"model.norm": "post"},
            "learned-positions": {"model.positions": "learned"},
            "rotary-positions": {"model.positions": "rotary"},
        }
    ) * seeds(3)
