"""A task that a few steps can learn: which kind of thing a sentence names."""

import itertools

from tests.support import small_config

KINDS = {"animal": ("cat", "dog", "owl"), "fruit": ("fig", "pear"), "tool": ("saw", "axe")}
EXAMPLES = [
    (f"{who} {verb} the {thing}{when}", kind)
    for who, verb, when in itertools.product(
        ("we", "they", "you all"), ("see", "want", "drew"), ("", " today", " at noon", " once more")
    )
    for kind, things in KINDS.items()
    for thing in things
]


def write_table(path, rows=EXAMPLES, header=("text", "label")):
    path.write_text("".join("\t".join(row) + "\n" for row in (header, *rows) if row))
    return str(path)


def encoder_config(task, train, **changes):
    usual = {
        "task": task,
        "data__train": str(train),
        "data__tokenizer": "words",
        "data__max_length": 32,
        "optimizer__learning_rate": 0.01,
        "train__steps": 60,
        "train__checkpoint_every": 30,
        "train__log_every": 30,
    }
    return small_config(**usual | changes)
