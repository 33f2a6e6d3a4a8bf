"""BERT base, fine-tuned for sentiment on a part of SST-2: a few minutes on a laptop.

transformer import google-bert/bert-base-uncased runs/bert
python train.py --config=configs/sst2.py
echo "a quiet, lovely film" | transformer classify runs/sst2
"""

from ml_collections import ConfigDict

from transformer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.task = "classification"
    config.data.update(corpus="sst2", max_length=64)
    config.optimizer.update(name="adamw", learning_rate=5e-5, schedule="linear", warmup_steps=16)
    config.optimizer.update(beta2=0.999, epsilon=1e-6, weight_decay=0.01, clip_norm=1.0)
    config.train.update(init_from="runs/bert", steps=160, batch_tokens=512, label_smoothing=0.0)
    config.train.update(log_every=10, eval_every=1000, checkpoint_every=80, keep_checkpoints=1)
    return config
