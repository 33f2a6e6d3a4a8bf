"""A masked language model's data: rows of running text, each with a start and an end token."""

import dataclasses

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from transformer.data import splits
from transformer.data.checks import Loss
from transformer.data.plain_text import RECORDS, Windows, windows
from transformer.data.prepared import Data, prepare_data
from transformer.data.rows import Packed
from transformer.data.text.framing import FRAME
from transformer.data.tokenizers.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Framed:
    """`Rows` of running text, each between a start and an end token."""

    windows: Windows
    vocabulary: Vocabulary

    def __len__(self) -> int:
        return len(self.windows)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Packed]:
        [window] = self.windows.take(indices)
        tokens = np.pad(window.tokens, ((0, 0), (1, 1)))
        last = window.segments.sum(1)[:, None] + 1
        frame = [self.vocabulary.bos_id, self.vocabulary.eos_id]
        positions = np.arange(tokens.shape[1])
        tokens = np.select([positions == 0, positions == last], frame, tokens)
        real = (positions <= last) & (last > 1)
        return (Packed(*(np.where(real, x, 0).astype(np.int32) for x in (tokens, 1, positions))),)


def prepare(config: ConfigDict, vocabulary: Vocabulary | None = None) -> Data:
    return prepare_data(RECORDS, config, vocabulary, _encode)


def _encode(
    config: ConfigDict, train: splits.TrainingSet, vocabulary: Vocabulary
) -> tuple[Framed, list[Loss]]:
    return Framed(windows(config, train, vocabulary, FRAME), vocabulary), []
