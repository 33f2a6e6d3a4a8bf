"""Transformer big: 214M parameters, WMT 2014 English-German.

    python train.py --config=configs/big.py
    transformer evaluate runs/big --split test --checkpoint avg:20 --compound-split

The paper reports a compound-split BLEU of 28.4. WMT's own text has not been run with this code.
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.update(d_model=1024, d_ff=4096, num_heads=16, dropout=0.3)
    # The paper saved every ten minutes, at a second a step.
    config.train.update(steps=300_000, checkpoint_every=600, keep_checkpoints=20, eval_every=3000)
    return config
