"""The recurrent language model (Mikolov et al., 2010; with dropout, Zaremba et al., 2014)."""

from collections.abc import Sequence

from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.baselines.recurrence import Recurrence, State
from transformer.data.rows import Packed
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.embeddings import Embeddings
from transformer.models.layer import States


class RecurrentLanguageModel(nn.Module):
    """Embeddings, `decoder_layers` layers of one kind of cell, and the output layer."""

    config: ModelConfig
    cell: str

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.decoder = [Recurrence(c, self.cell) for _ in range(c.decoder_layers)]

    def __call__(self, text: Packed) -> Float[Array, "batch length vocabulary"]:
        return ops.logits(*self.features(text))

    def features(
        self, text: Packed, rng: ops.DropoutRng | None = None
    ) -> tuple[States, ops.OutputLayer]:
        x, _ = self._read(text.tokens, text, rng)
        x = ops.dropout(x, self.config.dropout, ops.fold_in(rng, ("output",)))
        return x, self.embeddings.output_layer()

    def start(self, prompt: Packed, cursor: DecodeStep) -> None:
        """The cache is each layer's state after the prompt."""
        self.put_variable("cache", "states", self._read(prompt.tokens, prompt)[1])

    def step(
        self, tokens: Int[Array, "batch beams"], cursor: DecodeStep
    ) -> Float[Array, "batch beams vocabulary"]:
        x, states = self._read(tokens, cursor, states=self.get_variable("cache", "states"))
        self.put_variable("cache", "states", states)
        return ops.logits(x, self.embeddings.output_layer())

    def _read(
        self,
        tokens: Int[Array, "batch query"],
        place: Packed | DecodeStep,
        rng: ops.DropoutRng | None = None,
        states: Sequence[State] = (),
    ) -> tuple[States, list[State]]:
        x, after = self.embeddings.embed(tokens, "target"), []
        for i, layer in enumerate(self.decoder):
            x, state = layer(x, place, rng, states[i] if states else None)
            after.append(state)
        return x, after
