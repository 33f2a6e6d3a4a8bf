"""The named corpora, and which files a config's train, dev and test splits come from."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ml_collections import ConfigDict

from transformer.cache import cache_folder
from transformer.data.corpora import multi30k, phrases, tfds
from transformer.data.corpora.downloads import WITHOUT_DATA
from transformer.data.records import headings, locations, specs
from transformer.data.records.columns import Columns
from transformer.data.records.formats import Reading
from transformer.data.records.specs import ExampleFiles
from transformer.data.records.tables import Example
from transformer.data.survey import Survey, survey
from transformer.errors import UserError, nearest
from transformer.paths import local_path


@dataclasses.dataclass(frozen=True)
class Corpus:
    # (data.dir, split, languages) to two plain files or one table; none if it has no such split.
    files: Callable[[Path, str, tuple[str, str]], list[Path]]
    languages: tuple[str, ...]  # Source and target, unless the config turns them round.
    tokenized: bool = False
    held_out: tuple[str, ...] = ()  # Splits that are taken out of its training pairs.
    columns: tuple[str, ...] = ()  # The languages of a table with no header, in order.


def _tatoeba(root: Path, split: str, languages: tuple[str, str]) -> list[Path]:
    path = locations.plain_or_compressed(root / "tatoeba" / "cmn.txt")
    if not path.is_file():
        raise UserError(
            f"There is no {path}. It changes too often to be downloaded for you: unpack cmn.txt "
            "there from https://www.manythings.org/anki/cmn-eng.zip, or set data.dir to the "
            f"folder that holds tatoeba/.\n{WITHOUT_DATA}"
        )
    return [path]


CORPORA = {
    "phrases": Corpus(phrases.files, phrases.LANGUAGES),
    "multi30k": Corpus(functools.partial(multi30k.files, "tok"), ("en", "de"), tokenized=True),
    "multi30k_raw": Corpus(functools.partial(multi30k.files, "raw"), ("en", "de")),
    "tatoeba": Corpus(_tatoeba, ("zh", "en"), held_out=("test", "dev"), columns=("en", "zh")),
    "wmt14": Corpus(functools.partial(tfds.files, "wmt14_translate/de-en"), ("en", "de")),
}


def resolve(data: ConfigDict) -> None:
    """Fills in the languages and `tokenized`, and makes paths absolute. Reads no file."""
    corpus = None if data.train else _corpus(data)
    usual = corpus.languages if corpus else ("en", "de")
    for field in ("source_lang", "target_lang"):
        if corpus and usual and data[field] and data[field] not in usual:
            raise UserError(
                f"{data.corpus} has {' and '.join(usual)}, so data.{field} cannot be "
                f"{data[field]!r}. Leave it unset, or choose one of these."
            )
    if not usual and not (data.source_lang and data.target_lang):
        raise UserError(f"Set data.source_lang and data.target_lang to languages of {data.corpus}.")
    data.source_lang = data.source_lang or next(x for x in usual if x != data.target_lang)
    data.target_lang = data.target_lang or next(x for x in usual[::-1] if x != data.source_lang)
    if data.source_lang == data.target_lang:
        raise UserError(
            f"data.source_lang and data.target_lang are both {data.source_lang!r}. Change one."
        )
    if data.tokenized is None:
        data.tokenized = bool(corpus and corpus.tokenized)
    resolve_paths(data)


def resolve_paths(data: ConfigDict) -> None:
    if data.dir:
        data.dir = str(local_path(data.dir).absolute())
    for split in ("train", "dev", "test"):
        if data[split]:
            data[split] = locations.absolute(data[split])


def is_generated(data: ConfigDict) -> bool:
    return data.corpus == "phrases" and not data.train


def is_built(data: ConfigDict) -> bool:
    """Whether the named corpus comes from archives that take minutes to read."""
    return data.corpus == "wmt14" or data.corpus.startswith("tfds:")


def root(data: ConfigDict) -> Path:
    """Where the named corpora lie."""
    folder = data.dir or os.environ.get("TRANSFORMER_DATA_DIR") or cache_folder("corpora")
    return local_path(folder).absolute()


def read_pairs(data: ConfigDict, spec: str, *, insists: bool = False) -> Iterator[Example]:
    """Yields each source with its references. `insists`: data.columns was given for these files."""
    return iter(_locate(data, spec, insists=insists))


def columns_of(data: ConfigDict, *, insists: bool = False) -> Columns:
    languages = data.source_lang, data.target_lang
    return Columns(
        "the source ({}) and the target ({})".format(*languages),
        headings.for_translation(*languages),
        data.columns,
        languages,
        insists=insists,
        strict=Reading.of(data).strict,
    )


def read_split(data: ConfigDict, split: str) -> list[Example]:
    """The whole of "dev" or "test", long and empty pairs included."""
    pairs = find_split(data, split)
    if pairs is None:
        raise UserError(f"This data has no {split} split. Give files: data.{split}, or --data.")
    return pairs


def find_split(data: ConfigDict, split: str) -> list[Example] | None:
    """As `read_split`, but None where there is no such split."""
    if files := _files(data, split):
        return list(files)
    if split not in held_out_splits(data):
        return None
    return list(map(tuple, survey_training(data).held_out[split]))


def survey_training(data: ConfigDict) -> Survey:
    files = _files(data, "train")
    if not files:
        raise UserError(f"{data.corpus} has no train split. Choose another data.corpus.")
    return survey(files, held_out_splits(data), data.dev_size)


def check_files(data: ConfigDict) -> None:
    """Refuses a missing file of the user's, before any is read and anything is downloaded."""
    for spec in filter(None, (data.train, data.dev, data.test)):
        _locate(data, spec)


def _corpus(data: ConfigDict) -> Corpus:
    if not data.corpus:  # An imported run has none.
        return Corpus(lambda *_: [], ())
    if data.corpus.startswith("tfds:"):
        name = data.corpus.removeprefix("tfds:")
        return Corpus(functools.partial(tfds.files, name), tfds.languages_in(name))
    if data.corpus not in CORPORA:
        hint = nearest(data.corpus, [*CORPORA, "tfds:NAME"])
        raise UserError(
            f"data.corpus cannot be {data.corpus!r}. {hint} Your own files go in data.train."
        )
    return CORPORA[data.corpus]


def held_out_splits(data: ConfigDict) -> tuple[str, ...]:
    if not data.train and (_corpus(data).held_out or not data.corpus):
        return _corpus(data).held_out
    return () if _files(data, "dev") else ("dev",)


def _locate(data: ConfigDict, spec: str, *, insists: bool = False) -> ExampleFiles:
    return specs.locate_pairs(spec, columns_of(data, insists=insists), Reading.of(data))


def _files(data: ConfigDict, split: str) -> ExampleFiles | None:
    """None where the split is held out of the training pairs, or does not exist."""
    if spec := locations.of_split(data, split):
        return _locate(data, spec, insists=split == "train")
    if data.train or split in (corpus := _corpus(data)).held_out:
        return None
    languages = data.source_lang, data.target_lang
    paths = corpus.files(root(data), split, languages)
    places = corpus.columns and ",".join(str(corpus.columns.index(x) + 1) for x in languages)
    # A named corpus is read by the same rules in every release, so that its scores compare.
    columns = dataclasses.replace(columns_of(data), chosen=places or None, strict=False)
    return ExampleFiles([paths], columns, Reading(strict=False)) if paths else None
