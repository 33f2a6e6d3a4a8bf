"""Splitting a line into sentences, and joining their translations.

An export's README holds this file's source, so it imports nothing but `re`.
"""

import re

# A full stop after one of these, or after a single letter or a short number, ends no sentence.
ABBREVIATIONS = """
    mr mrs ms dr prof st mt jr sr sra vs etc inc ltd co corp gen gov sen rep lt col sgt capt rev
    approx dept ave fig vol pp cf al jan feb aug sept oct nov dec okt dez bzw ca nr usw vgl ggf
    evtl inkl mio mrd sog str hr fr mme mlle ud dott sig
""".split()  # noqa: SIM905
# A final stop, the quotes that close after it, and the space before the next sentence.
ENDING = re.compile(r"""(?<![.!?…])[.!?]+["'”“’»)]*\s+(?=\S)|[。！？।؟]+["”』」）]*+\s*(?=\S)""")


def split_sentences(line: str) -> list[str]:
    """Returns the sentences of a line. Where a stop leaves doubt, the line stays whole there."""
    sentences, start, is_cased = [], 0, line != line.lower()
    for ending in ENDING.finditer(line):
        stop, following = ending.group().strip(), line[ending.end() : ending.end() + 6]
        before = line[max(start, ending.start() - 20) : ending.start()]
        word = re.split(r"""[\s("'“„]""", before)[-1]
        is_short = len(word) == 1 or (len(word) == 2 and (word.isdigit() or following[0].isdigit()))
        is_abbreviation = is_short or "." in word or word.lower() in ABBREVIATIONS
        if (
            (stop == "." and is_abbreviation)
            or ".." in stop
            or (word and is_cased and following[0].islower() and stop.isascii())
            or re.match(r"""[.,;:!?)]|&quot;|["'](\s|$)""", following)
        ):
            continue
        sentences.append(line[start : ending.end()].strip())
        start = ending.end()
    return [*sentences, line[start:]]


def join_sentences(sentences: list[str]) -> str:
    """Joins sentences with spaces, except after the stops of Chinese and Japanese."""
    spaced = (one if one.endswith(("。", "！", "？")) else one + " " for one in sentences[:-1])
    return "".join(spaced) + sentences[-1]
