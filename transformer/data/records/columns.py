"""Which of a table's columns, or of a record's keys, a task reads. Doubt is refused."""

import dataclasses
import re
import statistics
from collections.abc import Sequence

from transformer.data.records import headings
from transformer.errors import UserError, require

Cells = Sequence[str]
Places = list[list[int]]  # For each text of an example, the columns that are joined to make it.

# A word. Scripts without spaces get one for every two characters.
WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|[^\W\d_]\S*")


@dataclasses.dataclass(frozen=True)
class Columns:
    """Those in `chosen` (data.columns), else the first of the layouts that a header fits."""

    wanted: str  # For messages, such as "the text and the label".
    layouts: tuple[headings.Layout, ...]
    chosen: str | None = None
    languages: tuple[str, str] | None = None  # In translation, where references may follow.
    unused: str = headings.REMARKS  # The headings of prose that is rightly left out.
    insists: bool = False  # Whether `chosen` was written for this very file. Else a header wins.
    strict: bool = True  # False: the first columns that fit, as under data.reader_version 1.

    def __post_init__(self) -> None:
        names = [name for parts in self._parts for name in parts]
        widths = set(map(len, self.layouts))
        fits = len(self._parts) in widths or bool(self.languages and len(self._parts) > 1)
        require(
            not self.chosen or (fits and len(set(names) - {"", "0"}) == len(names)),
            f"data.columns cannot be {self.chosen!r}. {self._remedy}",
        )

    @property
    def numbered(self) -> Places | None:
        if self.chosen and all(name.isdecimal() for parts in self._parts for name in parts):
            return [[int(name) - 1 for name in parts] for parts in self._parts]
        return None

    def without_answers(self, wanted: str) -> "Columns":
        """Returns the columns of what a model is given: no label, and no translation."""
        count = 1 if self.languages else -1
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
            if not self.strict:  # There were no further references then.
                found[-1] = [i for i in found[-1] if not re.search(r"\d", plain[i])]
            single = found[:-1] if self.languages else found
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
        texts = list(taken) if self.languages else list(taken)[:1]
        numbers = any(_are_identifiers(taken[i]) for i in texts if columns or plain[i] == "id")
        if numbers or any(self._is_rival(plain[i], x, plain) for i, x in columns.items() if x):
            raise self.in_doubt(where, header)
        return places

    def _is_rival(self, heading: str, cells: Cells, header: Cells) -> bool:
        """Whether a column that would be left out may be a part of each example."""
        if re.fullmatch(self.unused, heading):
            return False
        if self.languages and self.names_languages(header):  # Then only another reference may be.
            is_like = heading.startswith("ref") or headings.hints_at(heading, self.languages[1])
            return is_like and is_prose(cells)
        if self.layouts[0][-1] == "label" and "label" not in header:  # It may be the label.
            return not re.fullmatch(".*id|idx|index", heading) and not _are_row_numbers(cells)
        return is_prose(cells) or bool(re.fullmatch(headings.INPUTS, heading))

    def names_languages(self, header: Cells) -> bool:
        return bool(self.languages) and all(
            any(re.fullmatch(pattern, cell.strip().casefold()) for cell in header)
            for pattern in self.layouts[0]
        )

    def by_place(self, rows: Sequence[Cells], where: str) -> Places:
        """Returns the columns of a table whose first row names none: the chosen, or the first."""
        first = rows[0]
        if self.numbered and max(map(max, self.numbered)) < len(first):
            if self.strict and self.is_header(first) and self._contradicts_numbers(first):
                raise self.in_doubt(where, first, by_name=True)
            return self.numbered
        count = min(map(len, self.layouts))
        if self.chosen or len(first) < count:
            raise self.in_doubt(where, first)
        places = [[i] for i in range(count)]
        if not self.strict:
            return places
        columns = _columns(rows, len(first))
        may_head = all(re.fullmatch(r"[a-z]\w*|[A-Za-z]+ ?\d|[A-Z]", x.strip()) for x in first)
        if (may_head and any(_words(x[1:]) > 1 for x in columns)) or _are_row_numbers(columns[0]):
            raise self.in_doubt(where, first)
        for i, column in enumerate(columns[count:], count):
            if not (self.languages and min(map(_words, columns[:count])) > 1):
                raise self.in_doubt(where, first)
            if _words(column) > 1 and not _is_boilerplate(column):
                # In the target's words it is another reference, unless this is a training file,
                # where it is as likely to be a kindred language.
                if self.insists or _shared_words(column, columns[1]) <= 0.3:
                    raise self.in_doubt(where, first)
                places.append([i])
        return places

    def _contradicts_numbers(self, header: Cells) -> bool:
        """Whether the column that is numbered as the source is headed by the target's language."""
        if not (self.languages and self.numbered):
            return False
        source, target = (headings.hints_at(header[self.numbered[0][0]], x) for x in self.languages)
        return target and not source

    def is_header(self, row: Cells) -> bool:
        """Whether a row is plainly made of headings, be they the wanted ones or not."""
        cells = [cell.strip().strip('"').casefold() for cell in row if cell.strip(' \t"')]
        if self.languages and headings.hints_at_translation(cells, self.languages):
            return True
        if not self.languages and all(len(x.split()) <= 2 and x.istitle() for x in row):
            cells = " ".join(cells).split()  # As "Tweet Text" is.
        usual = "|".join([headings.ROW_NAMES, *(p for one in self.layouts for p in one)])
        return any(re.fullmatch(headings.ROW_NAMES if self.languages else usual, x) for x in cells)

    def in_doubt(self, where: str, header: Cells, *, by_name: bool = False) -> UserError:
        seen = ", ".join(repr(heading.strip()[:40]) for heading in header[:20])
        numbers = " They have names here, so numbers are not taken." if by_name else ""
        return UserError(
            f"{where} has the columns {seen}, and it is not clear which are "
            f"{self.chosen or self.wanted}. {self._remedy}{numbers if self.numbered else ''}"
        )

    @property
    def _parts(self) -> list[list[str]]:
        texts = self.chosen.casefold().split(",") if self.chosen else []
        return [[name.strip() for name in re.split(r"(?<!\+)\+(?=[\w ])", text)] for text in texts]

    def _is_chosen_by_name(self, header: Cells) -> bool:
        plain = [cell.strip().casefold() for cell in header]
        names = [name for parts in self._parts for name in parts]
        return bool(names) and not self.numbered and all(plain.count(x) == 1 for x in names)

    @property
    def _remedy(self) -> str:
        other = " For other languages, set data.source_lang and data.target_lang."
        return (
            f"Give {self.wanted} in data.columns, with commas between, by name or counted from 1. "
            f"A + joins columns into one text, as in title+body.{other if self.languages else ''}"
        )


