"""The classifier that a config describes, and its objective."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from transformer.data.rows import Answers, Packed, Typed
from transformer.data.text.framing import FRAME
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.config import model_config
from transformer.models.encoder_only import TextClassifier
from transformer.tasks.classification.data import labels_of
from transformer.tasks.cross_entropy import Answering


def objective(config: ConfigDict, vocabulary: Vocabulary) -> "Labelling":
    model = TextClassifier(model_config(config, vocabulary.size), len(labels_of(config.data)))
    return Labelling.for_training(model, config, has_pairs=bool(config.data.text_pairs))


@dataclasses.dataclass(frozen=True)
class Labelling(Answering):
    """A row has room for an answer to each of the shortest texts that it can hold."""

    has_pairs: bool = False

    def abstract_row(self) -> Any:
        ids = jax.ShapeDtypeStruct((self.length,), jnp.int32)
        each = ids.update(shape=(self.length // FRAME,))
        text = Typed(ids, ids, ids, ids) if self.has_pairs else Packed(ids, ids, ids)
        return text, Answers(each, each, each.update(dtype=bool))

    @property
    def choices(self) -> int:
        return self.model.labels

    @property
    def predictions_per_token(self) -> float:
        return 1 / self.length

    @property
    def logits_per_token(self) -> float:
        return self.choices / FRAME

    def head(self, params: Any) -> Any:
        return params["classifier"]
