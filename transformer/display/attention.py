"""A model's attention on one pair of sentences, to select from, draw or save."""

import dataclasses
import json
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np

from transformer.display.heads import TITLES, Heads, labels_of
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
        """Returns one page that needs no other file and no network."""
        from transformer.display import fonts

        kinds = {kind: _described(heads, TITLES[kind]) for kind, heads in self.kinds.items()}
        content = {"source": self.source, "target": self.target, "kinds": kinds}
        # With no "<" in it, no text can end the script element that holds it.
        data = json.dumps(content, ensure_ascii=False).replace("<", "\\u003c")
        advice = "The page shows boxes, unless the reader's browser has one."
        fonts.missing(labels_of(self.kinds), advice)
        template = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))
        return template.substitute(data=data, font_face=fonts.font_face(data))

    def save(self, path: str | Path) -> None:
        """Writes a picture or a page, as the file's extension says."""
        require_writable(path := local_path(path), ".png", ".html")
        with replacing(path) as file:
            if path.suffix.lower() == ".png":
                self.figure().savefig(file, format="png", dpi="figure")
            else:
                file.write(self.html().encode())


def _described(heads: Heads, title: str) -> dict[str, Any]:
    weights = b64encode(np.rint(heads.weights * 65_535).astype("<u2").tobytes()).decode()
    figures = {"entropy": heads.entropy.tolist(), "distance": heads.distance.tolist()}
    return heads._asdict() | figures | {"title": title, "weights": weights}
