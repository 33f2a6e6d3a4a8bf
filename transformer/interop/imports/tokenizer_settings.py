"""A tokenizer's settings and added tokens, gathered from its files as transformers 5 does it."""

import dataclasses
from typing import Any

from transformer.interop.imports.checkpoint import Checkpoint

ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
EXTRA, OLDER_EXTRA = "extra_special_tokens", "additional_special_tokens"


@dataclasses.dataclass
class Token:
    """A token that is found in the text before the rest is split, as `tokenizers.AddedToken`."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    special: bool = True

    @classmethod
    def of(cls, saved: str | dict[str, Any], **changes: bool) -> "Token":
        if isinstance(saved, str):
            return cls(saved)
        flags = {"special": False} | {x: saved[x] for x in FLAGS if x in saved} | changes
        return cls(saved["content"], **{"normalized": not flags["special"]} | flags)


@dataclasses.dataclass
class TokenizerSettings:
    values: dict[str, Any]  # tokenizer_config.json, with special_tokens_map.json where it counts.
    numbered: dict[int, Token]  # The added tokens whose ids the files state.

    @classmethod
    def read(cls, checkpoint: Checkpoint) -> "TokenizerSettings":
        values = checkpoint.optional_json("tokenizer_config.json")
        if OLDER_EXTRA in values and not values.get(EXTRA):
            values[EXTRA] = values.pop(OLDER_EXTRA)
        if "added_tokens_decoder" in values:  # It replaces the three older places.
            listed = values["added_tokens_decoder"].items()
            return cls(values, {int(i): Token.of(token) for i, token in listed})
        for name, value in checkpoint.optional_json("special_tokens_map.json").items():
            if name == EXTRA and isinstance(value, list):
                value = [*(values.get(EXTRA) or ()), *value]
            elif name != EXTRA and isinstance(value, dict):
                value = value | {"special": True}
            values[name] = value
        settings = cls(values, {})
        special = {x.content for x in (*settings.named({}).values(), *_tokens(values.get(EXTRA)))}
        for content, i in checkpoint.optional_json("added_tokens.json").items():
            is_special = content in special
            settings.numbered[i] = Token(content, normalized=not is_special, special=is_special)
        for token in checkpoint.optional_json("tokenizer.json").get("added_tokens", ()):
            settings.numbered[token["id"]] = Token.of(token)
        return settings

    def named(self, defaults: dict[str, str]) -> dict[str, Token]:
        """Returns the special tokens by role, such as "eos". `defaults` are those of the class."""
        values = {f"{role}_token": defaults.get(role) for role in ROLES} | self.values
        return {
            name.removesuffix("_token"): Token.of(value, special=True)
            for name, value in values.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }

    def added(self, defaults: dict[str, str], extra: list[str]) -> list[Token]:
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


def _tokens(listed: list[Any] | dict[str, Any] | None) -> list[Token]:
    saved = listed.values() if isinstance(listed, dict) else listed or ()
    return [Token.of(token, special=True) for token in saved]
