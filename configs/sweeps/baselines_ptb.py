"""The Penn Treebank: n-grams, and Bengio's model, an LSTM and a Transformer at three rates each.

transformer sweep --config=configs/sweeps/baselines_ptb.py --workdir=runs/baselines_ptb
"""

from ml_collections import ConfigDict

from transformer.config import differences, load_config
from transformer.sweeps import Sweep, grid, variants

RATE = "optimizer.learning_rate"


def get_config() -> ConfigDict:
    return load_config("baselines/ptb_transformer")


def get_sweep() -> Sweep:
    networks = presets(get_config(), "ptb", ["bengio", "lstm", "transformer"])
    return presets(get_config(), "ptb", ["ngram"]) + networks * grid({RATE: [0.002, 0.005, 0.012]})


def presets(base: ConfigDict, corpus: str, names: list[str]) -> Sweep:
    """Configs of configs/baselines/ as variants of one of them, their rates aside."""
    changed = {name: differences(base, load_config(f"baselines/{corpus}_{name}")) for name in names}
    named = {name: {field: new for field, (_, new) in changed[name].items()} for name in names}
    return variants(named).without([RATE])
