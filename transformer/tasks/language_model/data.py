"""A language model's data: running text, cut into rows wherever they fall."""

from ml_collections import ConfigDict

from transformer.data import splits
from transformer.data.checks import Loss
from transformer.data.plain_text import RECORDS, training_tokens
from transformer.data.prepared import Data, prepare_data
from transformer.data.text.windows import Windows
from transformer.data.tokenizers.vocabulary import Vocabulary


def resolve(config: ConfigDict) -> None:
    splits.resolve(RECORDS, config.data)


def prepare(config: ConfigDict, vocabulary: Vocabulary | None = None) -> Data:
    return prepare_data(RECORDS, config, vocabulary, _encode)


def _encode(
    config: ConfigDict, train: splits.TrainingSet, vocabulary: Vocabulary
) -> tuple[Windows, list[Loss]]:
    text = training_tokens(train, vocabulary)
    return Windows.to_train_on(text, config.data.max_length, vocabulary.eos_id), []
