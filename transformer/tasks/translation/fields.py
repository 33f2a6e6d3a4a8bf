"""The config fields of translation."""

from ml_collections import ConfigDict

from transformer import limits
from transformer.config.defaults import RECURRENT
from transformer.config.field import Field, Range, Role, unless, up_to, when

PENALTIES = Range(lambda x: 0 <= x <= 10, "must be at least 0 and at most 10")

FIELDS = {
    "data.source_lang": Field(str, role=Role.SIGNED),  # Unset: the corpus's own, or else en.
    "data.target_lang": Field(str, role=Role.SIGNED),  # Unset: the corpus's own, or else de.
    "data.source_prefix": Field(str),  # It goes before every source. Unset: the parent's, or none.
    # Whether BLEU splits at spaces only. Unset: as the corpus is.
    "data.tokenized": Field(bool, role=Role.SCORING),
    # Unset: by the references' script.
    "data.bleu_tokenizer": Field(str, ("13a", "intl", "zh", "char", "none"), Role.SCORING),
    # Whether a recurrent translator attends to its source.
    "model.bahdanau": Field(True, read_if=(when("model.architecture", *RECURRENT),)),
    "decode.beam_size": Field(4, up_to(limits.BEAMS)),  # 1 is greedy.
    # Scores are log-probabilities over ((5 + length) / 6) ** this.
    "decode.length_penalty": Field(0.6, PENALTIES, read_if=(unless("decode.beam_size", 1),)),
    # An output has at most its input's length plus so many tokens.
    "decode.extra_length": Field(50, Range(lambda x: x >= 0, "must be at least 0", 10_000)),
    # Translate each sentence of a line alone. Unset: if training had one sentence a line.
    "decode.split_sentences": Field(bool),
}


def bleu_tokenizer(config: ConfigDict) -> str | None:
    """Returns the tokeniser that the config chooses. Without one, the references' script does."""
    return config.data.bleu_tokenizer or ("none" if config.data.tokenized else None)
