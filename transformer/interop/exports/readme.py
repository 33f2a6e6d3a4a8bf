"""Writes an export's README.md, whose `translate` treats text as `Translator.translate` does."""

import inspect
from pathlib import Path

from transformer.data.text import sentences
from transformer.data.text.preparation import LOWERCASE, substitutions
from transformer.interop.exports.weights import longest_output
from transformer.tasks.translation.predictor import Translator

PAGE = '''\
Run this in the model's folder. `translate(lines)` takes ordinary text, and gives the model its
input as it had it in training.

```python
{model}

{splitting}

{preparing}

def translate(lines, beam_size={beam_size}):
    """Returns the translation of each line."""
    groups = [list(filter(None, map(prepare, split_sentences(line.strip())))) for line in lines]
    sources = [{prefix!r} + sentence for group in groups for sentence in group]
    outputs = iter(search(sources, beam_size) if sources else [])
    texts = [join_sentences([next(outputs) for _ in group]) if group else "" for group in groups]
    return [text.replace("\\n", " ").replace("\\r", " ") for text in texts]
```
'''
WHOLE_LINES = """\
split_sentences = lambda line: [line]  # The model reads a line whole.
join_sentences = "".join
"""
PREPARE = '''\
import re
import unicodedata

SUBSTITUTIONS = [{substitutions}]


def prepare(text):
    """Does to a sentence what was done to the training text."""
    for pattern, replacement in SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    return {result}.strip()
'''
TRIM = '''\
import re


def prepare(text):
    """Trims a sentence. The tokeniser does the rest of what was done to the training text."""
    return re.sub({edges!r}, "", text)
'''


def write_readme(
    translator: Translator, folder: Path, search: str, is_prepared: bool, **values: object
) -> None:
    """Writes the page. `search` is a template of code that defines `search(sources, beam_size)`.

    `is_prepared` says that the export's tokeniser applies the run's rules itself.
    """
    config = translator.config
    limits = {"max_input": translator.max_input, "max_output": longest_output(translator)}
    splitting = inspect.getsource(sentences).split('"""', 2)[2].lstrip()  # After the docstring.
    page = PAGE.format(
        model=search.format(**config.decode, **limits, **values),
        splitting=splitting if translator.preparation.single_sentences else WHOLE_LINES,
        preparing=_preparing(translator, is_prepared),
        beam_size=config.decode.beam_size,
        prefix=config.data.source_prefix or "",
    )
    (folder / "README.md").write_text(page, "utf-8")


def _preparing(translator: Translator, is_prepared: bool) -> str:
    rules = translator.preparation.source
    if is_prepared:
        blank = "|".join([r"\s", *(old for old, new in substitutions(rules) if not new)])
        return TRIM.format(edges=f"^({blank})+|({blank})+$")
    result = "text.lower()" if LOWERCASE in rules else "text"
    if getattr(translator.vocabulary, "version", 1) == 1:  # Only a new import keeps other forms.
        result = f'unicodedata.normalize("NFC", {result})'
    listed = "".join(f"    {one!r},\n" for one in substitutions(rules))
    return PREPARE.format(substitutions=f"\n{listed}" if listed else "", result=result)
