"""The network that a language model's config describes, and its objective."""

import dataclasses
from typing import Any

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.baselines.bengio import Bengio
from transformer.baselines.recurrent import RecurrentLanguageModel
from transformer.data.plain_text import Window
from transformer.data.rows import Packed
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.models.config import model_config
from transformer.models.transformer import DecoderOnly
from transformer.tasks.cross_entropy import NextToken


def build_model(config: ConfigDict, vocab_size: int) -> nn.Module:
    frozen = model_config(config, vocab_size)
    match config.model.architecture:
        case "transformer":
            return DecoderOnly(frozen)
        case "bengio":
            return Bengio(frozen, config.model.order)
        case cell:
            return RecurrentLanguageModel(frozen, cell)


@dataclasses.dataclass(frozen=True)
class NextInText(NextToken):
    """A batch is one `Window`. Its first token follows the text before it, not a start token."""

    sides: int = 1

    def abstract_row(self) -> Any:
        [text] = super().abstract_row()
        return (Window(text.tokens, text.segments, text.positions, text.tokens),)

    def shifted(self, target: Window) -> Packed:  # type: ignore[override]
        return Packed(target.previous, target.segments, target.positions)


def objective(config: ConfigDict, vocabulary: Vocabulary) -> NextInText:
    model = build_model(config, vocabulary.size)
    return NextInText.for_training(model, config, bos_id=vocabulary.bos_id)
