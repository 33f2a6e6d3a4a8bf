"""Kneser-Ney 5-grams on the Penn Treebank. They are counted, so nothing is stepped.

python train.py --config=configs/baselines/ptb_ngram.py
transformer evaluate runs/ptb_ngram --split test
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "language_model"
    config.data.update(corpus="ptb", tokenizer="words")
    config.model.update(architecture="ngram", order=5, smoothing="kneser_ney")
    config.train.steps = 1
    return config
