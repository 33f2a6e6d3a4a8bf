"""A Transformer on Multi30k. The recurrent translators take its data, recipe and token budget.

python train.py --config=configs/baselines/multi30k_transformer.py
transformer evaluate runs/multi30k_transformer --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("multi30k_quick")
    config.data.vocab_size = 4096
    config.model.update(encoder_layers=3, decoder_layers=3)
    config.optimizer.learning_rate = 0.008
    # The rate decays to zero, so the last step is the one to score.
    config.train.update(steps=1200, eval_every=1200, checkpoint_every=400)
    return config
