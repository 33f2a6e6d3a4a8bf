"""The model that a translation config describes, and its objective."""

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.baselines.encoder_decoder import RecurrentTranslator
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.transformer import Transformer
from transformer.tasks.architecture import model_config
from transformer.tasks.next_token import NextToken


def build_model(config: ConfigDict, vocab_size: int, *, training: bool = False) -> nn.Module:
    frozen = model_config(config, vocab_size, training=training)
    if config.model.architecture == "transformer":
        return Transformer(frozen)
    return RecurrentTranslator(frozen, config.model.architecture, config.model.bahdanau)


def objective(config: ConfigDict, vocabulary: Vocabulary) -> NextToken:
    model = build_model(config, vocabulary.size, training=True)
    return NextToken.for_training(model, config, bos_id=vocabulary.bos_id)
