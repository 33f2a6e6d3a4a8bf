"""The recurrent language model (Mikolov et al., 2010; with dropout, Zaremba et al., 2014)."""

from collections.abc import Sequence

from transformer import ops
from transformer.baselines.recurrence import Recurrence, State
from transformer.data.rows import Packed
from transformer.models.attention import States
from transformer.models.cache import DecodeStep
from transformer.models.transformer import Embeddings, Features, Logits, TextModel, Tokens


class RecurrentLanguageModel(TextModel):
    """Embeddings, `decoder_layers` layers of one kind of cell, and the output layer."""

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
