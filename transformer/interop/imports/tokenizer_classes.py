"""The tokenizer classes of transformers 5 that can be imported, each built as it builds itself.

A class with a name takes only its pieces from tokenizer.json. Its settings decide the rest.
"""

import base64
import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from transformer.errors import require
from transformer.interop.imports.checkpoint import Checkpoint

DEFINITION = "tokenizer.json"
GPT2 = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")
BERT = {role: f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
SENTENCEPIECE = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
EXTRA, OLDER_EXTRA = "extra_special_tokens", "additional_special_tokens"


@dataclasses.dataclass
class TokenizerSettings:
    """A tokenizer's settings and added tokens, gathered from its files as transformers does it."""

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


class BuiltTokenizer(NamedTuple):
    saved: dict[str, Any]  # The tokenizer's part of an `Imported` vocabulary's file.
    ids: dict[str, int]  # The ids of its special tokens, by role.
    frame: tuple[list[int], list[int]]  # The ids that it puts before a text, and after it.


def gpt2(checkpoint: Checkpoint, settings: TokenizerSettings) -> BuiltTokenizer:
    if checkpoint.has(DEFINITION):
        model = checkpoint.json(DEFINITION)["model"]
        merges = (x.split(" ") if isinstance(x, str) else x for x in model["merges"])
        tokenizer = Tokenizer(models.BPE(model["vocab"], [(a, b) for a, b in merges]))
        tokenizer.post_processor = _defined(checkpoint).post_processor
    else:
        tokenizer = Tokenizer(models.BPE.from_file(*_paths(checkpoint, "vocab.json", "merges.txt")))
    spaced = bool(settings.values.get("add_prefix_space"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)
    tokenizer.decoder = decoders.ByteLevel()
    built = _finished(tokenizer, settings, GPT2)
    if checkpoint.has(DEFINITION):
        return built
    before = [built.ids["bos"]] if settings.values.get("add_bos_token") else []
    after = [built.ids["eos"]] if settings.values.get("add_eos_token") else []
    return built._replace(frame=(before, after))


def bert(checkpoint: Checkpoint, settings: TokenizerSettings) -> BuiltTokenizer:
    if checkpoint.has(DEFINITION):
        pieces = checkpoint.json(DEFINITION)["model"]["vocab"]
    else:
        pieces = models.WordPiece.read_file(*_paths(checkpoint, "vocab.txt"))
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token=settings.named(BERT)["unk"].content))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.values.get("tokenize_chinese_chars", True),
        strip_accents=settings.values.get("strip_accents"),
        lowercase=settings.values.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    built = _finished(tokenizer, settings, BERT)
    return built._replace(frame=([built.ids["cls"]], [built.ids["sep"]]))


def t5(checkpoint: Checkpoint, settings: TokenizerSettings) -> BuiltTokenizer:
    sentinels = [f"<extra_id_{i}>" for i in range(settings.values.get("extra_ids", 100))]
    if checkpoint.has(DEFINITION):
        definition = checkpoint.json(DEFINITION)
        pieces = [tuple(piece) for piece in definition["model"]["vocab"]]
        whole = definition.get("normalizer") or {}
        tables = [x.get("precompiled_charsmap") for x in whole.get("normalizers", [whole])]
        table = base64.b64decode(next(filter(None, tables), ""))
    else:
        _paths(checkpoint, "spiece.model")
        model = ModelProto.FromString(checkpoint.read("spiece.model"))
        pieces = [(x.piece, x.score) for x in model.pieces] + [(x, 0.0) for x in sentinels[::-1]]
        table = model.normalizer_spec.precompiled_charsmap
        sentinels += [x.piece for x in model.pieces if x.type == x.CONTROL]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=2, byte_fallback=False))
    if table:
        tokenizer.normalizer = normalizers.Precompiled(table)
    splitting = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splitting)
    tokenizer.decoder = decoders.Metaspace()
    built = _finished(tokenizer, settings, SENTENCEPIECE, *sentinels)
    return built._replace(frame=([], [built.ids["eos"]]))


def marian(checkpoint: Checkpoint, settings: TokenizerSettings) -> BuiltTokenizer:
    _paths(checkpoint, "vocab.json", "source.spm", "target.spm")
    added = settings.added(SENTENCEPIECE)
    unusual = [name for name in ("separate_vocabs", "sp_model_kwargs") if settings.values.get(name)]
    unusual += [f"single_word for {token.content}" for token in added if token.single_word]
    require(
        not unusual,
        f"The tokenizer of {checkpoint.name} sets {', '.join(unusual)}. A Marian model can be "
        "imported only without that.",
    )
    ids = checkpoint.json("vocab.json") | {x.content: i for i, x in settings.numbered.items()}
    for token in added:
        ids.setdefault(token.content, len(ids))
    pieces = {i: piece for piece, i in ids.items()}
    saved: dict[str, Any] = {
        "pieces": [pieces.get(i, "") for i in range(max(pieces) + 1)],
        "added_tokens": [{x: getattr(token, x) for x in ("content", *FLAGS)} for token in added],
    }
    for side in "source", "target":
        saved[side] = base64.b64encode(checkpoint.read(f"{side}.spm")).decode()
    named = {role: ids[token.content] for role, token in settings.named(SENTENCEPIECE).items()}
    return BuiltTokenizer(saved, named, ([], [named["eos"]]))


def generic(checkpoint: Checkpoint, settings: TokenizerSettings) -> BuiltTokenizer:
    """Builds the class that does whatever tokenizer.json says."""
    return _finished(_defined(checkpoint), settings, {})


# The names lack the "Fast" with which older releases end them.
CLASSES: dict[str, Callable[[Checkpoint, TokenizerSettings], BuiltTokenizer]] = {
    "GPT2Tokenizer": gpt2,
    "BertTokenizer": bert,
    "DistilBertTokenizer": bert,
    "ElectraTokenizer": bert,
    "T5Tokenizer": t5,
    "MarianTokenizer": marian,
    "PreTrainedTokenizer": generic,
    "TokenizersBackend": generic,
}


def _defined(checkpoint: Checkpoint) -> Tokenizer:
    return Tokenizer.from_file(*_paths(checkpoint, DEFINITION))


def _paths(checkpoint: Checkpoint, *files: str) -> list[str]:
    require(
        all(map(checkpoint.has, files)),
        f"{checkpoint.name} has no tokenizer: it needs {' and '.join(files)}. Save it beside the "
        "model, with save_pretrained.",
    )
    return [str(checkpoint.folder / file) for file in files]


def _finished(
    tokenizer: Tokenizer, settings: TokenizerSettings, defaults: dict[str, str], *extra: str
) -> BuiltTokenizer:
    """Adds the added tokens, and finds what the tokenizer puts around a text."""
    tokenizer.add_tokens(settings.added(defaults, extra))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    known = tokenizer.get_vocab()
    ids = {role: known[x.content] for role, x in settings.named(defaults).items() if x.content}
    sample = tokenizer.encode("a")
    text = [i for i, is_frame in enumerate(sample.special_tokens_mask) if not is_frame] or [-1]
    frame = sample.ids[: max(text[0], 0)], sample.ids[text[-1] + 1 :]
    return BuiltTokenizer({"tokenizer": json.loads(tokenizer.to_str())}, ids, frame)
