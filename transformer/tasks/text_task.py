"""What the declarations of our tasks of text share. Imports no JAX."""

from ml_collections import ConfigDict

from transformer.config.defaults import IS_TRANSFORMER
from transformer.config.field import Field
from transformer.plugins import lazily

# A vector each for the first and the second text of a pair. A file of pairs turns it on.
ENCODER_FIELDS = {"model.token_types": Field(False, read_if=(IS_TRANSFORMER,))}

load_vocabulary = lazily("transformer.data.tokenizers.vocabulary:load_vocabulary")


def unread_in_files(config: ConfigDict) -> dict[str, str]:
    """Returns the fields of `data` that these files, or this named corpus, leave unread."""
    from transformer.data.corpora.named import corpus_of

    data, unread = config.data, {}
    if data.train:
        unread["data.corpus"] = "data.train set"
    if data.train and data.dev:
        unread["data.dev_size"] = "data.dev set"
    if corpus_of(data).held_out == () or corpus_of(data).dev_size:
        unread["data.dev_size"] = f"the corpus {data.corpus}"
    if not (data.train or data.dev or data.test):
        names = "data.columns", "data.format", "data.encoding"
        unread |= dict.fromkeys(names, "no files in data.train")
    return unread
