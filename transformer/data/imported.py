"""The vocabulary of an imported model, which keeps the ids that its weights were trained with.

Its file is a JSON object: "size", "ids" of the special tokens by role, and either "tokenizer", a
definition for the `tokenizers` library, or "pieces" in the order of their ids, with the "source"
and "target" SentencePiece models, in base 64, that split text into them.
"""

import base64
import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import sentencepiece
import tokenizers

if TYPE_CHECKING:
    from transformer.data.vocabulary import Vocabulary

FILE = "vocabulary.tokenizer.json"


class Imported:
    """A `Vocabulary`. Text that spells a special token is text, and decoding drops those tokens."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.fingerprint = hashlib.sha256(content).hexdigest()
        try:
            saved = json.loads(content)
            self.size: int = saved["size"]
            self.pad_id: int = saved["ids"]["pad"]
            self.bos_id: int = saved["ids"]["bos"]
            self.eos_id: int = saved["ids"]["eos"]
            self.mask_id: int = saved["ids"].get("mask", self.pad_id)
            self._splitter = _Tokenizer(saved) if "tokenizer" in saved else _SentencePieces(saved)
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise ValueError(f"Not a vocabulary: {error}") from error
        self.known = len(self._splitter.pieces)  # A model may have spare rows after these.
        spare = range(self.known, self.size)
        self.unwritable = tuple(sorted({self.pad_id, self.bos_id, *spare} - {self.eos_id}))

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self._splitter.encode(_composed(lines), "source")

    def encode_target(self, lines: Sequence[str]) -> list[list[int]]:
        return self._splitter.encode(_composed(lines), "target")

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._splitter.decode([int(i) for i in line if i < self.known]) for line in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._splitter.pieces[i] if i < self.known else f"<spare {i}>" for i in ids]

    def files(self) -> dict[str, bytes]:
        return {FILE: self._content}


def target_encoder(vocabulary: "Vocabulary") -> Callable[[Sequence[str]], list[list[int]]]:
    """`encode` for the target of a translation, which Marian splits unlike the source."""
    return vocabulary.encode_target if isinstance(vocabulary, Imported) else vocabulary.encode


class _Tokenizer:
    def __init__(self, saved: dict[str, Any]) -> None:
        definition, model = saved["tokenizer"], saved["tokenizer"]["model"]
        special = [token for token in definition["added_tokens"] if token["special"]]
        names = {token["id"]: token["content"] for token in special}
        if isinstance(model["vocab"], list):
            # A unigram model would find "</s>" in the text by itself. It never sees a space.
            for token in (token for token in special if token["id"] < len(model["vocab"])):
                model["vocab"][token["id"]][0] = token["content"] = " " + token["content"]
        self._tokenizer = tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
        tokenizer.encode_special_tokens = True
        tokenizer.no_padding()
        tokenizer.no_truncation()
        ids = range(tokenizer.get_vocab_size())
        self.pieces = [names.get(i) or tokenizer.id_to_token(i) or "" for i in ids]

    def encode(self, lines: list[str], side: str) -> list[list[int]]:
        return [one.ids for one in self._tokenizer.encode_batch(lines, add_special_tokens=False)]

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)


class _SentencePieces:
    def __init__(self, saved: dict[str, Any]) -> None:
        self.pieces: list[str] = saved["pieces"]
        self._unknown, self._special = saved["ids"]["unknown"], set(saved["ids"].values())
        self._ids = {piece: i for i, piece in enumerate(self.pieces) if i not in self._special}
        self._models = {
            side: sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(saved[side]))
            for side in ("source", "target")
        }

    def encode(self, lines: list[str], side: str) -> list[list[int]]:
        split = (self._split(line, side) for line in lines)
        return [[self._ids.get(piece, self._unknown) for piece in pieces] for pieces in split]

    def decode(self, ids: list[int]) -> str:
        pieces = [self.pieces[i] for i in ids if i not in self._special]
        # A piece that only the source's model knows comes back with its space still marked.
        return self._models["target"].decode_pieces(pieces).replace("▁", " ").strip()

    def _split(self, line: str, side: str) -> list[str]:
        """A multilingual Marian is told what to write by a first piece such as >>fr<<."""
        start, end, rest = line.partition("<<")
        if start.startswith(">>") and start + end in self._ids:
            return [start + end, *self._models[side].encode(rest, out_type=str)]
        return self._models[side].encode(line, out_type=str)


def _composed(lines: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", line) for line in lines]
