"""A model's attention on one pair of sentences, to select from, draw or save."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from transformer.display.heads import Heads
from transformer.errors import nearest, require
from transformer.files import replacing, require_writable
from transformer.paths import local_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class AttentionMaps:
    """Every head on one pair of sentences, by kind: maps["cross"].weights[layer, head]."""

    source: str
    target: str
    kinds: dict[str, Heads] = dataclasses.field(repr=False)

    def __getitem__(self, kind: str) -> Heads:
        require(kind in self.kinds, f"There is no {kind!r} attention. {nearest(kind, self.kinds)}")
        return self.kinds[kind]

    def select(
        self, kind: str | None = None, layer: int | None = None, head: int | None = None
    ) -> "AttentionMaps":
        """Returns the maps of one kind, layer or head. None selects all of them."""
        kinds = self.kinds if kind is None else {kind: self[kind]}
        for name, wanted in ("layer", layer), ("head", head):
            known = sorted({i for heads in kinds.values() for i in getattr(heads, f"{name}s")})
            listed = ", ".join(map(str, known))
            require(wanted in (None, *known), f"There is no {name} {wanted}. Choose from {listed}.")
        chosen = {name: heads.select(layer, head) for name, heads in kinds.items()}
        # One stack may be deeper than the other.
        return dataclasses.replace(self, kinds={k: x for k, x in chosen.items() if x.layers})

    def statistics(self) -> Iterator[tuple[str, int, int, float, float]]:
        """Yields each head's kind, layer, number, entropy and distance."""
        for kind, heads in self.kinds.items():
            entropy, distance = heads.entropy, heads.distance
            for i, j in np.ndindex(entropy.shape):
                figures = float(entropy[i, j]), float(distance[i, j])
                yield kind, heads.layers[i], heads.heads[j], *figures

    def figure(self) -> "Figure":
        from transformer.display.attention_picture import figure

        return figure(self.kinds)

    def html(self) -> str:
        from transformer.display.attention_page import page

        return page(self.source, self.target, self.kinds)

    def save(self, path: str | Path) -> None:
        """Writes a picture or a page, as the file's extension says."""
        require_writable(path := local_path(path), ".png", ".html")
        with replacing(path) as file:
            if path.suffix.lower() == ".png":
                self.figure().savefig(file, format="png", dpi="figure")
            else:
                file.write(self.html().encode())
