"""The attention weights of a translation model on one pair of sentences."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from transformer.data.rows import Packed
from transformer.data.text.packing import pad
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.decoding.shapes import length_for
from transformer.devices import matmul_precision
from transformer.display.heads import Heads

BYTE = re.compile(r"<0x([0-9A-F]{2})>")


def attention_heads(
    model: nn.Module, params: Any, vocabulary: Vocabulary, read: list[int], written: list[int]
) -> dict[str, Heads]:
    """Returns the weights of every head of each kind, given the source's ids and the target's."""
    fed = [vocabulary.bos_id, *written[:-1]]
    length = length_for(max(len(read), len(fed)))
    sown = _sown(model, params, pad([read], 1, length), pad([fed], 1, length))

    def heads(stack: str, module: str, queries: list[int], keys: list[int]) -> Heads:
        layers = [sown[stack][f"layer_{i}"][module] for i in range(len(sown[stack]))]
        weights = np.concatenate([layer["weights"][0] for layer in layers])
        rows, columns = (list(labels(vocabulary.pieces(ids))) for ids in (queries, keys))
        return Heads.of(weights[..., : len(queries), : len(keys)], rows, columns)

    return {
        "encoder": heads("encoder", "self_attention", read, read),
        "decoder": heads("decoder", "self_attention", fed, fed),
        "cross": heads("decoder", "cross_attention", written, read),
    }


@functools.partial(jax.jit, static_argnums=0)
def _sown(model: nn.Module, params: Any, source: Packed, target: Packed) -> Any:
    with matmul_precision(model.config.dtype):
        _, state = model.apply({"params": params}, source, target, mutable=["attention"])
    return state["attention"]


def labels(pieces: Sequence[str]) -> Iterator[str]:
    """Yields the pieces, but shows a character spelt in bytes as itself: 猫 1/3, 猫 2/3, ..."""
    for spelt, group in itertools.groupby(pieces, lambda piece: bool(BYTE.fullmatch(piece))):
        if not spelt:
            yield from group
            continue
        content = bytes.fromhex(BYTE.sub(r"\1", "".join(group)))
        for character in content.decode(errors="surrogateescape"):
            encoded = character.encode(errors="surrogateescape")
            if not character.isprintable():
                yield from (f"<0x{byte:02X}>" for byte in encoded)
            elif len(encoded) == 1:
                yield character
            else:
                yield from (f"{character} {i + 1}/{len(encoded)}" for i in range(len(encoded)))
