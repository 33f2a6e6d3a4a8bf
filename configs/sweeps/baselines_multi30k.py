"""Multi30k: an LSTM, an LSTM with attention and a Transformer, at three rates each.

transformer sweep --config=configs/sweeps/baselines_multi30k.py
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, configs, grid

RATES = {"optimizer.learning_rate": [0.004, 0.008, 0.016]}


def get_config() -> ConfigDict:
    return load_config("baselines/multi30k_transformer")


def get_sweep() -> Sweep:
    files = {name: f"baselines/multi30k_{name}" for name in ("rnn", "rnn_attention", "transformer")}
    return configs(get_config(), files).without(RATES) * grid(RATES)
