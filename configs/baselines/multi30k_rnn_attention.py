"""An LSTM encoder-decoder with Bahdanau's attention, on Multi30k.

python train.py --config=configs/baselines/multi30k_rnn_attention.py
transformer evaluate runs/multi30k_rnn_attention --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("baselines/multi30k_transformer")
    config.model.update(architecture="lstm", d_model=160, encoder_layers=1, decoder_layers=1)
    return config
