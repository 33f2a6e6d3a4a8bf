"""Which of a table's columns, or of a record's keys, hold the text and its label."""

import dataclasses
from collections.abc import Sequence

from transformer.data.columns import Columns
from transformer.errors import UserError

TEXTS = ("sentence", "review", "tweet", "comment", "message", "content", "document", "input")
LABELS = ("labels", "class", "category", "sentiment", "intent", "topic", "target", "output")


@dataclasses.dataclass(frozen=True)
class LabelColumns(Columns):
    """Those in `chosen` (data.columns), else those headed text and label, or a word for these."""

    languages: tuple[str, str] = ("text", "label")

    def find(self, headings: Sequence[str]) -> list[int] | None:
        if self.chosen:
            return super().find(headings)
        plain = [heading.strip().casefold() for heading in headings]
        found = [
            [i for i, heading in enumerate(plain) if heading == name]
            or [i for i, heading in enumerate(plain) if heading in others]
            for name, others in zip(self.languages, (TEXTS, LABELS), strict=True)
        ]
        return [places[0] for places in found] if all(len(x) == 1 for x in found) else None

    def is_header(self, row: Sequence[str]) -> bool:
        """By these words alone: a label such as card_lost looks like any heading."""
        cells = {cell.strip().strip('"').casefold() for cell in row}
        if all(len(cell.split()) <= 2 and cell.istitle() for cell in row):  # As "Tweet Text" is.
            cells |= {word for cell in cells for word in cell.split()}
        return not cells.isdisjoint((*self.languages, *TEXTS, *LABELS, "id", "index"))

    def in_doubt(self, where: str, headings: Sequence[str]) -> UserError:
        seen = ", ".join(repr(heading.strip()[:40]) for heading in headings)
        return UserError(
            f"{where} has the columns {seen}, and it is not clear which are "
            f"{self.chosen or 'the text and the label'}. Choose the text and then the label with "
            'data.columns, by name or counted from 1: "review,stars" or "2,1".'
        )
