"""An LSTM encoder-decoder with no attention, on Multi30k: the source becomes one vector.

python train.py --config=configs/baselines/multi30k_rnn.py
transformer evaluate runs/multi30k_rnn --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("baselines/multi30k_rnn_attention")
    config.model.bahdanau = False
    return config
