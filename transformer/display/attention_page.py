"""Attention as one HTML page that needs no other file and no network."""

import base64
import json
import string
from importlib import resources
from typing import Any

import numpy as np

from transformer.display import fonts
from transformer.display.heads import TITLES, Heads, labels_of


def page(source: str, target: str, kinds: dict[str, Heads]) -> str:
    described = {kind: _described(heads, TITLES[kind]) for kind, heads in kinds.items()}
    content = {"source": source, "target": target, "kinds": described}
    # With no "<" in it, no text can end the script element that holds it.
    data = json.dumps(content, ensure_ascii=False).replace("<", "\\u003c")
    fonts.missing(labels_of(kinds), "The page shows boxes, unless the reader's browser has one.")
    face = ""
    if font := fonts.web_font(data):
        face = f"@font-face {{ font-family: cjk; src: url(data:font/woff;base64,{_ascii(font)}); }}"
    template = resources.files("transformer.display").joinpath("attention.html")
    return string.Template(template.read_text("utf-8")).substitute(data=data, font_face=face)


def _described(heads: Heads, title: str) -> dict[str, Any]:
    return {
        "title": title,
        "queries": list(heads.queries),
        "keys": list(heads.keys),
        "layers": list(heads.layers),
        "heads": list(heads.heads),
        "entropy": heads.entropy.tolist(),
        "distance": heads.distance.tolist(),
        "weights": _ascii(np.rint(heads.weights * 65_535).astype("<u2").tobytes()),
    }


def _ascii(content: bytes) -> str:
    return base64.b64encode(content).decode()
