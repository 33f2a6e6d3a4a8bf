"""The model that a translation config describes."""

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.models.transformer import Transformer
from transformer.tasks.architecture import model_config


def build_model(config: ConfigDict, vocab_size: int, *, training: bool = False) -> nn.Module:
    return Transformer(model_config(config, vocab_size, training=training))
