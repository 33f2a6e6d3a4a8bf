"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al., 2017), and its parts."""

import math
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.attention import AttentionInputs, States
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.layer import Norm, Stack
from transformer.models.positions import RELATIVE_BUCKETS, relative_buckets, sinusoids
from transformer.models.weights import normal, table, vector, zeros

Tokens = Int[Array, "batch length"]
Logits = Float[Array, "batch length vocabulary"]
# The two factors of the logits, which a loss need not multiply out.
Features = tuple[States, ops.OutputLayer]


class TextModel(nn.Module):
    """A model over tokens. A subclass gives `features(*inputs, rng)`, which training calls.

    One that generates also gives `start` and `step`, which `decoding.stepper` calls.
    """

    config: ModelConfig

    def __call__(self, *inputs: Any) -> Logits:
        return ops.logits(*self.features(*inputs))


class Transformer(TextModel):
    """The encoder reads the source; the decoder writes the target, attending to it."""

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.encoder = TextStack(c, c.encoder_layers, c.layer)
        self.decoder = TextStack(c, c.decoder_layers, c.layer, causal=True)

    def features(
        self, source: Packed, target: Packed, rng: ops.DropoutRng | None = None
    ) -> Features:
        mask = ops.Segments(target.segments, source.segments)
        encoded = AttentionInputs(mask, target.positions, self.encode(source, rng))
        x = self.decoder(self.embeddings.embed(target.tokens, "target"), target, encoded, rng)
        return x, self.embeddings.output_layer()

    def encode(self, source: Packed, rng: ops.DropoutRng | None = None) -> States:
        return self.encoder(self.embeddings.embed(source.tokens, "source"), source, rng=rng)

    def start(self, source: Packed, step: DecodeStep) -> None:
        """Reads one sentence a row, and creates the cache that `step` needs."""
        self.put_variable("cache", "source", (source.segments, self.encode(source)))
        self.step(jnp.zeros_like(step.positions), step)

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        """Returns the logits of each beam's next token, given its last one."""
        source: tuple[Array, States] = self.get_variable("cache", "source")
        mask = ops.Segments(jnp.ones_like(tokens), source[0])
        encoded = AttentionInputs(mask, step.positions, source[1], step=step)
        x = self.decoder(self.embeddings.embed(tokens, "target"), step, encoded)
        return ops.logits(x, self.embeddings.output_layer())


class DecoderOnly(TextModel):
    """The decoder alone, with no source: GPT (Radford et al., 2018)."""

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.decoder = TextStack(c, c.decoder_layers, c.layer, causal=True)

    def features(self, text: Packed, rng: ops.DropoutRng | None = None) -> Features:
        x = self.decoder(self.embeddings.embed(text.tokens, "target"), text, rng=rng)
        return x, self.embeddings.output_layer()

    def start(self, prompt: Packed, step: DecodeStep) -> None:
        """Creates the cache that `step` needs, and reads one prompt a row into its first slots."""
        self.step(jnp.zeros_like(step.positions), step)
        rows, length = prompt.tokens.shape
        self.step(prompt.tokens, DecodeStep.prefill(rows, length, step.visible.shape[-1]))

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        """Returns the logits of the token that follows each of these."""
        x = self.decoder(self.embeddings.embed(tokens, "target"), step)
        return ops.logits(x, self.embeddings.output_layer())


class Embeddings(nn.Module):
    """One table for the source, the target and the output layer, or one for each (section 3.4)."""

    config: ModelConfig

    def embed(self, tokens: Tokens, side: str) -> States:
        x = self.table(side).at[tokens].get(mode="promise_in_bounds").astype("float32")
        return x * math.sqrt(self.config.d_model) if self.config.scale_embeddings else x

    @nn.compact
    def table(self, use: str) -> Float[Array, "vocabulary d"]:
        c = self.config
        name = "shared" if c.tie_embeddings else use
        return table(self, name, normal(c.d_model**-0.5), vocabulary=c.vocab_size, embed=c.d_model)

    @nn.compact
    def output_layer(self) -> ops.OutputLayer:
        c = self.config
        bias = vector(self, "bias", zeros, vocabulary=c.vocab_size) if c.output_bias else None
        return ops.OutputLayer(self.table("output"), bias)


class TextStack(Stack):
    """An encoder or a decoder: the tokens' positions (section 3.5), dropout, then the stack."""

    causal: bool = False

    @nn.compact
    def __call__(  # type: ignore[override]
        self,
        x: States,
        layout: Packed | DecodeStep,
        cross_inputs: AttentionInputs | None = None,
        rng: ops.DropoutRng | None = None,
    ) -> States:
        """Runs the stack over embedded tokens, laid out in packed rows or as a step of decoding."""
        c = self.config
        x = self._add_positions(x, layout.positions)
        if c.embedding_norm:
            x = Norm(c, name="embedding_norm")(x)
        x = ops.dropout(x, c.dropout, ops.rng_for(self, rng))
        if isinstance(layout, DecodeStep):
            bias = self._relative_bias(layout.positions, layout.slot_positions)
            self_inputs = AttentionInputs(layout.visible, layout.positions, bias=bias, step=layout)
        else:
            mask = ops.Segments(layout.segments, layout.segments, self.causal)
            bias = self._relative_bias(layout.positions, layout.positions)
            self_inputs = AttentionInputs(mask, layout.positions, bias=bias)
        return super().__call__(x, self_inputs, cross_inputs, rng)

    @nn.nowrap
    def _add_positions(self, x: States, positions: Int[Array, "batch length"]) -> States:
        c = self.config
        if c.positions == "learned":
            # They start as large as the embeddings that they are added to.
            init = normal(1.0 if c.scale_embeddings else c.d_model**-0.5)
            learned = table(self, "positions", init, position=c.max_positions, embed=c.d_model)
            return x + learned[jnp.minimum(positions, c.max_positions - 1)]
        if c.positions.startswith("sinusoidal"):
            return x + sinusoids(positions, c.d_model, interleaved=c.positions == "sinusoidal")
        return x  # Rotary and relative positions act inside attention.

    @nn.nowrap
    def _relative_bias(
        self, queries: Int[Array, "batch query"], keys: Int[Array, "batch key"]
    ) -> Float[Array, "batch heads query key"] | None:
        c = self.config
        if c.positions != "relative":
            return None
        biases = table(self, "relative", normal(1.0), bucket=RELATIVE_BUCKETS, heads=c.num_heads)
        buckets = relative_buckets(keys[:, None] - queries[:, :, None], causal=self.causal)
        return jnp.moveaxis(biases[buckets], -1, 1)
