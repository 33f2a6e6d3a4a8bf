"""The networks of `baselines_ptb.py` at a laptop's scale: 64 units wide, for one epoch.

transformer sweep --config=configs/sweeps/baselines_ptb_cpu.py --workdir=runs/ptb_cpu
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, grid, variants


def get_config() -> ConfigDict:
    config = load_config("baselines/ptb_transformer")
    config.model.update(d_model=64, d_ff=128, decoder_layers=2, dropout=0.0)
    config.optimizer.update(warmup_steps=50, weight_decay=0.1)
    config.train.update(steps=900, batch_tokens=1024, eval_every=900, checkpoint_every=900)
    return config


def get_sweep() -> Sweep:
    models: dict[str, dict[str, object]] = {
        "transformer": {},
        "lstm": {"model.architecture": "lstm", "model.decoder_layers": 1},
        "bengio": {"model.architecture": "bengio"},
    }
    return variants(models) * grid({"optimizer.learning_rate": [0.005, 0.012, 0.03]})
