"""The largest sizes that are accepted, as docs/limits.md states them. Imports no JAX.

Each lies well above what published models use, and is there so that a slip of the finger is
answered at once. A field's own limit stands in its declaration.
"""

from transformer.errors import require

INT32 = 2**31 - 1
BEAMS = 2048  # Also the most hypotheses or samples of one line.
BEAM_TOKENS = 200_000  # Beams times the tokens of a sentence.
BATCH_SENTENCES = 100_000
VOCABULARY = 10_000_000
LAYERS = 1024


def require_within(what: str, value: int, most: int) -> None:
    """Raises a UserError if the value is above its limit."""
    require(value <= most, f"{what} is {value:,}, and the limit is {most:,}. Lower it.")


def require_searchable(beams: int, tokens: int) -> None:
    """Raises a UserError if a sentence of so many tokens is too long for so many beams."""
    require(
        beams * tokens <= BEAM_TOKENS,
        f"{beams:,} beams times a sentence of {tokens:,} tokens is {beams * tokens:,}, and the "
        f"limit is {BEAM_TOKENS:,}. Lower the beam size or --n-best, or split the line.",
    )
