"""From tokens, as they are drawn, to pieces of text that can be printed at once."""

from collections.abc import Iterable, Iterator, Sequence

from transformer.data.tokenizers.vocabulary import Vocabulary

UNFINISHED = "\N{REPLACEMENT CHARACTER}"  # The first bytes of a character decode to this.


def detokenize(
    vocabulary: Vocabulary, prompt: Sequence[int], tokens: Iterable[int], line_end: int
) -> Iterator[str]:
    """Yields the text that `tokens` add to the prompt's.

    A token alone does not tell its text: a space may lie between two, or a character across
    several. So the line so far is decoded, and what has been given already is taken off.
    """
    begins = max((i + 1 for i, token in enumerate(prompt) if token == line_end), default=0)
    line = list(prompt[begins:])
    [text] = vocabulary.decode([line])
    given = len(text)
    for token in tokens:
        if token == line_end:
            yield text[given:] + "\n"
            line, text, given = [], "", 0
            continue
        line.append(token)
        [text] = vocabulary.decode([line])
        if piece := text.rstrip(UNFINISHED)[given:]:
            yield piece
            given += len(piece)
    if text[given:]:
        yield text[given:]
