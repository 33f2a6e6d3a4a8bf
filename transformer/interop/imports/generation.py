"""A checkpoint's generation settings: its first and last tokens, banned tokens and search."""

from typing import Any

from transformer.console import log
from transformer.errors import require
from transformer.interop.imports.checkpoint import Checkpoint

# These settings choose among a model's outputs. Each does nothing at the value given here.
SEARCH = {
    "do_sample": False,
    "length_penalty": 1.0,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "repetition_penalty": 1.0,
    "sequence_bias": [],
}


def token_id(checkpoint: Checkpoint, name: str) -> Any:
    """Returns an id such as "bos_token_id". As in transformers, generation_config.json is first."""
    found = _settings(checkpoint).get(name)
    return checkpoint.settings.get(name) if found is None else found


def end_ids(checkpoint: Checkpoint) -> list[int]:
    """Returns the tokens at which generation stops."""
    found = token_id(checkpoint, "eos_token_id")
    require(found not in (None, []), f"config.json of {checkpoint.name} has no eos_token_id.")
    return found if isinstance(found, list) else [found]


def suppressed(checkpoint: Checkpoint) -> list[int]:
    """Returns the tokens that must never be written."""
    settings = _settings(checkpoint)
    words = [word[0] for word in settings.get("bad_words_ids") or () if len(word) == 1]
    return [*(settings.get("suppress_tokens") or ()), *words]


def translation_ids(checkpoint: Checkpoint, named: dict[str, int]) -> dict[str, int]:
    """Returns a translator's special ids by role, given those of its tokenizer."""
    settings, ends = _settings(checkpoint), end_ids(checkpoint)
    forced = [
        x for x in ("forced_bos_token_id", "forced_decoder_ids") if settings.get(x) is not None
    ]
    forced += ["several values of eos_token_id"] if len(ends) > 1 else []
    require(
        not forced,
        f"{checkpoint.name} generates with {' and '.join(forced)}, which the search here lacks. "
        "Remove that from its generation settings to import it without.",
    )
    pad, start = checkpoint.setting("pad_token_id"), token_id(checkpoint, "decoder_start_token_id")
    return {"pad": pad, "bos": pad if start is None else start, "eos": ends[0]}


def search_fields(checkpoint: Checkpoint, task: str) -> dict[str, Any]:
    """Returns the `decode` fields that the checkpoint states, and logs what is left out."""
    if task not in ("translation", "language_model"):
        return {}
    settings = _settings(checkpoint)
    unused = [
        f"{x}={settings[x]}" for x, off in SEARCH.items() if settings.get(x) not in (None, off)
    ]
    if any(len(word) > 1 for word in settings.get("bad_words_ids") or ()):
        unused.append("bad_words_ids of several tokens")
    if unused:
        log.info(
            f"{checkpoint.name} suggests generating with {', '.join(unused)}. The run uses its own "
            "settings instead: decode.*, and the flags of each command."
        )
    beams = settings.get("num_beams")
    return {"decode.beam_size": beams} if beams and task == "translation" else {}


def _settings(checkpoint: Checkpoint) -> dict[str, Any]:
    return checkpoint.optional_json("generation_config.json") or checkpoint.settings
