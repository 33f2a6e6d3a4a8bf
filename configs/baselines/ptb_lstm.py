"""An LSTM on the Penn Treebank. --config.model.architecture=gru or rnn gives the other cells.

python train.py --config=configs/baselines/ptb_lstm.py
transformer evaluate runs/ptb_lstm --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("baselines/ptb_transformer")
    config.model.update(architecture="lstm", d_model=160, decoder_layers=1)
    config.optimizer.learning_rate = 0.008
    return config
