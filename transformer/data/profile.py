"""What a run keeps of its training text, so that it needs neither the files nor the cache."""

import dataclasses

from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks
from transformer.data.overlap import Seen
from transformer.data.text.preparation import Preparation


@dataclasses.dataclass(frozen=True, eq=False)
class CorpusProfile:
    preparation: Preparation = dataclasses.field(default_factory=Preparation)
    seen: Seen | None = None  # The hashes that scored text is looked up in, if they are known.

    @classmethod
    def of(cls, data: ConfigDict, preparation: Preparation, seen: Seen) -> "CorpusProfile":
        """Returns the profile of a training text that shows this preparation."""
        if data.tokenizer == "imported" and not preparation.traits():
            # A pretrained model knows the spaces and quotes that a small corpus happens to lack.
            preparation = dataclasses.replace(preparation, source=())
        return cls(preparation, seen)

    def preparation_for(self, data: ConfigDict, split: str) -> Preparation:
        """Returns what is done to the text of a split before it is scored."""
        is_prepared = data.prepare and not checks.is_verbatim(data, split)
        return self.preparation if is_prepared else Preparation()

    def log(self) -> None:
        if traits := self.preparation.traits():
            log.info(f"The text is {' and '.join(traits)}, and new text will be made so.")
        if self.preparation.single_sentences:
            log.info("It has a sentence a line, so longer input will be split into sentences.")
