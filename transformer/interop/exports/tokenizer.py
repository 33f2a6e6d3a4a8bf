"""A vocabulary as a Hugging Face tokeniser that gives the same ids."""

import base64
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors

from transformer.data.text.preparation import LOWERCASE, substitutions
from transformer.data.tokenizers import imported
from transformer.data.tokenizers.vocabulary import RESERVED, Subwords, Vocabulary
from transformer.errors import require
from transformer.files import write_json
from transformer.tasks.translation.predictor import Translator

SPACE, UNKNOWN = "▁", "<unk>"
# `str.lower` writes ς at the end of a word, and `tokenizers` does not.
FINAL_SIGMA = r"\p{Cased}\p{Case_Ignorable}*\KΣ(?!\p{Case_Ignorable}*\p{Cased})", "ς"


def write_tokenizer(translator: Translator, folder: Path) -> bool:
    """Writes the files of `AutoTokenizer`. Returns whether it prepares text as the run does.

    Marian's class has no place for the rules, and a prefix must stay clear of them.
    """
    v, data = translator.vocabulary, translator.config.data
    require(
        type(v) in (Subwords, imported.Imported),
        f"Only subwords are exported, and data.tokenizer is {data.tokenizer}. "
        "Train with data.tokenizer=bpe.",
    )
    pad, bos, eos = v.pieces([v.pad_id, v.bos_id, v.eos_id])
    special = {"pad_token": pad, "bos_token": bos, "eos_token": eos, "unk_token": unknown_piece(v)}
    saved = json.loads(v.files()[imported.FILE]) if isinstance(v, imported.Imported) else {}
    settings = {
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": translator.max_input + 1,
        "clean_up_tokenization_spaces": False,
        # In our own subwords, "</s>" in a sentence is ordinary text.
        "split_special_tokens": saved.get("split_special_tokens", True),
    }
    if "pieces" in saved:
        write_json(folder / "vocab.json", {piece: i for i, piece in enumerate(saved["pieces"])})
        for side in "source", "target":
            (folder / f"{side}.spm").write_bytes(base64.b64decode(saved[side]))
        added = {saved["pieces"].index(x["content"]): x for x in saved.get("added_tokens", ())}
        settings |= {name: data[name] for name in ("source_lang", "target_lang")}
        settings |= {"tokenizer_class": "MarianTokenizer", "added_tokens_decoder": added}
        settings["extra_special_tokens"] = [x["content"] for x in added.values() if x["special"]]
    else:
        rules = () if data.source_prefix else translator.preparation.source
        tokenizer = _tokenizer(v, saved, rules)
        known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
        tokenizer.add_special_tokens([x for x in special.values() if x and x not in known])
        tokenizer.post_processor = processors.TemplateProcessing(
            single=["$A", eos], special_tokens=[(eos, v.eos_id)]
        )
        (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    write_json(folder / "tokenizer_config.json", settings | special)
    return "pieces" not in saved and not data.source_prefix


def unknown_piece(vocabulary: Vocabulary) -> str | None:
    if not isinstance(vocabulary, imported.Imported):
        return UNKNOWN
    return None if vocabulary.unknown_id is None else vocabulary.pieces([vocabulary.unknown_id])[0]


def unprinted(vocabulary: Vocabulary) -> list[int]:
    """Returns the ids that decoding drops."""
    return sorted(getattr(vocabulary, "unprinted", {vocabulary.pad_id, vocabulary.eos_id}))


def _tokenizer(vocabulary: Vocabulary, saved: dict[str, Any], rules: Sequence[str]) -> Tokenizer:
    """Returns the vocabulary's tokeniser, which applies these rules first."""
    if saved:
        tokenizer = Tokenizer.from_str(json.dumps(saved["tokenizer"]))
    else:
        tokenizer = _byte_pairs(vocabulary.pieces(range(vocabulary.size)))
    replaced = [*substitutions(rules), *([FINAL_SIGMA] if LOWERCASE in rules else [])]
    steps: list[Any] = [normalizers.Replace(_regex(pattern), text) for pattern, text in replaced]
    steps += [normalizers.Lowercase()] if LOWERCASE in rules else []
    steps += [normalizers.NFC()] if saved.get("version", 1) == 1 else []
    steps += [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    if steps:
        tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer


def _regex(pattern: str) -> Regex:
    """Returns a pattern of `re` for `tokenizers`, whose spaces and word characters differ."""
    classes = {r"\s": r"[\s\x1c-\x1f]", r"\S": r"[^\s\x1c-\x1f]", r"\w": r"[\p{L}\p{N}_]"}
    return Regex(re.sub(r"\\.", lambda escape: classes.get(escape[0], escape[0]), pattern))


def _byte_pairs(pieces: Sequence[str]) -> Tokenizer:
    """Returns a tokeniser of the `tokenizers` library that splits text as `Subwords` does."""
    ids = {piece: i for i, piece in enumerate(pieces)}
    # SentencePiece joins any two pieces that make a third, so every such split is a merge.
    learned = dict.fromkeys(pieces[RESERVED:])
    splits = ((piece[:i], piece[i:]) for piece in learned for i in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in learned and right in learned]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=UNKNOWN, byte_fallback=True))
    spacing = [normalizers.Prepend(SPACE), normalizers.Replace(" ", SPACE)]
    tokenizer.normalizer = normalizers.Sequence(spacing)
    steps = decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    return tokenizer
