"""Sorting lists of up to 16 digits.

transformer train --config=examples/configs/sorting.py

It sorts all 1,000 lists of dev, after about 10 seconds on two cores.
"""

import transformer_examples.sorting  # noqa: F401
from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "sorting"
    config.data.max_length = 16
    config.model.update(
        d_model=64, d_ff=128, num_heads=4, encoder_layers=2, norm="pre", dropout=0.0
    )
    config.optimizer.update(name="muon", learning_rate=0.01, schedule="linear", warmup_steps=50)
    config.train.update(steps=500, batch_tokens=1024, log_every=50, eval_every=250)
    return config
