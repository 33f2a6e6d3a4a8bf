"""Which of a table's columns, or of a record's keys, a task reads. Doubt is refused."""

import dataclasses
import functools
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from transformer.errors import UserError, require

Cells = Sequence[str]
Example = tuple[str, ...]
Headings = tuple[str, ...]  # A pattern in lower case for each column that is wanted, in order.
Places = list[list[int]]  # For each field of an example, the columns that are joined to make it.

TEXT_HEADINGS = ("text",), ("sentence|review|tweet|comment|message|content|document|input",)
# Prose under these headings is about an example, and no part of it.
REMARKS = r"notes?|remarks?|attribution|licen[cs]e|author|date|time|created_at|label_(text|name)"
DOCUMENT_REMARKS = f"{REMARKS}|title|url|source"
# Text under these headings is a part of an example, however short it is.
INPUTS = "instruction|prompt|system|history|context|question|query|aspect|text|sentence|output"
HEAD_ROWS = 100  # A table's columns are judged by so many rows that are not blank.
ROW_NAMES = "id|index"
# A word. Scripts without spaces get one for every two characters.
WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|[^\W\d_]\S*")


class Table(NamedTuple):
    examples: Iterator[Example]  # A text may hold line breaks.
    places: Sequence[list[int]] = ()  # The columns that were taken, for the log.
    headings: Cells = ()


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns in `chosen` (data.columns), or else the first layout that a header fits."""

    wanted: str  # For messages, such as "the text and the label".
    layouts: tuple[Headings, ...]
    chosen: str | None = None
    unused: str = REMARKS  # The headings of prose that is rightly left out.
    prose: tuple[int, ...] | None = (0,)  # The fields that cannot be identifiers. None: all.
    nested: tuple[int, ...] = ()  # The fields that may hold lists and objects.
    insists: bool = False  # Whether `chosen` was written for this very file. Else a header wins.
    strict: bool = True  # False takes the first columns that fit, as data.reader_version 1 does.

    repeats_last: ClassVar[bool] = False  # Whether the last field may stand several times.
    advice: ClassVar[str] = ""  # A further sentence for the message about columns in doubt.

    @property
    def fewest(self) -> int:
        """The number of fields in the shortest layout."""
        return min(map(len, self.layouts))

    @property
    def numbered(self) -> Places | None:
        if self.chosen and all(name.isdecimal() for parts in self._parts for name in parts):
            return [[int(name) - 1 for name in parts] for parts in self._parts]
        return None

    def without_answers(self, wanted: str) -> "Columns":
        """Returns the columns of what a model is given: no label, and no translation."""
        count = 1 if self.repeats_last else -1
        return Columns(
            wanted,
            tuple(layout[:count] for layout in self.layouts),
            ",".join(self.chosen.split(",")[:count]) if self.chosen else None,
            unused="|".join([self.unused, *(layout[-1] for layout in self.layouts)]),
            strict=self.strict,
        )

    def named_in(self, header: Cells) -> Places | None:
        """Returns where the columns are, if this row names each of them exactly once."""
        plain = [cell.strip().casefold() for cell in header]
        if self._is_chosen_by_name(header):
            return [[plain.index(name) for name in parts] for parts in self._parts]
        if self.chosen and (not self.strict or (self.insists and not self.numbered)):
            return None
        for layout in self.layouts:
            found = [[i for i, x in enumerate(plain) if re.fullmatch(p, x)] for p in layout]
            if self.repeats_last and not self.strict:  # There were no further references then.
                found[-1] = [i for i in found[-1] if not re.search(r"\d", plain[i])]
            single = found[:-1] if self.repeats_last else found
            places = [i for some in found for i in some]
            if all(found) and all(len(x) == 1 for x in single) and len(set(places)) == len(places):
                return [[i] for i in places]
        return None

    def under(self, header: Cells, rows: Sequence[Cells], where: str) -> Places:
        """Returns the columns that a header names, unless the rows below it speak against them."""
        places = self.named_in(header)
        if places is None or (self.insists and self.numbered not in (None, places)):
            raise self.in_doubt(where, header, by_name=True)
        if not self.strict or self._is_chosen_by_name(header) or self.numbered == places:
            return places
        plain = [cell.strip().casefold() for cell in header]
        columns = dict(enumerate(_columns(rows, len(header))))
        taken = {i: columns.pop(i) for [i] in places}
        texts = list(taken) if self.prose is None else [places[i][0] for i in self.prose]
        numbers = any(_are_identifiers(taken[i]) for i in texts if columns or plain[i] == "id")
        others = (i for i, x in columns.items() if x and not re.fullmatch(self.unused, plain[i]))
        if numbers or any(self.is_rival(plain[i], columns[i], plain) for i in others):
            raise self.in_doubt(where, header)
        return places

    def is_rival(self, heading: str, cells: Cells, header: Cells) -> bool:
        """Whether a column that would be left out may be a part of each example."""
        return is_prose(cells) or bool(re.fullmatch(INPUTS, heading))

    def is_unmistakable(self, header: Cells) -> bool:
        """Whether a row that names the columns could not just as well be a row of text."""
        return False

    def by_place(self, rows: Sequence[Cells], where: str) -> Places:
        """Returns the columns of a table whose first row names none: the chosen, or the first."""
        first = rows[0]
        if (numbered := self.numbered) and max(map(max, numbered)) < len(first):
            if self.strict and self.is_header(first) and self.contradicts(first[numbered[0][0]]):
                raise self.in_doubt(where, first, by_name=True)
            return numbered
        count = self.fewest
        if self.chosen or len(first) < count:
            raise self.in_doubt(where, first)
        places = [[i] for i in range(count)]
        if not self.strict:
            return places
        columns = _columns(rows, len(first))
        may_head = all(re.fullmatch(r"[a-z]\w*|[A-Za-z]+ ?\d|[A-Z]", x.strip()) for x in first)
        seems_headed = may_head and any(median_words(x[1:]) > 1 for x in columns)
        further = self.further_columns(columns) if len(columns) > count else []
        if seems_headed or are_row_numbers(columns[0]) or further is None:
            raise self.in_doubt(where, first)
        return places + [[i] for i in further]

    def further_columns(self, columns: Sequence[Cells]) -> list[int] | None:
        """Returns which surplus columns of a table with no header are read, or None if in doubt."""
        return None

    def contradicts(self, heading: str) -> bool:
        """Whether a heading shows that its column is not the first field, as data.columns says."""
        return False

    def is_header(self, row: Cells) -> bool:
        """Whether a row is plainly made of headings, be they the wanted ones or not."""
        cells = [cell.strip().strip('"').casefold() for cell in row if cell.strip(' \t"')]
        if all(len(x.split()) <= 2 and x.istitle() for x in row):
            cells = " ".join(cells).split()  # As "Tweet Text" is.
        usual = "|".join([ROW_NAMES, *(pattern for one in self.layouts for pattern in one)])
        return any(re.fullmatch(usual, cell) for cell in cells)

    def in_doubt(self, where: str, header: Cells, *, by_name: bool = False) -> UserError:
        seen = ", ".join(repr(heading.strip()[:40]) for heading in header[:20])
        numbers = " They have names here, so numbers are not taken." if by_name else ""
        return UserError(
            f"{where} has the columns {seen}, and it is not clear which are "
            f"{self.chosen or self.wanted}. {self._remedy}{numbers if self.numbered else ''}"
        )

    @functools.cached_property
    def _parts(self) -> list[list[str]]:
        """The names in `chosen` for each field. They are checked when a table first needs them."""
        texts = self.chosen.casefold().split(",") if self.chosen else []
        parts = [[name.strip() for name in re.split(r"(?<!\+)\+(?=[\w ])", x)] for x in texts]
        names = [name for some in parts for name in some]
        fits = len(parts) in map(len, self.layouts) or (self.repeats_last and len(parts) > 1)
        require(
            not self.chosen or (fits and len(set(names) - {"", "0"}) == len(names)),
            f"data.columns cannot be {self.chosen!r}. {self._remedy}",
        )
        return parts

    def _is_chosen_by_name(self, header: Cells) -> bool:
        plain = [cell.strip().casefold() for cell in header]
        names = [name for parts in self._parts for name in parts]
        return bool(names) and not self.numbered and all(plain.count(x) == 1 for x in names)

    @property
    def _remedy(self) -> str:
        return (
            f"Give {self.wanted} in data.columns, with commas between, by name or counted from 1. "
            f"A + joins columns into one text, as in title+body.{self.advice}"
        )


def is_prose(cells: Cells) -> bool:
    return median_words(cells) > 2


def _columns(rows: Sequence[Cells], width: int) -> list[list[str]]:
    return [
        [row[i].strip() for row in rows if i < len(row) and row[i].strip()] for i in range(width)
    ]


def median_words(cells: Cells) -> float:
    """Returns the median number of words in the cells. A final stop counts as two more."""
    counts = [len(WORD.findall(x[:200])) + 2 * x.endswith((*".?!。？！",)) for x in cells]
    return statistics.median(counts or [0])


def _are_identifiers(cells: Cells) -> bool:
    return bool(cells) and all(re.fullmatch(r"(?=\S*\d)[!-~]+", cell) for cell in cells)


def are_row_numbers(cells: Cells) -> bool:
    return len(cells) > 2 and any(cells == [str(i + n) for n in range(len(cells))] for i in (0, 1))
