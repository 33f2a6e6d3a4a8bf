"""The built-in corpus: Spanish and English dates, amounts and quantities, generated with Babel.

It shows that a model learns, with no download. Its scores say nothing of translation quality.
"""

import datetime
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import babel
from babel import dates, lists, numbers, units

from transformer.data.store import cached

LANGUAGES = ("es", "en")
LINES = {"train": 30_000, "dev": 300, "test": 300}
PHRASES = {"train": 12_000, "dev": 600, "test": 600}
PHRASES_A_LINE = (2, 3)

CURRENCIES = ("USD", "EUR", "GBP", "JPY", "MXN", "CHF", "CAD", "INR")
PERIODS: dict[Any, int] = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
UNITS = (
    "speed-kilometer-per-hour",
    "speed-meter-per-second",
    "area-square-meter",
    "area-square-mile",
    "volume-cubic-meter",
    "volume-liter",
    "length-nautical-mile",
    "length-light-year",
    "mass-kilogram",
    "temperature-celsius",
)

Phrase = Callable[[babel.Locale], str]


def files(root: Path, split: str) -> Path:
    key = babel.__version__, LINES, PHRASES, PHRASES_A_LINE, CURRENCIES, PERIODS, UNITS
    return cached("phrases", key, _write) / split


def _write(folder: Path) -> None:
    """Writes both sides of every split. No phrase is in two splits, let alone a line."""
    rng = random.Random(0)
    locales = [babel.Locale(language) for language in LANGUAGES]
    seen: dict[str, tuple[str, ...]] = {}
    while len(seen) < sum(PHRASES.values()):
        pair = tuple(map(rng.choice([_date, _amount, _quantity, _offset])(rng), locales))
        seen[pair[0]] = pair
    phrases = list(seen.values())
    rng.shuffle(phrases)
    for split, count in LINES.items():
        own, phrases = phrases[: PHRASES[split]], phrases[PHRASES[split] :]
        lines = [rng.sample(own, rng.choice(PHRASES_A_LINE)) for _ in range(count)]
        for side, locale in enumerate(locales):
            joined = (lists.format_list([p[side] for p in line], locale=locale) for line in lines)
            (folder / f"{split}.{locale}").write_text("\n".join(joined) + "\n", "utf-8")


def _date(rng: random.Random) -> Phrase:
    day = datetime.date(1980, 1, 1) + datetime.timedelta(rng.randrange(50 * 365))
    style = rng.choice(["full", "long"])
    return lambda locale: dates.format_date(day, style, locale)


def _amount(rng: random.Random) -> Phrase:
    value, code = rng.randrange(100, 10_000) / 100, rng.choice(CURRENCIES)
    return lambda locale: numbers.format_currency(value, code, locale=locale, format_type="name")


def _quantity(rng: random.Random) -> Phrase:
    value, unit = _count(rng), rng.choice(UNITS)
    return lambda locale: units.format_unit(value, unit, locale=locale)


def _offset(rng: random.Random) -> Phrase:
    count, period = _count(rng) * rng.choice([-1, 1]), rng.choice(list(PERIODS))
    delta = datetime.timedelta(seconds=count * PERIODS[period])
    # With no threshold reached, Babel counts in the given period.
    return lambda locale: dates.format_timedelta(
        delta, period, threshold=float("inf"), add_direction=True, locale=locale
    )


def _count(rng: random.Random) -> int:
    return rng.randrange(1, rng.choice([100, 1000]))
