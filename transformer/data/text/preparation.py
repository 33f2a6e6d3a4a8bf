"""How a corpus was prepared (case, tokenising, spaces), so that new text can be prepared alike.

A rule belongs to a corpus if the corpus is already as the rule would make it. Applying it to new
text therefore only removes forms that the model never saw.
"""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from transformer.data.hashing import Seen
from transformer.data.text.sentences import ABBREVIATIONS, split_sentences

SAMPLE = 4096  # A corpus is judged by one to two times so many examples, spread over all of it.
STRAYS = 0.002  # The share of those that may break a rule.
TOKENISER_STRAYS = 0.03  # For the rules of tokenising, since every tool has its own exceptions.
MOST_SEVERAL = 0.1  # In a corpus of single sentences, the share of lines that may hold more.
LOWERCASE, TOKENISED = "lowercase", "spaced stops"
T = TypeVar("T")


class Rule(NamedTuple):
    # Patterns and their plain replacements, which both `re` and `tokenizers` can apply.
    substitutions: Sequence[tuple[str, str]]
    sign: str = ""  # What the corpus must show, beside never breaking the rule.
    needs: str | None = None  # Another rule that it must follow.


def _spaced(characters: str) -> list[tuple[str, str]]:
    return [(rf"(?=[{characters}])(?<=\S)", " "), (rf"(?<=[{characters}])(?=\S)", " ")]


