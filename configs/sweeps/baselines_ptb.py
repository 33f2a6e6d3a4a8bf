"""The Penn Treebank: n-grams, and Bengio's model, an LSTM and a Transformer at four rates each.

transformer sweep --config=configs/sweeps/baselines_ptb.py
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, configs, grid

RATES = {"optimizer.learning_rate": [0.004, 0.008, 0.016, 0.032]}


def get_config() -> ConfigDict:
    return load_config("baselines/ptb_transformer")


def get_sweep() -> Sweep:
    def models(*names: str) -> Sweep:
        files = {name: f"baselines/ptb_{name}" for name in names}
        return configs(get_config(), files).without(RATES)

    return models("ngram") + models("bengio", "lstm", "transformer") * grid(RATES)
