"""A language model's data: running text, cut into rows wherever they fall."""

from ml_collections import ConfigDict

from transformer.data.plain_text import RECORDS, windows
from transformer.data.prepared import Data, prepare_data
from transformer.data.tokenizers.vocabulary import Vocabulary


def prepare(config: ConfigDict, vocabulary: Vocabulary | None = None) -> Data:
    return prepare_data(RECORDS, config, vocabulary, lambda *args: (windows(*args), []))
