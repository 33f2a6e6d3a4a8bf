"""Attention weights with their labels, and two figures that sum up a head."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float

from transformer.errors import nearest, require
from transformer.files import write_bytes
from transformer.paths import local_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {
    "encoder": "Encoder self-attention: each source token (row) over the source",
    "decoder": "Decoder self-attention: each target token (row) over the target so far",
    "cross": "Cross-attention: each target token as it is written (row) over the source",
}


class Heads(NamedTuple):
    """One kind of attention. `layers` and `heads` number the first two axes, from 0."""

    weights: Float[np.ndarray, "layers heads query key"]
    queries: Sequence[str]
    keys: Sequence[str]
    layers: Sequence[int]
    heads: Sequence[int]

    @classmethod
    def of(cls, weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]) -> "Heads":
        return cls(weights, queries, keys, range(weights.shape[0]), range(weights.shape[1]))

    @property
    def entropy(self) -> Float[np.ndarray, "layers heads"]:
        """In nats, the mean over queries: 0 for one key each, ln n for an even spread over n."""
        surprise = np.log(1 / np.maximum(self.weights, 1e-30))
        return (self.weights * surprise).sum(-1).mean(-1)

    @property
    def distance(self) -> Float[np.ndarray, "layers heads"]:
        """In keys, the mean over queries of how far their weight lies from the diagonal."""
        queries, keys = self.weights.shape[-2:]
        offsets = np.arange(keys) - np.linspace(0, keys - 1, queries)[:, None]
        return (self.weights * abs(offsets)).sum(-1).mean(-1)

    def select(self, layer: int | None, head: int | None) -> "Heads":
        rows = [i for i, number in enumerate(self.layers) if layer in (None, number)]
        columns = [i for i, number in enumerate(self.heads) if head in (None, number)]
        return self._replace(
            weights=self.weights[rows][:, columns],
            layers=[self.layers[i] for i in rows],
            heads=[self.heads[i] for i in columns],
        )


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
        """Only that kind, layer or head. Unset: all."""
        kinds = self.kinds if kind is None else {kind: self[kind]}
        for name, wanted in ("layer", layer), ("head", head):
            known = sorted({i for heads in kinds.values() for i in getattr(heads, f"{name}s")})
            listed = ", ".join(map(str, known))
            require(wanted in (None, *known), f"There is no {name} {wanted}. Choose from {listed}.")
        chosen = {name: heads.select(layer, head) for name, heads in kinds.items()}
        # One stack may be deeper than the other.
        return dataclasses.replace(self, kinds={k: x for k, x in chosen.items() if x.layers})

    def statistics(self) -> Iterator[tuple[str, int, int, float, float]]:
        """Each head's kind, layer, number, entropy and distance."""
        for kind, heads in self.kinds.items():
            entropy, distance = heads.entropy, heads.distance
            for i, j in np.ndindex(entropy.shape):
                figures = float(entropy[i, j]), float(distance[i, j])
                yield kind, heads.layers[i], heads.heads[j], *figures

    @property
    def labels(self) -> list[str]:
        return [text for heads in self.kinds.values() for text in (*heads.queries, *heads.keys)]

    def figure(self) -> "Figure":
        from transformer.display.attention_picture import figure

        return figure(self)

    def html(self) -> str:
        from transformer.display.attention_page import page

        return page(self)

    def save(self, path: str | Path) -> None:
        """As a picture or as a page, by the name's ending."""
        check_output(path := local_path(path))
        if path.suffix.lower() == ".png":
            from transformer.display.attention_picture import png

            write_bytes(path, png(self))
        else:
            write_bytes(path, self.html().encode())


def check_output(path: Path) -> None:
    require(path.suffix.lower() in (".png", ".html"), f"{path} must end in .png or .html.")
    require(path.parent.is_dir(), f"There is no folder {path.parent} to write {path} in.")
    require(not path.is_dir(), f"{path} is a folder. Name a file.")
