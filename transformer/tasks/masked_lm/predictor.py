"""A masked language model in use: filling blanks, and its loss on a text."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float

from transformer.data.plain_text import Windows
from transformer.data.rows import Answers, Packed
from transformer.data.text.framing import FRAME
from transformer.data.text.packing import Sentences, pad
from transformer.data.text.preparation import apply_rules
from transformer.decoding import shapes
from transformer.errors import require
from transformer.tasks.batching import by_row
from transformer.tasks.cross_entropy import Answering, longest_text
from transformer.tasks.evaluator import HostMap
from transformer.tasks.masked_lm.data import Framed
from transformer.tasks.masked_lm.objective import mask_id
from transformer.tasks.text_predictor import RunningTextPredictor

STAND_IN = "ǂǂǂ"  # A word for the blanks, which preparing the text leaves alone.
SCORED = 0.15  # The share that is hidden for a score, whatever it was in training.


def scored_tokens(text: Sentences) -> Bool[np.ndarray, " tokens"]:
    """Returns which tokens are hidden: the same for one vocabulary, and never a line's end."""
    candidates = np.delete(np.arange(len(text.tokens)), text.bounds[1:] - 1)
    require(len(candidates) > 0, "The text has no tokens to score. Check the file.")
    count = max(1, round(SCORED * len(candidates)))
    chosen = np.random.RandomState(0).permutation(candidates)[:count]
    return np.bincount(chosen, minlength=len(text.tokens)) > 0


class MaskedModel(RunningTextPredictor):
    def fill(self, text: str, blank: str = "[MASK]", top: int = 5) -> list[dict[str, float]]:
        """Returns each blank's likeliest tokens with their probabilities, best first."""
        self._require_head()
        require(blank in text, f"The text has no {blank} to fill.")
        prepared = apply_rules(self.preparation.source, text.replace(blank, STAND_IN))
        v, parts = self.vocabulary, prepared.split(STAND_IN)
        if self.config.data.tokenizer != "characters":  # Elsewhere a token brings its own space.
            parts = [part.rstrip() for part in parts]
        # Subwords would give each part a leading space. After a line break they do not.
        [first, anchor, *later] = v.encode([parts[0], "\n", *("\n" + part for part in parts[1:])])
        encoded = [first, *(part[len(anchor) :] for part in later)]
        ids = [v.bos_id, *(i for part in encoded for i in (*part, mask_id(v)))]
        ids[-1], most = v.eos_id, longest_text(self.config)
        require(
            len(ids) <= most,
            f"The text has {len(ids) - FRAME:,} tokens, and the model has room for "
            f"{most - FRAME:,}. Shorten it.",
        )
        row = pad([ids], 1, shapes.length_for(len(ids)))
        places = np.cumsum([[len(part) + 1 for part in encoded[:-1]]], axis=1)
        [probabilities] = np.exp(Answering(self.model).log_probs(self.params, row, places))
        return [
            dict(zip(v.pieces(best), one[best].tolist(), strict=True))
            for one, best in zip(probabilities, np.argsort(-probabilities)[:, :top], strict=True)
        ]

    def predict(self, inputs: Iterable[str]) -> list[list[dict[str, float]]]:
        return [self.fill(text) for text in inputs]

    def _require_head(self) -> None:
        require(
            not (self.origin and self.origin.is_headless),
            "This model was imported with no head, so it cannot predict tokens. Fine-tune it "
            "first, by naming it in train.init_from.",
        )

    def by_token(self, text: Sentences, host_map: HostMap) -> Float[np.ndarray, "tokens 2"]:
        """Scores the hidden tokens. All of them become the mask, so none gives itself away."""
        self._require_head()
        hidden = scored_tokens(text)
        v, objective = self.vocabulary, Answering(self.scoring_model)
        length = min(self.config.data.max_length, shapes.length_for(len(hidden) + FRAME))
        masked = text._replace(tokens=np.where(hidden, mask_id(v), text.tokens))
        windows = Windows(masked, length - FRAME, length - FRAME, v.eos_id)
        starts = windows.starts(np.arange(len(windows)))
        # The last row overlaps the one before, and is asked only for what is new.
        everywhere = np.flatnonzero(hidden)
        asked = np.split(everywhere, np.searchsorted(everywhere, starts[:-1] + windows.length))
        width = shapes.length_for(max(map(len, asked)))

        def of_rows(batch: tuple[Packed], own: list[int]) -> list[np.ndarray]:
            size = len(batch[0].tokens)
            wanted = pad([text.tokens[asked[i]].tolist() for i in own], size, width)
            places = pad([(asked[i] - starts[i] + 1).tolist() for i in own], size, width)
            answers = Answers(places.tokens, wanted.tokens, wanted.segments > 0)
            found = np.asarray(objective.losses(self.params, (*batch, answers)))
            return [row[: len(asked[i])] for i, row in zip(own, found, strict=False)]

        losses = np.zeros(len(hidden))
        by_window = by_row(of_rows, objective.model, Framed(windows, v), length, host_map)
        losses[hidden] = np.concatenate(by_window)
        return np.stack([losses, hidden], axis=1)
