"""The config and the sentences that every system is given."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from benchmarks.speed.works import EVEN, SIZES
from transformer.config import load_config
from transformer.data.text.packing import pack
from transformer.tasks.translation.data import prepare


def config_for(size: str) -> ConfigDict:
    """The paper's recipe, with clipping, on the news test sets of 2008 to 2013."""
    config, sizes = load_config("big" if size == "big" else "base"), dict(SIZES[size])
    news = Path(os.environ["TRANSFORMER_DATA_DIR"], "newstest")
    config.data.train = ",".join(str(news / f"newstest{year}") for year in range(2008, 2014))
    config.data.update(dev=str(news / "newstest2014"), vocab_size=sizes.pop("vocab_size"))
    layers = sizes.pop("layers")
    config.model.update(sizes, encoder_layers=layers, decoder_layers=layers, dropout=0.1)
    config.optimizer.clip_norm = 1.0
    return config


def examples(config: ConfigDict, lengths: str) -> Any:
    """The news as it is, or cut into even sentences, which pad nobody."""
    real: Any = prepare(config)
    if lengths == "real":
        return real
    sides = [np.asarray(side.tokens) for side in real.train.sides]
    count = min(map(len, sides)) // EVEN // 64 * 64
    even = [side[: count * EVEN].reshape(count, EVEN).tolist() for side in sides]
    return dataclasses.replace(real, train=pack(even, config.data.max_length))
