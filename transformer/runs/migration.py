"""Opening a run folder of format version 1, which recorded less about its data."""

from typing import Any

from ml_collections import ConfigDict

from transformer.data.text.preparation import LOWERCASE, RULES, Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary

# What Moses' scripts do to English and German, as in Multi30k.
MOSES = [f"spaced {x}" for x in ("stops", "inner stops", "commas", "marks", "colons", "clitics")]
MULTI30K = "straight quotes", "straight apostrophes", "XML escapes"


def config_fields(saved: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a config.json, with the version of the reader that the run began with.

    Under version 1, the run's own splits are read and scored as they were: the first columns that
    fit are taken, a TSV's quotes and a language model's JSON are text, and no share of lost,
    unknown or overlapping text is refused. Its data hashes hold it to the same tokens.
    """
    if "reader_version" in saved["data"]:
        return saved
    pairs = {"text_pairs": False} if saved["task"] == "classification" else {}
    return saved | {"data": saved["data"] | {"reader_version": 1} | pairs}


def preparation(config: ConfigDict, vocabulary: Vocabulary) -> Preparation:
    """Returns as much of the corpus's preparation as the config and the vocabulary show."""
    data = config.data
    if data.tokenizer == "imported":
        return Preparation()
    pieces = [piece for piece in vocabulary.pieces(range(vocabulary.size)) if piece[:1] != "<"]
    characters = "".join(sorted(set("".join(pieces))))
    visible = [name for name, rule in RULES.items() if not rule.sign and not rule.needs]
    visible.remove("single spaces")
    names = {x for x in (*visible, LOWERCASE) if apply_rules([x], characters) == characters}
    is_named = config.task == "translation" and not data.train
    if data.tokenized:
        names.update(MOSES, MULTI30K if is_named and data.corpus == "multi30k" else ())
    ordered = [name for name in RULES if name in names]
    target = [name for name in ordered if data.tokenized or name == LOWERCASE]
    return Preparation(ordered, target, single_sentences=is_named)
