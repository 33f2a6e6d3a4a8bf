"""A first run, with no download: generated Spanish dates and amounts, into English.

python train.py --config=configs/tiny.py

A dev BLEU of 99.9, in under a minute on two cores. That says nothing of translation quality.
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.update(corpus="phrases", vocab_size=512, max_length=64)
    config.model.update(d_model=64, d_ff=256, num_heads=4, encoder_layers=2, decoder_layers=2)
    config.model.update(norm="pre", dropout=0.0)
    config.optimizer.update(name="muon", learning_rate=0.01, schedule="linear", warmup_steps=50)
    config.optimizer.update(weight_decay=0.1, clip_norm=1.0)
    config.train.update(steps=900, batch_tokens=1024, log_every=50)
    config.train.update(eval_every=300, checkpoint_every=300)
    return config
