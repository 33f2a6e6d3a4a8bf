"""Bengio's feed-forward model on the Penn Treebank, with the four words that a 5-gram sees.

python train.py --config=configs/baselines/ptb_bengio.py
transformer evaluate runs/ptb_bengio --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("baselines/ptb_transformer")
    config.model.update(architecture="bengio", order=5, d_model=160)
    config.optimizer.learning_rate = 0.004
    return config
