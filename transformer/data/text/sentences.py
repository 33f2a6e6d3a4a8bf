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
SPACED_QUOTE = re.compile(r'("|&quot;)(\s+|$)')


def split_sentences(line: str) -> list[str]:
    """Returns the sentences of a line. Where a stop leaves doubt, the line stays whole there."""
    sentences, start = [], 0
    is_cased = line != line.lower()
    for ending in ENDING.finditer(line):
        stop, end = ending.group().strip(), ending.end()
        # In tokenised text a closing quote stands apart. Then an odd number came before it.
        quote = SPACED_QUOTE.match(line, end)
        if quote and len(re.findall('"|&quot;', line[start:end])) % 2:
            if stop != "." or quote.end() == len(line):
                continue
            end = quote.end()
        before = line[max(start, ending.start() - 20) : ending.start()]
        word, following = re.split(r"""[\s("'“„]""", before)[-1], line[end]
        is_abbreviation = (
            re.fullmatch(r".|\d{2,3}|.*\..*", word)
            or word.lower() in ABBREVIATIONS
            or (following.isdigit() and len(word) <= 4 and word.istitle())  # As in Art. 12.
        )
        if (
            (stop == "." and is_abbreviation)
            or ".." in stop
            or (word and is_cased and following.islower() and stop.isascii())
            or following in ".,;:!?)"
        ):
            continue
        sentences.append(line[start:end].strip())
        start = end
    return [*sentences, line[start:]]


def join_sentences(sentences: list[str]) -> str:
    """Joins sentences with spaces, except after the stops of Chinese and Japanese."""
    spaced = (one if one.endswith(("。", "！", "？")) else one + " " for one in sentences[:-1])
    return "".join(spaced) + sentences[-1]
