"""Refusing data that would give a wrong result: lost, unknown to the vocabulary, or trained on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.records import locations
from transformer.data.tokenizers.imported import Imported, target_encoder
from transformer.data.tokenizers.symbols import Symbols
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError, require

# Whole lines and sources are held out, so a tenth may grow, but not past this.
MOST_HELD_OUT = 0.25


class Loss(NamedTuple):
    share: float
    what: str  # Such as "12 pairs have an empty side".
    remedy: str


class Unknown(NamedTuple):
    share: float = 0.0  # Of the tokens. A typed <unk> is not among them.
    example: str = ""


def is_checked(data: ConfigDict, split: str, spec: str | None = None) -> bool:
    """Whether a set is the user's. Named corpora and runs of version 1 are taken as they are."""
    return bool(spec) or (data.reader_version > 1 and bool(data.train or data[split]))


def is_verbatim(data: ConfigDict, split: str) -> bool:
    """Whether a split is scored as it stands, because it is of one piece with the training text."""
    return not locations.of_split(data, split) or data.reader_version == 1


def refuse_losses(data: ConfigDict, where: object, losses: Sequence[Loss]) -> None:
    total = min(1.0, sum(loss.share for loss in losses))
    if total > data.max_lost:
        found = sorted((loss for loss in losses if loss.share), reverse=True)
        causes = "; ".join(f"{loss.what} ({loss.share:.1%})" for loss in found)
        raise UserError(
            f"{total:.1%} of {where} would be lost: {causes}. {found[0].remedy} To go on as it is, "
            f"raise data.max_lost, now {data.max_lost:g}, to as much as 1."
        )


def unknown_in(vocabulary: Vocabulary, lines: Sequence[str], side: str = "source") -> Unknown:
    if not (pieces := unknown_pieces(vocabulary, lines, side)):
        return Unknown()
    return Unknown(len(pieces) / sum(map(len, _encode(vocabulary, lines, side))), pieces[0][:40])


def unknown_pieces(vocabulary: Vocabulary, lines: Sequence[str], side: str = "source") -> list[str]:
    """Returns the text of each token that is read as unknown. Our subwords can spell anything."""
    if isinstance(vocabulary, Imported):
        return vocabulary.unknown(lines, side)
    return vocabulary.unknown(lines) if isinstance(vocabulary, Symbols) else []


def loss_to_unknown(unknown: Unknown) -> Loss:
    return Loss(
        unknown.share,
        f"the vocabulary lacks some tokens, such as {unknown.example!r}",
        "Raise data.vocab_size or use data.tokenizer=bpe; from a pretrained model, choose one "
        "that knows this script.",
    )


def scored_set(
    data: ConfigDict,
    split: str,
    spec: str | None,
    overlap: float | None,
    unknown: Unknown,
    *,
    may_overlap: bool = False,
) -> dict[str, Any]:
    """Returns the two shares of a split, or of a SPEC, unless one makes its scores meaningless."""
    name = spec or data[split] or f"the {split} set"
    refuses = is_checked(data, split, spec)
    if refuses and overlap and not may_overlap:
        require(
            overlap <= data.max_overlap,
            f"{overlap:.1%} of {name} also stands in the training set, so its scores would measure "
            "memory. Take that part out of one of them. To score it as it is, raise "
            f"data.max_overlap, now {data.max_overlap:g}, to as much as 1.",
        )
    require(
        not refuses or unknown.share <= data.max_unknown,
        f"The vocabulary lacks {unknown.share:.1%} of the tokens of {name}, such as "
        f"{unknown.example!r}, so its scores would be of the unknown token. Check its language and "
        f"encoding. To score it as it is, raise data.max_unknown, now {data.max_unknown:g}.",
    )
    return {"train_overlap": overlap, "unknown_share": unknown.share}


def log_overlaps(overlaps: Mapping[str, float | None]) -> None:
    for split, share in overlaps.items():
        if share:
            log.info(f"{share:.1%} of {split} also stands in train.")


def log_first_example(
    vocabulary: Vocabulary, files: str, texts: Mapping[str, str], label: str | None = None
) -> None:
    """Shows each text as it comes back from its tokens, which is all that the model knows of it."""
    lines = [f"Reading {files}. The first example, as the model sees it:"]
    for name, text in texts.items():
        [seen] = vocabulary.decode(_encode(vocabulary, [text[:200]], name))
        lines.append(f"  {name:<7}{seen!r}" + (" ..." if len(text) > 200 else ""))
    log.info("\n".join(lines if label is None else [*lines, f"  label  {label[:200]!r}"]))


def _encode(vocabulary: Vocabulary, lines: Sequence[str], side: str) -> list[list[int]]:
    return target_encoder(vocabulary)(lines) if side == "target" else vocabulary.encode(lines)
