"""The largest sizes that are accepted, as docs/limits.md states them. Imports no JAX.

Each lies well above what published models use, and is there so that a slip of the finger is
answered at once.
"""

from collections.abc import Mapping
from typing import Any

from transformer.errors import require

INT32 = 2**31 - 1
BEAMS = 2048  # Also the most hypotheses or samples of one line.
BEAM_TOKENS = 200_000  # Beams times the tokens of a sentence.
BATCH_SENTENCES = 100_000
VOCABULARY = 10_000_000
LAYERS = 1024

FIELDS = {
    "data.dev_size": INT32,
    "data.vocab_size": VOCABULARY,
    "data.max_length": 2**20,
    "model.d_model": 2**17,
    "model.d_ff": 2**20,
    "model.num_heads": 4096,
    "model.d_key": 2**17,
    "model.d_value": 2**17,
    "model.encoder_layers": LAYERS,
    "model.decoder_layers": LAYERS,
    "model.max_positions": 2**24,
    "model.order": 256,
    "train.steps": INT32,
    "train.batch_tokens": 2**28,
    "train.micro_batch_tokens": INT32,
    "decode.beam_size": BEAMS,
    "decode.extra_length": 10_000,
}


def require_within(what: str, value: int, most: int) -> None:
    """Raises a UserError if the value is above its limit."""
    require(value <= most, f"{what} is {value:,}, and the limit is {most:,}. Lower it.")


def require_fields_within(fields: Mapping[str, Any]) -> None:
    """Raises a UserError for the first of these fields, by dotted name, that is above its limit."""
    for name, most in FIELDS.items():
        require_within(name, fields.get(name) or 0, most)


def require_searchable(beams: int, tokens: int) -> None:
    """Raises a UserError if a sentence of so many tokens is too long for so many beams."""
    require(
        beams * tokens <= BEAM_TOKENS,
        f"{beams:,} beams times a sentence of {tokens:,} tokens is {beams * tokens:,}, and the "
        f"limit is {BEAM_TOKENS:,}. Lower the beam size or --n-best, or split the line.",
    )
