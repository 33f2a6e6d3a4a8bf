"""The model that a translation config describes, and its objective."""

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.baselines.recurrent import RecurrentTranslator
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.config import model_config
from transformer.models.transformer import Transformer
from transformer.tasks.cross_entropy import NextToken


def build_model(config: ConfigDict, vocab_size: int) -> nn.Module:
    frozen = model_config(config, vocab_size)
    if config.model.architecture == "transformer":
        return Transformer(frozen)
    return RecurrentTranslator(frozen, config.model.architecture, config.model.bahdanau)


def objective(config: ConfigDict, vocabulary: Vocabulary) -> NextToken:
    model = build_model(config, vocabulary.size)
    return NextToken.for_training(model, config, bos_id=vocabulary.bos_id)
