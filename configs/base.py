"""Transformer base: 63M parameters, WMT 2014 English-German. These are the defaults.

    python train.py --config=configs/base.py
    transformer evaluate runs/base --split test --checkpoint avg:5 --compound-split

The paper reports a compound-split BLEU of 27.3. WMT's own text has not been run with this code.
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    return default_config()
