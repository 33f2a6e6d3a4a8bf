"""The vocabulary of an imported model, which keeps the ids that its weights were trained with.

Its file is a JSON object: "version", "size", "ids" of the special tokens by role, and either
"tokenizer", a definition for the `tokenizers` library, or "pieces" in the order of their ids, with
the "added_tokens" and the "source" and "target" SentencePiece models, in base 64, that split text.

Version 2 gives the ids that transformers gives. A file with no version is read as it was when its
run began: text is brought to NFC, a typed special token is text, and decoding drops those tokens.
"""

import base64
import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sentencepiece
import tokenizers

FILE = "vocabulary.tokenizer.json"
VERSION = 2
SIDES = "source", "target"


class Imported:
    """A `Vocabulary`. Decoding prints special tokens, but for the end and the padding."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.fingerprint = hashlib.sha256(content).hexdigest()
        try:
            saved = json.loads(content)
            self.version: int = saved.setdefault("version", 1)
            self.size: int = saved["size"]
            self.pad_id: int = saved["ids"]["pad"]
            self.bos_id: int = saved["ids"]["bos"]
            self.eos_id: int = saved["ids"]["eos"]
            self.mask_id: int = saved["ids"].get("mask", self.pad_id)
            self._splitter = _Tokenizer(saved) if "tokenizer" in saved else _SentencePieces(saved)
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise ValueError(f"Not a vocabulary: {error}") from error
        self.unknown_id: int | None = self._splitter.unknown_id
        self.known = len(self._splitter.pieces)  # A model may have spare rows after these.
        self.prompt_start: list[int] = saved.get("prompt_start", [])  # Put before every prompt.
        self.stop_ids: list[int] = saved.get("stop_ids", [self.eos_id])  # Each ends generation.
        banned = saved.get("unwritable", [self.pad_id, self.bos_id])
        self.unwritable = tuple(sorted({*banned, *range(self.known, self.size)} - {self.eos_id}))
        # The token that ends a line of running text. GPT-2's end token ends a whole document.
        self.line_end_id: int = saved["ids"].get("line_end", self.eos_id)
        self.unprinted = {self.pad_id, self.eos_id}
        if self.version == 1:
            self.unprinted = self._splitter.special_ids
            if self.bos_id == self.eos_id:
                self.line_end_id = [self.eos_id, *self.encode(["\n"])[0]][-1]

    def encode(self, lines: Sequence[str], is_target: bool = False) -> list[list[int]]:
        return self._splitter.encode(self._normalized(lines), SIDES[is_target])

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        printed = ([int(i) for i in line if i < self.known] for line in ids)
        return [self._splitter.decode([i for i in x if i not in self.unprinted]) for x in printed]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._splitter.pieces[i] if i < self.known else f"<spare {i}>" for i in ids]

    def files(self) -> dict[str, bytes]:
        return {FILE: self._content}

    def unknown(self, lines: Sequence[str], is_target: bool = False) -> list[str]:
        if self.unknown_id is None:
            return []
        [typed] = self.pieces([self.unknown_id])
        lost = self._splitter.unknown(self._normalized(lines), SIDES[is_target])
        return [text for text in lost if text.strip() != typed]

    def _normalized(self, lines: Iterable[str]) -> list[str]:
        return [unicodedata.normalize("NFC", x) if self.version == 1 else x for x in lines]


class _Tokenizer:
    def __init__(self, saved: dict[str, Any]) -> None:
        definition, model = saved["tokenizer"], saved["tokenizer"]["model"]
        special = [token for token in definition["added_tokens"] if token["special"]]
        names = {token["id"]: token["content"] for token in special}
        if saved["version"] == 1 and isinstance(model["vocab"], list):
            # A unigram model would find "</s>" in the text by itself. It never sees a space.
            for token in (token for token in special if token["id"] < len(model["vocab"])):
                model["vocab"][token["id"]][0] = token["content"] = " " + token["content"]
        self._tokenizer = tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
        tokenizer.encode_special_tokens = saved.get("split_special_tokens", True)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        ids = range(tokenizer.get_vocab_size())
        self.pieces = [names.get(i) or tokenizer.id_to_token(i) or "" for i in ids]
        self.special_ids = set(names)
        self.unknown_id: int | None = model.get("unk_id")
        if model.get("unk_token"):
            self.unknown_id = tokenizer.token_to_id(model["unk_token"])

    def encode(self, lines: list[str], side: str) -> list[list[int]]:
        return [one.ids for one in self._tokenizer.encode_batch(lines, add_special_tokens=False)]

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)

    def unknown(self, lines: list[str], side: str) -> Iterator[str]:
        encodings = self._tokenizer.encode_batch(lines, add_special_tokens=False)
        for line, one in zip(lines, encodings, strict=True):
            for i, (start, end) in zip(one.ids, one.offsets, strict=True):
                if i == self.unknown_id:
                    yield line[start:end]


class _SentencePieces:
    def __init__(self, saved: dict[str, Any]) -> None:
        self.pieces: list[str] = saved["pieces"]
        self.unknown_id: int = saved["ids"]["unknown"]
        self.special_ids = set(saved["ids"].values())
        self._is_first_version = saved["version"] == 1
        hidden = self.special_ids if self._is_first_version else ()
        self._ids = {piece: i for i, piece in enumerate(self.pieces) if i not in hidden}
        self._models = {
            side: sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(saved[side]))
            for side in SIDES
        }
        added = saved.get("added_tokens", [])
        self._spaced = {token["content"] for token in added if token["special"]}
        self._added = {} if saved.get("split_special_tokens") else {x["content"]: x for x in added}
        longest_first = sorted(self._added, key=len, reverse=True)
        self._added_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def encode(self, lines: list[str], side: str) -> list[list[int]]:
        split = (self._split(line, side) for line in lines)
        return [[self._ids.get(piece, self.unknown_id) for piece in pieces] for pieces in split]

    def decode(self, ids: list[int]) -> str:
        runs = itertools.groupby((self.pieces[i] for i in ids), self._spaced.__contains__)
        text = "".join(
            " ".join(run) + " " if is_special else self._models["target"].decode_pieces(list(run))
            for is_special, run in runs
        )
        # A piece that only the source's model knows comes back with its space still marked.
        return text.replace("▁", " ").strip()

    def unknown(self, lines: list[str], side: str) -> Iterator[str]:
        pieces = (piece for line in lines for piece in self._split(line, side))
        return (piece.lstrip("▁") or " " for piece in pieces if piece not in self._ids)

    def _split(self, line: str, side: str) -> list[str]:
        """Returns a line's pieces. Added tokens stay whole, and may take the spaces beside them."""
        parts = self._added_pattern.split(line) if self._added else [line]
        for i in range(1, len(parts), 2):
            if self._added[parts[i]]["lstrip"]:
                parts[i - 1] = parts[i - 1].rstrip()
            if self._added[parts[i]]["rstrip"]:
                parts[i + 1] = parts[i + 1].lstrip()
        split = ([x] if i % 2 else self._split_text(x, side) for i, x in enumerate(parts))
        return list(itertools.chain.from_iterable(split))

    def _split_text(self, text: str, side: str) -> list[str]:
        """Returns a text's pieces. A first one such as >>fr<< tells Marian what to write."""
        start, end, rest = text.partition("<<")
        is_code = start + end in self._ids if self._is_first_version else bool(end)
        if start.startswith(">>") and is_code:
            return [start + end, *self._models[side].encode(rest, out_type=str)]
        return self._models[side].encode(text, out_type=str)
