"""A small BERT from scratch, on Tiny Shakespeare: about a minute on a laptop.

python train.py --config=configs/masked_lm.py
transformer evaluate runs/masked_lm
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "masked_lm"
    config.data.update(corpus="shakespeare", vocab_size=2048, max_length=64)
    config.model.update(d_model=128, d_ff=512, num_heads=4, encoder_layers=2, dropout=0.0)
    config.model.update(norm="pre", positions="rotary", activation="gelu", output_bias=True)
    config.optimizer.update(name="muon", learning_rate=0.005, schedule="linear", warmup_steps=100)
    config.optimizer.update(weight_decay=0.1, clip_norm=1.0)
    config.train.update(steps=1000, batch_tokens=2048, label_smoothing=0.0)
    config.train.update(eval_every=250, checkpoint_every=250)
    return config
