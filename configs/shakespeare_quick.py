"""Tiny Shakespeare by characters, on a laptop: nanoGPT's CPU setting, with a newer recipe.

python train.py --config=configs/shakespeare_quick.py
transformer generate runs/shakespeare_quick --prompt "ROMEO:"
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "language_model"
    config.data.update(corpus="shakespeare", tokenizer="characters", max_length=64)
    config.model.update(d_model=128, d_ff=512, num_heads=4, decoder_layers=4, dropout=0.0)
    config.model.update(norm="pre", positions="rotary")
    config.optimizer.update(name="muon", learning_rate=0.005, schedule="linear", warmup_steps=100)
    config.optimizer.update(weight_decay=0.1, clip_norm=1.0)
    config.train.update(steps=2000, batch_tokens=12 * 64, label_smoothing=0.0)
    config.train.update(eval_every=500, checkpoint_every=500)
    return config
