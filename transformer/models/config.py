"""The model's own view of the config: frozen, so that it can key a compiled program."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The `model` group of `transformer.config.default_config`, which explains each field."""

    vocab_size: int
    d_model: int
    d_ff: int
    num_heads: int
    d_key: int
    d_value: int
    encoder_layers: int
    decoder_layers: int
    dropout: float
    attention_dropout: float
    norm: str
    norm_kind: str
    norm_epsilon: float
    positions: str
    max_positions: int
    activation: str
    gated: bool
    tie_embeddings: bool
    scale_embeddings: bool
    embedding_norm: bool
    token_types: bool
    attention_bias: bool
    feed_forward_bias: bool
    output_bias: bool
    dtype: str
    kernels: str
    remat: bool
