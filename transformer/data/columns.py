"""Which two of a table's columns, or of a record's keys, hold the source and the target."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import babel

from transformer.errors import UserError

ROLES = (("source", "src", "input"), ("target", "tgt", "trg", "output"))
OTHER_HEADINGS = ("id", "index", "text", "sentence", "translation", "original", "reference")


@dataclasses.dataclass(frozen=True)
class Columns:
    """The two columns wanted: those in `chosen` (data.columns), else those of the languages."""

    languages: tuple[str, str]
    chosen: str | None = None

    def __post_init__(self) -> None:
        names = self._chosen
        if self.chosen and (len(names) != 2 or names[0] == names[1] or {"", "0"} & set(names)):
            raise UserError(
                f"data.columns cannot be {self.chosen!r}. Give the source column and the target "
                'column, by name or counted from 1: "english,german" or "2,1".'
            )

    @property
    def _chosen(self) -> list[str]:
        return [_plain(name) for name in self.chosen.split(",")] if self.chosen else []

    @property
    def places(self) -> list[int] | None:
        """The columns from 0, where they were chosen by number."""
        if self.chosen and all(name.isdecimal() for name in self._chosen):
            return [int(name) - 1 for name in self._chosen]
        return None

    def find(self, headings: Sequence[str]) -> list[int] | None:
        """Where the two columns are, if the headings name each exactly once."""
        plain = [_plain(heading) for heading in headings]
        ways: list[Sequence[Sequence[str]]] = [[[name] for name in self._chosen]]
        if not self.chosen:
            ways = [[_names(language) for language in self.languages], ROLES]
        for way in ways:
            found = [[i for i, name in enumerate(plain) if name in names] for names in way]
            if all(len(places) == 1 for places in found) and found[0] != found[1]:
                return [places[0] for places in found]
        return None

    def contradicts(self, row: Sequence[str]) -> bool:
        """Whether the columns chosen by number are headed by the two languages, in reverse."""
        headings = [_plain(row[place]) for place in reversed(self.places or ())]
        return all(h in _names(x) for h, x in zip(headings, self.languages, strict=True))

    def is_header(self, row: Sequence[str]) -> bool:
        """Whether a row is plainly made of headings, be they the wanted ones or not."""
        cells = [_plain(cell).strip('"') for cell in row if cell.strip(' \t"')]
        usual = {*ROLES[0], *ROLES[1], *OTHER_HEADINGS, *map(_plain, self.languages)}
        if any(cell in usual or re.fullmatch(r"[a-z]+(_[a-z0-9]+)+", cell) for cell in cells):
            return True
        # Such as "German text" beside "Englisch" or "en-US": each language, in a cell of its own.
        first, second = ({c for c in cells if _hints_at(c, x)} for x in self.languages)
        if first and second and len(first | second) > 1:
            return True
        known = babel.Locale("en").languages
        languages = {*known, *map(_plain, known.values())}
        return len(set(cells)) > 1 and set(cells) <= languages

    def in_doubt(self, where: str, headings: Sequence[str]) -> UserError:
        wanted = self.chosen or " and ".join(self.languages)
        seen = ", ".join(repr(heading.strip()[:40]) for heading in headings)
        return UserError(
            f"{where} has the columns {seen}, and it is not clear which are {wanted}. Choose the "
            'source and the target with data.columns, by name or counted from 1: "1,2". To train '
            "on other languages, set data.source_lang and data.target_lang."
        )


def _plain(heading: str) -> str:
    return heading.strip().casefold()


def _hints_at(cell: str, language: str) -> bool:
    words, (code, *names) = re.findall(r"\w+", cell.replace("_", " ")), _names(language)
    named = any(word.startswith(name[:3]) for word in words for name in names)
    return len(words) <= 2 and not cell.endswith((".", "?", "!")) and (named or code in words)


@functools.cache
def _names(language: str) -> list[str]:
    """A language's code, and its name in English and in itself."""
    try:
        locale = babel.Locale.parse(language)
    except (ValueError, babel.UnknownLocaleError):
        return [_plain(language)]
    return [_plain(name) for name in (language, locale.english_name, locale.display_name) if name]
