"""What every model of text has in use: a vocabulary, and the preparation of what it reads."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

from flax import linen as nn
from ml_collections import ConfigDict

from transformer.config import default_config
from transformer.console import log
from transformer.data import checks
from transformer.data.corpora import named
from transformer.data.overlap import Seen
from transformer.data.records.formats import TABLES
from transformer.data.text.preparation import Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.decoding.precision import for_decoding
from transformer.errors import UserError, require
from transformer.tasks.predictor import Predictor


@dataclasses.dataclass
class TextPredictor(Predictor):
    is_verbatim: bool = dataclasses.field(default=False, repr=False, kw_only=True)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.assets

    @functools.cached_property
    def scoring_model(self) -> nn.Module:
        """The model that gives losses: in float32 on any device, unless `model.dtype` is set.

        Even from exact logits, bfloat16 moves GPT-2's perplexity by up to a few percent.
        """
        if self.config.model.dtype != "auto":
            return self.model
        return self.model.clone(config=self.model.config.replace(dtype="float32"))

    @functools.cached_property
    def decoding_params(self) -> Any:
        return for_decoding(self.params, self.model.config.dtype)

    @property
    def preparation(self) -> Preparation:
        """What is done to new text before the model reads it, as the config allows."""
        if self.is_verbatim:
            return Preparation()
        found, split = self.corpus.preparation, self.config.decode.split_sentences
        rules = found if self.config.data.prepare else Preparation()
        split = found.single_sentences if split is None else split
        return dataclasses.replace(rules, single_sentences=split)

    def prepared(self, lines: Sequence[str]) -> list[str]:
        """Returns the lines as the model is to read them."""
        rules = self.preparation.source
        return [apply_rules(rules, line) for line in lines]

    def on(self, split: str, data: str | None = None) -> Self:
        """Returns this model as it scores a set: a corpus's own splits need no preparing."""
        model = copy.copy(self)
        model.is_verbatim = not data and checks.is_verbatim(self.config.data, split)
        return model

    def warn_of_unknown(self, lines: Sequence[str], where: str) -> None:
        """Says what a model cannot read of its input. Scored sets are held to a limit instead."""
        if getattr(self.vocabulary, "unknown_id", None) is None:
            return
        if lost := checks.unknown_pieces(self.vocabulary, self.prepared(lines)):
            named = ", ".join(repr(piece[:20]) for piece in list(dict.fromkeys(lost))[:10])
            log.warning(
                f"The vocabulary lacks {len(lost):,} of the tokens in {where}, such as {named}. "
                "Each is read as the unknown token."
            )

    # TEMPORARY: until tasks/reading.py takes these over.
    def heading(self, split: str, data: str | None, found_hash: str) -> dict[str, Any]:
        """What every report begins with. Refuses a dev set that training may have seen."""
        recorded = self.origin and self.origin.hashes.get("dev")
        if split == "dev" and not data and recorded and recorded != found_hash:
            require(bool(self.config.data.dev), _drawn_again(split))
            log.info(f"{self.config.data.dev} is not the dev set that training saw.")
        return {
            "data_hash": found_hash,
            "preparation": self.preparation.to_dict(),
        }

    def require_same_training_text(self, split: str, found_hash: str) -> None:
        """A held-out split is drawn again from the training files, which may have been edited."""
        recorded = self.origin and self.origin.hashes.get("train")
        require(not recorded or recorded == found_hash, _drawn_again(split))

    def seen(self, data: str | None) -> Seen | None:
        """Returns the training text's hashes. A run of format version 1 needs its files for it."""
        recorded = self.origin and self.origin.hashes.get("train")
        is_costly = data and not self.config.data.train and named.is_built(self.config.data)
        if self.corpus.seen is not None or not recorded or is_costly:
            return self.corpus.seen
        try:
            found_hash, seen = self.index_training_text()
        except UserError:
            return None
        return seen if found_hash == recorded else None

    def was_told(self, field: str) -> bool:
        """Whether a field of `data` was set for this use, and not for the training files."""
        return self.origin is None or f"data.{field}" in self.origin.overridden

    def data_settings(self, data: str | None) -> ConfigDict:
        """Returns `config.data`. Other files do not take the corpus's encoding or format."""
        if not data:
            return self.config.data
        settings, usual = copy.deepcopy(self.config.data), default_config().data
        settings.reader_version = usual.reader_version
        if not self.was_told("encoding"):
            settings.encoding = usual.encoding
        # A run that takes tags or JSON for text goes on doing so, but not in a table.
        stays_text = settings.format == "text" and not any(x in data.lower() for x in TABLES)
        if not self.was_told("format") and not stays_text:
            settings.format = None
        return settings

    def index_training_text(self) -> tuple[str, Seen]:
        """Reads the training files again, for their hash and the hashes of their examples."""
        raise UserError("This task keeps no hashes of its training text.")


def _drawn_again(split: str) -> str:
    return (
        f"The {split} set is no longer the one that this run was trained beside, and may hold text "
        "that it learnt. Restore the training data and data.dev_size, or give other files with "
        "--data."
    )
