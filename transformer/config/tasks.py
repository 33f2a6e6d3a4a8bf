"""The tasks by name, and what a config must know of each before JAX is loaded."""

from typing import NamedTuple

RECURRENT = ("rnn", "lstm", "gru")


class Kind(NamedTuple):
    stacks: tuple[str, ...]  # Those that its Transformer has.
    baselines: tuple[str, ...] = ()  # The other architectures that can do it.


TRANSLATES = Kind(("encoder", "decoder"), RECURRENT)
TASKS = {
    "translation": TRANSLATES,
    "language_model": Kind(("decoder",), ("ngram", "bengio", *RECURRENT)),
    "masked_lm": Kind(("encoder",)),
    "classification": Kind(("encoder",)),
}
