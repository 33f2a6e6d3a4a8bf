"""Opening a run folder of format version 1, which recorded less about its data."""

from ml_collections import ConfigDict

from transformer.config.usage import foreign_fields
from transformer.data.text.preparation import LOWERCASE, RULES, Preparation, apply_rules
from transformer.data.tokenizers.vocabulary import Vocabulary

# What Moses' scripts do to English and German, as in Multi30k.
MOSES = [f"spaced {x}" for x in ("stops", "inner stops", "commas", "marks", "colons", "clitics")]
MULTI30K = "straight quotes", "straight apostrophes", "XML escapes"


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
    is_named = "decode.split_sentences" not in foreign_fields(config) and not data.train
    if data.tokenized:
        names.update(MOSES, MULTI30K if is_named and data.corpus == "multi30k" else ())
    ordered = [name for name in RULES if name in names]
    target = [name for name in ordered if data.tokenized or name == LOWERCASE]
    return Preparation(ordered, target, single_sentences=is_named)
