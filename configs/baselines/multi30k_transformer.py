"""A Transformer on Multi30k. The recurrent translators take its data, recipe and token budget.

python train.py --config=configs/baselines/multi30k_transformer.py
transformer evaluate runs/multi30k_transformer --split test
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("multi30k_quick")
    config.model.update(d_model=256, d_ff=1024, dropout=0.2)
    config.optimizer.learning_rate = 0.007
    config.train.update(steps=800, batch_tokens=8192, log_every=100)
    # The rate decays to zero, so the last step is the one to score and to keep.
    config.train.update(eval_every=800, checkpoint_every=800)
    return config
