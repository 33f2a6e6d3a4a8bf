"""The headings under which each task's columns usually stand, as patterns in lower case."""

import functools
import re

import babel

Layout = tuple[str, ...]  # A pattern for each column that is wanted, in order.

NUMBERED = r"([ _.-]?\d+)?"
SOURCE, TARGET = "source|src|input", f"(target|tgt|trg|output){NUMBERED}"
TEXTS = "text", "sentence|review|tweet|comment|message|content|document|input"
LABELS = "label", "labels|class|category|sentiment|intent|topic|target|output"
TEXT_PAIRS = (
    ("text", "text_pair"),
    ("(text|sentence|question)[ _]?[1a]", "(text|sentence|question)[ _]?[2b]"),
    ("premise", "hypothesis"),
    ("question", "sentence|passage|answer"),
)
# Prose under these headings is about an example, and no part of it.
REMARKS = r"notes?|remarks?|attribution|licen[cs]e|author|date|time|created_at|label_(text|name)"
# Text under these headings is a part of an example, however short it is.
INPUTS = "instruction|prompt|system|history|context|question|query|aspect|text|sentence|output"
ROW_NAMES = "id|index"
REFERENCES = f"ref(erence)?s?{NUMBERED}"


def for_translation(source: str, target: str) -> tuple[Layout, ...]:
    """The layout that names both languages is first."""
    languages = names_of(source), f"({names_of(target)}){NUMBERED}"
    return languages, (SOURCE, TARGET), (f"{SOURCE}|{names_of(source)}", REFERENCES)


def for_texts(pairs: bool | None) -> tuple[Layout, ...]:
    """Of pairs of texts, of single ones, or with None of either."""
    singles = tuple((text,) for text in TEXTS)
    return {True: TEXT_PAIRS, False: singles, None: TEXT_PAIRS + singles}[pairs]


def for_classification(pairs: bool | None) -> tuple[Layout, ...]:
    return tuple((*texts, label) for texts in for_texts(pairs) for label in LABELS)


def hints_at_translation(cells: list[str], languages: tuple[str, str]) -> bool:
    """Whether a row is plainly a header, such as "German text" beside "Englisch" or "en-US"."""
    known = babel.Locale("en").languages
    every_language = {*known, *map(str.casefold, known.values())}
    usual = rf"text|sentence|translation|original|reference|{'|'.join(map(re.escape, languages))}"
    short = [cell for cell in cells if re.fullmatch(r"[^\W_]+([\W_]+[^\W_]+\)?)?", cell)]
    first, second = ({cell for cell in short if hints_at(cell, x)} for x in languages)
    return (
        any(re.fullmatch(rf"{SOURCE}|{TARGET}|{usual}|[a-z]+(_[a-z0-9]+)+", x) for x in cells)
        or bool(first and second and len(first | second) > 1)
        or (len(set(cells)) > 1 and set(cells) <= every_language)
    )


def names_of(language: str) -> str:
    return "|".join(map(re.escape, _names(language)))


def hints_at(heading: str, language: str) -> bool:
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
