"""`baselines_multi30k.py` at a laptop's scale: models of about 0.4M parameters, for two epochs.

transformer sweep --config=configs/sweeps/baselines_multi30k_cpu.py --workdir=runs/multi30k_cpu
"""

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.sweeps import Sweep, grid, variants


def get_config() -> ConfigDict:
    config = load_config("multi30k_quick")
    config.data.vocab_size = 2048
    config.model.update(d_model=64, encoder_layers=2, decoder_layers=2)
    config.train.update(steps=1000, batch_tokens=1024, eval_every=1000, checkpoint_every=1000)
    return config


def get_sweep() -> Sweep:
    lstm = {"model.architecture": "lstm", "model.d_model": 80}
    lstm |= {"model.encoder_layers": 1, "model.decoder_layers": 1}
    models = {"transformer": {}, "rnn_attention": lstm, "rnn": lstm | {"model.bahdanau": False}}
    return variants(models) * grid({"optimizer.learning_rate": [0.005, 0.012, 0.03]})
