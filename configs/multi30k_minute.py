"""Multi30k English-German for a minute of GPU time: `multi30k`, shorter and less regularised.

python train.py --config=configs/multi30k_minute.py
transformer evaluate runs/multi30k_minute --split test

Not yet run to its end, so it has no score and no time.
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("multi30k")
    config.model.dropout = 0.25
    config.train.update(steps=2000, rdrop=3.0)
    return config
