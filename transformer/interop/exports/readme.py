"""An export's README.md, whose `translate` treats text as `Translator.translate` does."""

import inspect
from pathlib import Path

from transformer.data import sentences
from transformer.data.preparation import LOWERCASE, substitutions
from transformer.tasks.translation.translator import Translator

PAGE = '''\
Run this in the model's folder. `translate(lines)` takes ordinary text, and gives the model its
input as it had it in training.

```python
{model}

{splitting}

{preparing}

def translate(lines, beam_size={beam_size}):
    """Returns the translation of each line."""
    groups = [split_sentences(line.strip()) if line.strip() else [] for line in lines]
    sources = [{prefix!r} + prepare(sentence) for group in groups for sentence in group]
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
    """Does to a sentence what was done to the training text, unless the tokeniser does it."""
    for pattern, replacement in SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    return {result}
'''
UNPREPARED = "prepare = lambda text: text  # The tokeniser does all that is needed.\n"


def write_readme(translator: Translator, folder: Path, model: str, *, is_prepared: bool) -> None:
    """`model` is code that defines `search(sources, beam_size)`, from texts to texts.

    `is_prepared` says that the export's tokeniser applies the run's rules itself.
    """
    splits, config = translator.preparation.single_sentences, translator.config
    page = PAGE.format(
        model=model,
        splitting=_without_docstring(inspect.getsource(sentences)) if splits else WHOLE_LINES,
        preparing=UNPREPARED if is_prepared else _preparing(translator),
        beam_size=config.decode.beam_size,
        prefix=config.data.source_prefix or "",
    )
    (folder / "README.md").write_text(page, "utf-8")


def _preparing(translator: Translator) -> str:
    rules = translator.preparation.source
    result = "text.lower()" if LOWERCASE in rules else "text"
    if getattr(translator.vocabulary, "version", 1) == 1:  # Only a new import keeps other forms.
        result = f'unicodedata.normalize("NFC", {result})'
    listed = "".join(f"    {one!r},\n" for one in substitutions(rules))
    return PREPARE.format(substitutions=f"\n{listed}" if listed else "", result=result)


def _without_docstring(source: str) -> str:
    return source.split('"""', 2)[2].lstrip()
