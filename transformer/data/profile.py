"""What a run keeps of its training text, so that it needs neither the files nor the cache."""

import dataclasses

import numpy as np
from jaxtyping import UInt64

from transformer.data.preparation import Preparation


@dataclasses.dataclass(frozen=True, eq=False)
class CorpusProfile:
    preparation: Preparation = dataclasses.field(default_factory=Preparation)
    # The sorted hashes that `data.overlap` looks scored text up in. None: they are not known.
    seen: UInt64[np.ndarray, " hashes"] | None = None
