"""The encoder alone, with the two heads of BERT (Devlin et al., 2019)."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Int

from transformer import ops
from transformer.data.rows import Packed, Typed
from transformer.models.attention import States
from transformer.models.config import ModelConfig
from transformer.models.layer import Norm
from transformer.models.transformer import Embeddings, Features, TextModel, TextStack
from transformer.models.weights import matrix, normal, table, vector, xavier, zeros

Indices = Int[Array, "batch answers"]  # The tokens of each row at which a head answers.


class EncoderOnly(TextModel):
    """Every token sees the whole of its text, and a head answers at chosen tokens of each row."""

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.encoder = TextStack(c, c.encoder_layers, c.layer)
        if c.token_types:
            self.token_types = table(self, "token_types", zeros, type=2, embed=c.d_model)

    def features(
        self, text: Packed | Typed, indices: Indices, rng: ops.DropoutRng | None = None
    ) -> Features:
        x = self.embeddings.embed(text.tokens, "source")
        if self.config.token_types:
            x += self.token_types[text.types if isinstance(text, Typed) else 0]
        x = self.encoder(x, Packed(*text[:3]), rng=rng)
        return self.head(jnp.take_along_axis(x, indices[..., None], 1), rng)

    def head(self, x: States, rng: ops.DropoutRng | None) -> Features:
        raise NotImplementedError


class MaskedLanguageModel(EncoderOnly):
    """Names the token that was hidden at each index."""

    def setup(self) -> None:
        super().setup()
        self.prediction = PredictionHead(self.config)

    def head(self, x: States, rng: ops.DropoutRng | None) -> Features:
        return self.prediction(x), self.embeddings.output_layer()


class TextClassifier(EncoderOnly):
    """Labels the text whose first token stands at each index."""

    labels: int

    def setup(self) -> None:
        super().setup()
        self.classifier = ClassifierHead(self.config, self.labels)

    def head(self, x: States, rng: ops.DropoutRng | None) -> Features:
        return self.classifier(x, rng)


class PredictionHead(nn.Module):
    """Norm(activation(x W + b)), before the output layer."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: States) -> States:
        c = self.config
        return Norm(c, name="norm")(ops.ACTIVATIONS[c.activation](_dense(self, x)))


class ClassifierHead(nn.Module):
    """Dropout(tanh(x W + b)), and an output layer over the labels."""

    config: ModelConfig
    labels: int

    @nn.compact
    def __call__(self, x: States, rng: ops.DropoutRng | None) -> Features:
        c = self.config
        x = ops.dropout(jnp.tanh(_dense(self, x)), c.dropout, ops.rng_for(self, rng))
        init = normal(c.d_model**-0.5)
        labels = table(self, "labels", init, vocabulary=self.labels, embed=c.d_model)
        return x, ops.OutputLayer(labels, vector(self, "bias", zeros, vocabulary=self.labels))


def _dense(module: nn.Module, x: States) -> States:
    d = x.shape[-1]
    w = matrix(module, "w", xavier(d, d), embed=d, hidden=d)
    b = vector(module, "b", zeros, hidden=d)
    return x @ w.astype(x.dtype) + b.astype(x.dtype)
