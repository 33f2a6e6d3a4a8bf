"""The recurrent language model and the recurrent translator."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.baselines.cells import Recurrence, Source, State, blank_state
from transformer.data.rows import Packed
from transformer.models.attention import States
from transformer.models.cache import DecodeStep
from transformer.models.transformer import Embeddings, Features, Logits, TextModel, Tokens


class RecurrentLanguageModel(TextModel):
    """Layers of one kind of cell (Mikolov et al., 2010; with dropout, Zaremba et al., 2014)."""

    cell: str

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.decoder = [Recurrence(c, self.cell) for _ in range(c.decoder_layers)]

    def features(self, text: Packed, rng: ops.DropoutRng | None = None) -> Features:
        x, _ = self._read(text.tokens, text, rng)
        x = ops.dropout(x, self.config.dropout, ops.rng_for(self, rng, "output"))
        return x, self.embeddings.output_layer()

    def start(self, prompt: Packed, step: DecodeStep) -> None:
        """Caches each layer's state after the prompt, for each of its beams."""
        self.put_variable("cache", "states", step.of_parents(self._read(prompt.tokens, prompt)[1]))

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        x, states = self._read(tokens, step, states=self.get_variable("cache", "states"))
        self.put_variable("cache", "states", states)
        return ops.logits(x, self.embeddings.output_layer())

    def _read(
        self,
        tokens: Tokens,
        layout: Packed | DecodeStep,
        rng: ops.DropoutRng | None = None,
        states: Sequence[State] = (),
    ) -> tuple[States, list[State]]:
        x = self.embeddings.embed(tokens, "target")
        after = []
        for i, layer in enumerate(self.decoder):
            x, state = layer(x, layout, rng, states[i] if states else None)
            after.append(state)
        return x, after


class Encoded(NamedTuple):
    segments: Int[Array, "batch source"]
    # This is each direction's state where it leaves a sentence, and zero elsewhere.
    finals: Float[Array, "batch source 2*d"]
    source: Source | None  # It is None without attention.


class RecurrentTranslator(TextModel):
    """A bidirectional encoder, and a decoder that reads a context c at every step.

    The two forms differ in c alone: the encoder's last states (Cho et al., 2014), or a mean of all
    its states, weighted anew at each step (Bahdanau et al., 2015).
    """

    cell: str
    attends: bool

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.forwards = [Recurrence(c, self.cell) for _ in range(c.encoder_layers)]
        self.backwards = [Recurrence(c, self.cell, reverse=True) for _ in range(c.encoder_layers)]
        self.decoder = [Recurrence(c, self.cell) for _ in range(c.decoder_layers)]
        self.keys, self.bridge, self.readout = (nn.Dense(c.d_model, dtype=c.dtype) for _ in "kbr")

    def features(
        self, source: Packed, target: Packed, rng: ops.DropoutRng | None = None
    ) -> Features:
        x, _ = self._decode(target.tokens, target, self.encode(source, rng), rng)
        return x, self.embeddings.output_layer()

    def encode(self, source: Packed, rng: ops.DropoutRng | None = None) -> Encoded:
        x = self.embeddings.embed(source.tokens, "source")
        for forward, backward in zip(self.forwards, self.backwards, strict=True):
            ahead, behind = forward(x, source, rng)[0], backward(x, source, rng)[0]
            x = jnp.concatenate([ahead, behind], -1)
        first = source.positions[..., None] == 0
        finals = jnp.concatenate([ahead * jnp.roll(first, -1, axis=1), behind * first], -1)
        return Encoded(source.segments, finals, Source(x, self.keys(x)) if self.attends else None)

    def start(self, source: Packed, step: DecodeStep) -> None:
        """Reads one sentence a row, and creates the cache that `step` needs."""
        blanks = [blank_state(self.config, self.cell, step.positions.shape) for _ in self.decoder]
        self.put_variable("cache", "encoded", self.encode(source))
        self.put_variable("cache", "states", blanks)

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        cache = self.variables["cache"]
        x, states = self._decode(tokens, step, cache["encoded"], states=cache["states"])
        self.put_variable("cache", "states", states)
        return ops.logits(x, self.embeddings.output_layer())

    def _decode(
        self,
        tokens: Tokens,
        layout: Packed | DecodeStep,
        encoded: Encoded,
        rng: ops.DropoutRng | None = None,
        states: Sequence[State] = (),
    ) -> tuple[States, list[State]]:
        c = self.config
        before: Sequence[State | None] = states or [None] * len(self.decoder)
        segments = jnp.ones_like(tokens) if isinstance(layout, DecodeStep) else layout.segments
        visible = segments[:, :, None] == encoded.segments[:, None]
        context = visible.astype(c.dtype) @ encoded.finals
        context *= segments[..., None] > 0  # Padding would sum the padding of the source.
        initial = jnp.tanh(self.bridge(context))
        embedded = self.embeddings.embed(tokens, "target").astype(c.dtype)

        x = embedded if self.attends else jnp.concatenate([embedded, context], -1)
        x, state = self.decoder[0](
            x, layout, rng, before[0], encoded.source, initial=initial, visible=visible
        )
        if self.attends:
            x, context = jnp.split(x, [c.d_model], -1)
        after = [state]
        for layer, old in zip(self.decoder[1:], before[1:], strict=True):
            x, state = layer(x, layout, rng, old, initial=initial)
            after.append(state)

        x = jnp.concatenate([x, context, embedded], -1)
        x = jnp.tanh(self.readout(ops.dropout(x, c.dropout, ops.rng_for(self, rng, "readout"))))
        return x, after
