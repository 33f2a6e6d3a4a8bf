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
    config.model.update(d_model=128, d_ff=512, num_heads=4, decoder_layers=2, dropout=0.1)
    config.model.update(norm="pre", positions="rotary", output_bias=True)
    config.optimizer.update(name="muon", learning_rate=0.016, schedule="linear", warmup_steps=100)
    config.optimizer.update(weight_decay=0.1, clip_norm=1.0)
    config.train.update(steps=1800, batch_tokens=2048, label_smoothing=0.0)
    # The rate decays to zero, so the last step is the one to score.
    config.train.update(eval_every=1800, checkpoint_every=600)
    return config
