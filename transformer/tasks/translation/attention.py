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
from transformer.decoding.shapes import length_for
from transformer.devices import matmul_precision
from transformer.display.attention import AttentionMaps
from transformer.display.heads import Heads
from transformer.errors import require, stripped
from transformer.models.transformer import Transformer
from transformer.tasks.translation.predictor import Translator

MAX_TOKENS = 256  # A side. Every head holds the square of it.
BYTE = re.compile(r"<0x([0-9A-F]{2})>")


def attention_maps(translator: Translator, source: str, target: str | None = None) -> AttentionMaps:
    """Without a target, the model's own translation, in the very tokens that it wrote."""
    model, vocabulary = translator.model, translator.vocabulary
    require(not translator.others, "An ensemble has no heads of its own. Take one run at a time.")
    require(
        isinstance(model, Transformer),
        "Attention by layer and head needs a Transformer, not "
        f"model.architecture={translator.config.model.architecture}.",
    )
    require(bool(stripped(source, "The source")), "The source is empty. Give a sentence.")
    require(
        not re.search("[\ud800-\udfff]", source + (target or "")),
        "The text holds bytes that are not UTF-8. Check the terminal's encoding.",
    )
    [read], [written] = translator.encode_pairs([(source, target or "")], within_table=False)
    for side, ids in ("source", read), ("target", written):
        count, most = len(ids) - 1, min(MAX_TOKENS, translator.max_input)
        require(
            count <= most,
            f"The {side} has {count:,} tokens, and attention is shown for at most {most}. "
            "Take one sentence at a time.",
        )
    if target is None:
        [[best]] = translator.n_best([source], 1, split_sentences=False)
        target, written = best.text, [*best.tokens, vocabulary.eos_id]
    fed = [vocabulary.bos_id, *written[:-1]]

    length = length_for(max(len(read), len(fed)))
    sown = _sown(model, translator.params, pad([read], 1, length), pad([fed], 1, length))

    def heads(stack: str, module: str, queries: list[int], keys: list[int]) -> Heads:
        layers = [sown[stack][f"layer_{i}"][module] for i in range(len(sown[stack]))]
        weights = np.concatenate([layer["weights"][0] for layer in layers])
        rows, columns = (list(labels(vocabulary.pieces(ids))) for ids in (queries, keys))
        return Heads.of(weights[..., : len(queries), : len(keys)], rows, columns)

    kinds = {
        "encoder": heads("encoder", "self_attention", read, read),
        "decoder": heads("decoder", "self_attention", fed, fed),
        "cross": heads("decoder", "cross_attention", written, read),
    }
    return AttentionMaps(source, target, kinds)


@functools.partial(jax.jit, static_argnums=0)
def _sown(model: nn.Module, params: Any, source: Packed, target: Packed) -> Any:
    with matmul_precision(model.config.dtype):
        _, state = model.apply({"params": params}, source, target, mutable=["attention"])
    return state["attention"]


def labels(pieces: Sequence[str]) -> Iterator[str]:
    """The pieces, except that a character spelt in bytes is shown as itself: 猫 1/3, 猫 2/3, ..."""
    for spelt, group in itertools.groupby(pieces, lambda piece: bool(BYTE.fullmatch(piece))):
        if not spelt:
            yield from group
            continue
        content = bytes.fromhex(BYTE.sub(r"\1", "".join(group)))
        for character in content.decode(errors="surrogateescape"):
            own = character.encode(errors="surrogateescape")
            if not character.isprintable():
                yield from (f"<0x{byte:02X}>" for byte in own)
            elif len(own) == 1:
                yield character
            else:
                yield from (f"{character} {i + 1}/{len(own)}" for i in range(len(own)))
