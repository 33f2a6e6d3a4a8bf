"""Tiny Shakespeare by characters, on a GPU: nanoGPT's six-layer setting, with a newer recipe.

python train.py --config=configs/shakespeare.py
transformer generate runs/shakespeare --prompt "ROMEO:"
"""

from ml_collections import ConfigDict

from transformer.config import load_config


def get_config() -> ConfigDict:
    config = load_config("shakespeare_quick")
    config.data.max_length = 256
    config.model.update(d_model=384, d_ff=1536, num_heads=6, decoder_layers=6, activation="gelu")
    # The text is read 82 times, so the work is in not learning it by heart.
    config.model.update(dropout=0.3, attention_dropout=0.2)
    config.optimizer.update(learning_rate=0.003, weight_decay=1.0)
    config.train.update(steps=5000, batch_tokens=64 * 256, ema_decay=0.997)
    config.train.update(eval_every=500, checkpoint_every=2500)
    return config
