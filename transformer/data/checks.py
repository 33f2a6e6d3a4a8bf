"""Refusing data that would give a wrong result: lost, unknown to the vocabulary, or trained on."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.records import locations
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require

# Lines and sources are held out whole, which may take more than a tenth. Past this it is a loss.
MOST_HELD_OUT = 0.25


class Loss(NamedTuple):
    share: float
    what: str  # Such as "12 pairs have an empty side".
    remedy: str


class Unknown(NamedTuple):
    share: float = 0.0  # Of the tokens. A typed <unk> is not among them.
    example: str = ""

    def as_loss(self) -> Loss:
        what = f"the vocabulary lacks some tokens, such as {self.example!r}"
        imported = "from a pretrained model, choose one that knows this script"
        remedy = f"Raise data.vocab_size or use data.tokenizer=bpe; {imported}."
        return Loss(self.share, what, remedy)


def is_checked(data: ConfigDict, split: str, spec: str | None = None) -> bool:
    """Whether a set is the user's. Named corpora and runs of version 1 are taken as they are."""
    return bool(spec) or (data.reader_version > 1 and bool(data.train or data[split]))


def is_verbatim(data: ConfigDict, split: str) -> bool:
    """Whether a split is scored as it stands, because it is of one piece with the training text."""
    return not locations.of_split(data, split) or data.reader_version == 1


def name_of(data: ConfigDict, split: str, spec: str | None = None) -> str:
    """Returns what messages call a split, or a SPEC."""
    return spec or data[split] or f"the {split} set"


def refuse_losses(data: ConfigDict, where: object, losses: Sequence[Loss]) -> None:
    total = min(1.0, sum(loss.share for loss in losses))
    if total > data.max_lost:
        raise UserError(
            f"{total:.1%} of {where} would be lost: {_causes(losses)}. {max(losses).remedy} To go "
            f"on as it is, raise data.max_lost, now {data.max_lost:g}, to as much as 1."
        )


def log_losses(where: str, losses: Sequence[Loss]) -> None:
    if causes := _causes(losses):
        log.info(f"Lost of {where}: {causes}.")


def unknown_in(vocabulary: Vocabulary | None, examples: Iterable[Mapping[str, str]]) -> Unknown:
    """Returns the unknown share of the examples' texts, on the side where more is unknown."""
    sides = collections.defaultdict(list)
    for example in examples:
        for field, text in example.items():
            sides[field == "target"].append(text)
    found = [Unknown()]
    for is_target, lines in sides.items():
        if vocabulary is not None and (pieces := vocabulary.unknown(lines, is_target)):
            tokens = sum(map(len, vocabulary.encode(lines, is_target)))
            found.append(Unknown(len(pieces) / tokens, pieces[0][:40]))
    return max(found)


def refuse_scored(data: ConfigDict, name: str, overlap: float, unknown: Unknown) -> None:
    """Refuses a set whose scores would be meaningless."""
    require(
        overlap <= data.max_overlap,
        f"{overlap:.1%} of {name} also stands in the training set, so its scores would measure "
        "memory. Take that part out of one of them. To score it as it is, raise "
        f"data.max_overlap, now {data.max_overlap:g}, to as much as 1.",
    )
    require(
        unknown.share <= data.max_unknown,
        f"The vocabulary lacks {unknown.share:.1%} of the tokens of {name}, such as "
        f"{unknown.example!r}, so its scores would be of the unknown token. Check its language and "
        f"encoding. To score it as it is, raise data.max_unknown, now {data.max_unknown:g}.",
    )


def log_first_example(
    vocabulary: Vocabulary | None, files: str, fields: Mapping[str, str], texts: Sequence[str]
) -> None:
    """Shows each text as it comes back from its tokens, which is all that the model knows of it."""
    lines = [f"Reading {files}. The first example, as the model sees it:"]
    for name, value in fields.items():
        shown = value[:200]
        if vocabulary is not None and name in texts:
            [shown] = vocabulary.decode(vocabulary.encode([shown], is_target=name == "target"))
        lines.append(f"  {name:<6} {shown!r}" + (" ..." if len(value) > 200 else ""))
    log.info("\n".join(lines))


def _causes(losses: Sequence[Loss]) -> str:
    found = sorted((loss for loss in losses if loss.share), reverse=True)
    return "; ".join(f"{loss.what} ({100 * loss.share:.3g}%)" for loss in found)