_NO_ABBREVIATION = "".join(rf"(?<!\b[{x[0]}{x[0].upper()}]{x[1:]})" for x in ABBREVIATIONS)
_INNER_STOP = r"""(?=\.(?:["')]|\s+["A-ZÀ-ÞΑ-ΩА-Я]))"""
_ENTITIES = "amp", "apos", "quot", "lt", "gt", r"#\d\d", r"#\d\d\d"
_NO_ENTITY = "".join(f"(?<!&{name})" for name in _ENTITIES)
# In the order in which they apply. A run records their names, so these must stay.
RULES = {
    "no-break spaces": Rule([("\xa0", " ")]),
    "typographic spaces": Rule([("[\v\f\x85\u1680\u2000-\u200a\u2028\u2029\u202f\u205f]", " ")]),
    "wide spaces": Rule([("\u3000", " ")]),
    "tabs": Rule([("\t", " ")]),
    "invisible characters": Rule([("[\xad\u200b\u2060\ufeff]", "")]),
    "single spaces": Rule([(" {2,}", " ")]),
    "straight quotes": Rule([("[“”„«»]", '"')], '"|&quot;'),
    "straight apostrophes": Rule([("[‘’‚]", "'")], "'|&apos;"),
    # runs. becomes runs . at the end of a line, and U.S. stays.
    TOKENISED: Rule([(r"""(?=\.["')\s]*$)(?<=[^\s.])(?<!\.\w)""", " ")], r" \.\s*$"),
    # The same before a capital, but not after an abbreviation, an initial or a short number.
    "spaced inner stops": Rule(
        [(rf"""{_INNER_STOP}(?<=[^\s.])(?<!\b\w)(?<!\b\d\d){_NO_ABBREVIATION}""", " ")],
        needs=TOKENISED,
    ),
    # a,b becomes a , b and 1,000 stays.
    "spaced commas": Rule(
        [(r"(?=,)(?<=\S)(?:(?<!\d)|(?!,\d))", " "), (r"(?<=\s,)(?=\S)", " ")], needs=TOKENISED
    ),
    "spaced marks": Rule(_spaced('?!()"'), needs=TOKENISED),
    "spaced symbols": Rule(_spaced("$%€£/"), r" [$%€£/] ", TOKENISED),
    # Semicolons too, but for the one that ends &quot; and its like.
    "spaced colons": Rule(
        [*_spaced(":"), (rf"(?=;)(?<=\S){_NO_ENTITY}", " "), (r"(?<=\s;)(?=\S)", " ")],
        needs=TOKENISED,
    ),
    # These three give is n't, dog 's and l' homme.
    "spaced negations": Rule([(r"(?=n't\b)(?<=\w)", " ")], " n't"),
    "spaced clitics": Rule([(r"(?=')(?<=\w)(?<!\bn)", " ")], r" ('|&apos;)s\b", TOKENISED),
    "spaced elisions": Rule([(r"(?<=\w')(?=\w)", " ")], r"\b[dl]('|&apos;) \w", TOKENISED),
    "XML escapes": Rule(
        [(f"&(?!(?:{'|'.join(_ENTITIES)});)", "&amp;"), ("'", "&apos;"), ('"', "&quot;")],
        "&(apos|quot);",
    ),
    LOWERCASE: Rule([], "[a-zα-ωа-я]"),
}


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The names of the rules that a corpus follows. Plain and labelled text is all `source`."""

    source: Sequence[str] = ()
    target: Sequence[str] = ()
    single_sentences: bool = False

    @classmethod
    def of_pairs(cls, pairs: Sequence[Sequence[str]]) -> "Preparation":
        sources, targets = ([pair[side] for pair in pairs] for side in range(2))
        # A tag or an instruction at the start of a line holds for the whole of it.
        several = [
            bool(re.match(r"[<>[]|__|[\w ]{1,60}\w: ", source))
            or any(len(split_sentences(side)) > 1 for side in (source, target))
            for source, target in zip(sources, targets, strict=True)
        ]
        target = rules_of(targets)
        if TOKENISED not in target:  # Other quotes in a reference would change its sacreBLEU.
            target = [name for name in target if name == LOWERCASE]
        return cls(rules_of(sources), target, sum(several) <= MOST_SEVERAL * len(pairs))

    def to_dict(self) -> dict[str, Any]:
        rules = {"source": list(self.source), "target": list(self.target)}
        return rules | {"single_sentences": self.single_sentences}

    def traits(self) -> list[str]:
        """Returns what was done to the text on purpose. The other rules may hold by chance."""
        names = {"lower-cased": LOWERCASE, "tokenised": TOKENISED}
        return [trait for trait, rule in names.items() if rule in self.source]


@dataclasses.dataclass(frozen=True, eq=False)
class CorpusProfile:
    """What a run keeps of its training text, so that it needs neither the files nor the cache."""

    preparation: Preparation = dataclasses.field(default_factory=Preparation)
    seen: Seen | None = None  # The hashes that scored text is looked up in, if they are known.


def apply_rules(names: Sequence[str], line: str) -> str:
    for pattern, replacement in _compiled(tuple(names)):
        line = pattern.sub(replacement, line)
    return line.lower() if LOWERCASE in names else line


def substitutions(names: Sequence[str]) -> list[tuple[str, str]]:
    """Returns all that the rules do, in order, but for lower-casing, which comes last."""
    return [one for name in names for one in RULES[name].substitutions]


@functools.cache
def _compiled(names: tuple[str, ...]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in substitutions(names)]


def rules_of(lines: Sequence[str]) -> list[str]:
    """Returns the names of the rules that these lines follow."""
    names: list[str] = []
    for name, rule in RULES.items():
        if rule.needs and rule.needs not in names:
            continue
        most = len(lines) * (TOKENISER_STRAYS if TOKENISED in (name, rule.needs) else STRAYS)
        if rule.sign:
            shown = sum(bool(re.search(rule.sign, line)) for line in lines)
            if not shown:
                continue
            most = min(most, shown / 10)
        strays = (line for line in lines if apply_rules([name], line) != line)
        if len(list(itertools.islice(strays, int(most) + 1))) <= most:
            names.append(name)
    return names


def sampled(examples: Iterable[T], sample: list[T]) -> Iterator[T]:
    """Yields the examples, and leaves an evenly spread part of them in `sample`."""
    stride = 1
    for number, example in enumerate(examples):
        if number % stride == 0:
            sample.append(example)
            if len(sample) == 2 * SAMPLE:
                sample[:], stride = sample[::2], 2 * stride
        yield example
