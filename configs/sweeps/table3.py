"""Table 3 of the paper: `base`, eighteen variations of it, and `big`, on WMT 2014 English-German.

    transformer sweep --config=configs/sweeps/table3.py --workdir=runs/table3

Each trial is a full training run, and none has been run with this code. table3_multi30k.py has the
same rows at a size that one GPU can afford.
"""

from typing import Any

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, variants


def get_config() -> ConfigDict:
    return load_config("base")


def get_sweep() -> Sweep:
    return rows(get_config(), depths=(2, 4, 8))


def rows(base: ConfigDict, depths: tuple[int, ...]) -> Sweep:
    """The paper's rows, in proportion to a base model. Unset, d_k and d_v are d_model / heads."""
    d, d_ff, heads = base.model.d_model, base.model.d_ff, base.model.num_heads
    named: dict[str, dict[str, Any]] = {"base": {}}
    for h in 1, heads // 2, heads * 2, heads * 4:
        named[f"A-heads-{h}"] = {"model.num_heads": h}
    for d_key in d // heads // 4, d // heads // 2:
        named[f"B-d_key-{d_key}"] = {"model.d_key": d_key}
    for n in depths:
        named[f"C-layers-{n}"] = {"model.encoder_layers": n, "model.decoder_layers": n}
    for width in d // 2, d * 2:
        named[f"C-d_model-{width}"] = {"model.d_model": width}
    for width in d_ff // 2, d_ff * 2:
        named[f"C-d_ff-{width}"] = {"model.d_ff": width}
    for share in 0.0, 0.2:
        named[f"D-dropout-{share}"] = {"model.dropout": share}
    for share in 0.0, 0.2:
        named[f"D-smoothing-{share}"] = {"train.label_smoothing": share}
    named["E-learned-positions"] = {"model.positions": "learned"}
    named["big"] = {
        "model.d_model": d * 2,
        "model.d_ff": d_ff * 2,
        "model.num_heads": heads * 2,
        "model.dropout": 0.3,
        "train.steps": base.train.steps * 3,
    }
    return variants(named)
