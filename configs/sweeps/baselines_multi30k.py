"""Multi30k: an LSTM, an LSTM with attention and a Transformer, at three rates each.

transformer sweep --config=configs/sweeps/baselines_multi30k.py --workdir=runs/baselines_multi30k
"""

import runpy

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.config.files import find_config
from transformer.sweeps import Sweep, grid


def get_config() -> ConfigDict:
    return load_config("baselines/multi30k_transformer")


def get_sweep() -> Sweep:
    presets = runpy.run_path(str(find_config("sweeps/baselines_ptb")))["presets"]
    models = presets(get_config(), "multi30k", ["rnn", "rnn_attention", "transformer"])
    return models * grid({"optimizer.learning_rate": [0.003, 0.007, 0.016]})
