"""The columns of parallel text, which are headed by their languages or by their roles."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import babel

from transformer.data.records.columns import ROW_NAMES, Cells, Columns, is_prose, median_words

NUMBERED = r"([ _.-]?\d+)?"
SOURCE, TARGET = "source|src|input", f"(target|tgt|trg|output){NUMBERED}"
REFERENCES = f"ref(erence)?s?{NUMBERED}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairColumns(Columns):
    """The source's column, then those of its references. The first layout names the languages."""

    languages: tuple[str, str]

    repeats_last = True
    advice = " For other languages, set data.source_lang and data.target_lang."

    @classmethod
    def of(cls, source: str, target: str) -> "PairColumns":
        first, second = ("|".join(map(re.escape, _names(x))) for x in (source, target))
        layouts = (
            (first, f"({second}){NUMBERED}"),
            (SOURCE, TARGET),
            (f"{SOURCE}|{first}", REFERENCES),
        )
        wanted = f"the source ({source}) and the target ({target})"
        return cls(wanted, layouts, prose=None, languages=(source, target))

    def is_unmistakable(self, header: Cells) -> bool:
        plain = [cell.strip().casefold() for cell in header]
        return all(any(re.fullmatch(pattern, x) for x in plain) for pattern in self.layouts[0])

    def is_rival(self, heading: str, cells: Cells, header: Cells) -> bool:
        """Whether a column may be a text. Beside both languages, only another reference may."""
        if not self.is_unmistakable(header):
            return super().is_rival(heading, cells, header)
        is_like = heading.startswith("ref") or _hints_at(heading, self.languages[1])
        return is_like and is_prose(cells)

    def is_header(self, row: Cells) -> bool:
        cells = [cell.strip().strip('"').casefold() for cell in row if cell.strip(' \t"')]
        names_rows = any(re.fullmatch(ROW_NAMES, cell) for cell in cells)
        return names_rows or _hints_at_translation(cells, self.languages)

    def contradicts(self, heading: str) -> bool:
        source, target = (_hints_at(heading, language) for language in self.languages)
        return target and not source

    def further_columns(self, columns: Sequence[Cells]) -> list[int] | None:
        """Returns the further references. Numbers, names and attributions are passed over."""
        if min(map(median_words, columns[:2])) <= 1:
            return None
        rest = enumerate(columns[2:], 2)
        texts = [i for i, x in rest if median_words(x) > 1 and not _is_boilerplate(x)]
        # In the target's words it is another reference, unless this is a training file, where it
        # is as likely to be a kindred language.
        if any(self.insists or _shared_words(columns[i], columns[1]) <= 0.3 for i in texts):
            return None
        return texts


def _hints_at_translation(cells: list[str], languages: tuple[str, str]) -> bool:
    """Whether a row is plainly a header, such as "German text" beside "Englisch" or "en-US"."""
    known = babel.Locale("en").languages
    every_language = {*known, *map(str.casefold, known.values())}
    usual = rf"text|sentence|translation|original|reference|{'|'.join(map(re.escape, languages))}"
    short = [cell for cell in cells if re.fullmatch(r"[^\W_]+([\W_]+[^\W_]+\)?)?", cell)]
    first, second = ({cell for cell in short if _hints_at(cell, x)} for x in languages)
    return (
        any(re.fullmatch(rf"{SOURCE}|{TARGET}|{usual}|[a-z]+(_[a-z0-9]+)+", x) for x in cells)
        or bool(first and second and len(first | second) > 1)
        or (len(set(cells)) > 1 and set(cells) <= every_language)
    )


def _hints_at(heading: str, language: str) -> bool:
    words, (code, *names) = re.findall(r"[^\W_]+", heading.casefold()), _names(language)
    return code in words or any(word.startswith(name[:3]) for word in words for name in names)


@functools.cache
def _names(language: str) -> list[str]:
    """Returns a language's code, and its name in English and in itself."""
    try:
        locale = babel.Locale.parse(language)
    except (ValueError, babel.UnknownLocaleError):
        return [language.casefold()]
    return [x.casefold() for x in (language, locale.english_name, locale.display_name) if x]


def _is_boilerplate(cells: Cells) -> bool:
    """Whether the cells all begin alike, as attributions do."""
    return len(cells) > 1 and len({tuple(cell.split()[:2]) for cell in cells}) == 1


def _shared_words(cells: Cells, others: Cells) -> float:
    word = re.compile(r"[\u3040-\u9fff]|\w+")
    words, known = (word.findall(" ".join(column).lower()) for column in (cells, others))
    return sum(map(set(known).__contains__, words)) / max(len(words), 1)