def is_prose(cells: Cells) -> bool:
    return _words(cells) > 2


def _columns(rows: Sequence[Cells], width: int) -> list[list[str]]:
    return [
        [row[i].strip() for row in rows if i < len(row) and row[i].strip()] for i in range(width)
    ]


def _words(cells: Cells) -> float:
    """Returns the median number of words in the cells. A final stop counts as two more."""
    counts = [len(WORD.findall(x[:200])) + 2 * x.endswith((*".?!。？！",)) for x in cells]
    return statistics.median(counts or [0])


def _are_identifiers(cells: Cells) -> bool:
    return bool(cells) and all(re.fullmatch(r"(?=\S*\d)[!-~]+", cell) for cell in cells)


def _are_row_numbers(cells: Cells) -> bool:
    return len(cells) > 2 and any(cells == [str(i + n) for n in range(len(cells))] for i in (0, 1))


def _is_boilerplate(cells: Cells) -> bool:
    """Whether the cells all begin alike, as attributions do."""
    return len(cells) > 1 and len({tuple(cell.split()[:2]) for cell in cells}) == 1


def _shared_words(cells: Cells, others: Cells) -> float:
    word = re.compile(r"[\u3040-\u9fff]|\w+")
    words, known = (word.findall(" ".join(column).lower()) for column in (cells, others))
    return sum(map(set(known).__contains__, words)) / max(len(words), 1)
