"""The Penn Treebank: n-grams, and Bengio's model, an LSTM and a Transformer at three rates each.

transformer sweep --config=configs/sweeps/baselines_ptb.py
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, configs, grid

RATE = "optimizer.learning_rate"
RATES = {
    "bengio": [0.002, 0.004, 0.008],
    "lstm": [0.004, 0.008, 0.016],
    "transformer": [0.008, 0.016, 0.032],
}


def get_config() -> ConfigDict:
    return load_config("baselines/ptb_transformer")


def get_sweep() -> Sweep:
    def model(name: str) -> Sweep:
        return configs(get_config(), {name: f"baselines/ptb_{name}"}).without([RATE])

    return sum((model(name) * grid({RATE: rates}) for name, rates in RATES.items()), model("ngram"))
