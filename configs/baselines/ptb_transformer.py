"""A Transformer on the Penn Treebank. The other networks there take its data and its recipe.

python train.py --config=configs/baselines/ptb_transformer.py
transformer evaluate runs/ptb_transformer --split test
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "language_model"
    config.data.update(corpus="ptb", tokenizer="words", max_length=64, min_context=32)
    config.model.update(d_model=256, d_ff=1024, num_heads=4, decoder_layers=6, dropout=0.25)
    config.model.update(norm="pre", positions="rotary", output_bias=True)
    config.optimizer.update(name="muon", learning_rate=0.005, schedule="linear", warmup_steps=100)
    config.optimizer.update(weight_decay=0.3, clip_norm=1.0)
    config.train.update(steps=1500, batch_tokens=8192, label_smoothing=0.0)
    config.train.update(eval_every=500, checkpoint_every=1500)
    return config
