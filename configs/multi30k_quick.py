"""Multi30k English-German on a laptop: 2.6M parameters.

python train.py --config=configs/multi30k_quick.py
transformer evaluate runs/multi30k_quick --split test

39.4 BLEU on test2016 (dev: 39.5), from one seed, in 5 minutes on two cores of an AMD EPYC.
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.update(corpus="multi30k", vocab_size=9728, max_length=64)
    config.model.update(d_model=128, d_ff=256, num_heads=4, encoder_layers=4, decoder_layers=4)
    config.model.norm = "pre"
    config.optimizer.update(name="muon", learning_rate=0.01, schedule="linear", warmup_steps=100)
    config.optimizer.update(weight_decay=0.1, clip_norm=1.0)
    config.train.update(steps=1500, batch_tokens=2048, log_every=50)
    config.train.update(eval_every=500, checkpoint_every=250)
    config.decode.update(beam_size=5, length_penalty=1.0)
    return config
