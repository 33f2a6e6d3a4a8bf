"""A tokenizer's settings and added tokens, gathered from its files as transformers 5 does it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tokenizers import AddedToken

from transformer.interop.imports.checkpoint import Checkpoint

ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
EXTRA, OLDER_EXTRA = "extra_special_tokens", "additional_special_tokens"


@dataclasses.dataclass
class TokenizerSettings:
    values: dict[str, Any]  # tokenizer_config.json, with special_tokens_map.json where it counts.
    numbered: dict[int, AddedToken]  # The added tokens whose ids the files state.

    @classmethod
    def read(cls, checkpoint: Checkpoint) -> "TokenizerSettings":
        values = checkpoint.optional_json("tokenizer_config.json")
        if OLDER_EXTRA in values and not values.get(EXTRA):
            values[EXTRA] = values.pop(OLDER_EXTRA)
        if "added_tokens_decoder" in values:  # It replaces the three older places.
            listed = values["added_tokens_decoder"].items()
            return cls(values, {int(i): _token(token) for i, token in listed})
        for name, value in checkpoint.optional_json("special_tokens_map.json").items():
            if name == EXTRA and isinstance(value, list):
                value = [*(values.get(EXTRA) or ()), *value]
            elif name != EXTRA and isinstance(value, dict):
                value = value | {"special": True}
            values[name] = value
        settings = cls(values, {})
        special = {x.content for x in (*settings.named({}).values(), *_tokens(values.get(EXTRA)))}
        for content, i in checkpoint.optional_json("added_tokens.json").items():
            settings.numbered[i] = _token({"content": content, "special": content in special})
        for token in checkpoint.optional_json("tokenizer.json").get("added_tokens", ()):
            settings.numbered[token["id"]] = _token(token)
        return settings

    def named(self, defaults: dict[str, str]) -> dict[str, AddedToken]:
        """Returns the special tokens by role, such as "eos". `defaults` are those of the class."""
        values = {f"{role}_token": defaults.get(role) for role in ROLES} | self.values
        return {
            name.removesuffix("_token"): _token(value, special=True)
            for name, value in values.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }

    def added(self, defaults: dict[str, str], extra: Sequence[str] = ()) -> list[AddedToken]:
        """Returns all added tokens, in the order in which new ones get their ids.

        `extra` are the further special tokens of the class, which a list in the files replaces.
        """
        tokens = {token.content: token for _, token in sorted(self.numbered.items())}
        for token in self.named(defaults).values():
            tokens.setdefault(token.content, token).special = True
        listed = self.values.get(EXTRA, [*(self.values.get(OLDER_EXTRA) or ()), *extra])
        for token in _tokens(listed):
            tokens.setdefault(token.content, token)
        return [token for token in tokens.values() if token.content]


def _token(saved: str | dict[str, Any], **changes: bool) -> AddedToken:
    """Returns the token for an entry in the files. One given as a bare string is special."""
    if isinstance(saved, str):
        return AddedToken(saved, normalized=False, special=True)
    flags = {"special": False} | {x: saved[x] for x in FLAGS if x in saved} | changes
    return AddedToken(saved["content"], **{"normalized": not flags["special"]} | flags)


def _tokens(listed: list[Any] | dict[str, Any] | None) -> list[AddedToken]:
    saved = listed.values() if isinstance(listed, dict) else listed or ()
    return [_token(token, special=True) for token in saved]
