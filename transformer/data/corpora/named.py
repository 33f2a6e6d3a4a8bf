"""Our named corpora, and finding the one that `data.corpus` names."""

import functools
import os
import sys
from pathlib import Path

from ml_collections import ConfigDict

from transformer.cache import cache_folder
from transformer.data.corpora import multi30k, phrases, text_corpora, tfds
from transformer.data.corpora.corpus import Corpus
from transformer.data.corpora.downloads import WITHOUT_DATA
from transformer.data.records.locations import plain_or_compressed
from transformer.errors import nearest, require
from transformer.paths import local_path
from transformer.plugins import CORPORA

PARALLEL, PLAIN, LABELLED = "parallel text", "plain text", "labelled text"
NO_CORPUS = Corpus(lambda root, split: None)


def corpus_of(data: ConfigDict) -> Corpus:
    """Returns the named corpus, or `NO_CORPUS` for a user's files and for an unknown name."""
    if data.train:
        return NO_CORPUS
    if data.corpus.startswith("tfds:"):
        name = data.corpus.removeprefix("tfds:")
        return _tfds(name, tfds.languages_in(name), (data.source_lang, data.target_lang))
    return CORPORA.get(data.corpus, NO_CORPUS)


def checked_corpus(data: ConfigDict, kind: str) -> Corpus:
    """Returns `corpus_of(data)`, and refuses a name that is unknown or of another kind."""
    corpus = corpus_of(data)
    if data.corpus and not data.train:  # An imported run has neither.
        names = [name for name in CORPORA if CORPORA[name].kind == kind]
        names += ["tfds:NAME"] if kind == PARALLEL else []
        require(
            corpus is not NO_CORPUS and corpus.kind == kind,
            f"This task needs {kind}, so data.corpus cannot be {data.corpus!r}. Your own files go "
            f"in data.train. {nearest(data.corpus, names) if names else ''}".strip(),
        )
    return corpus


def root(data: ConfigDict) -> Path:
    """Returns the folder in which the named corpora lie."""
    folder = data.dir or os.environ.get("TRANSFORMER_DATA_DIR") or cache_folder("corpora")
    return local_path(folder).absolute()


def _users_copy(path: Path, remedy: str) -> Path:
    require(
        plain_or_compressed(path).is_file(),
        f"There is no {path}. {remedy}, or set data.dir to the folder that holds "
        f"{path.parent.name}/.\n{WITHOUT_DATA}",
    )
    return path


def _tatoeba(root: Path, split: str) -> Path:
    return _users_copy(
        root / "tatoeba" / "cmn.txt",
        "It changes too often to be downloaded for you: unpack cmn.txt there from "
        "https://www.manythings.org/anki/cmn-eng.zip",
    )


def _sst2(root: Path, split: str) -> Path | None:
    """Finds the Stanford Sentiment Treebank (Socher et al., 2013). GLUE keeps its test labels."""
    url = "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip"
    remedy = f"Unpack train.tsv and dev.tsv there from {url}"
    return None if split == "test" else _users_copy(root / "sst2" / f"{split}.tsv", remedy)


def _tfds(
    name: str, usual: tuple[str, ...], wanted: tuple[str, str], held_out: tuple[()] | None = None
) -> Corpus:
    files = functools.partial(tfds.files, name, wanted)
    return _pinned(files, PARALLEL, usual, held_out=held_out, slow=True)


# These are read by the same rules in every release, so that their scores compare.
_pinned = functools.partial(Corpus, pinned=True, reader_version=1, held_out=())
EN_DE = "en", "de"
PHRASES = _pinned(phrases.files, PARALLEL, phrases.LANGUAGES, generated=True)
MULTI30K = _pinned(functools.partial(multi30k.files, "tok"), PARALLEL, EN_DE, tokenized=True)
MULTI30K_RAW = _pinned(functools.partial(multi30k.files, "raw"), PARALLEL, EN_DE)
TATOEBA = Corpus(
    _tatoeba,
    PARALLEL,
    ("zh", "en"),
    header=("en", "zh"),
    held_out=("test", "dev"),
    reader_version=1,
)
WMT14 = _tfds("wmt14_translate/de-en", EN_DE, EN_DE, held_out=())
SHAKESPEARE = _pinned(  # Its whole last tenth is dev, as is usual.
    text_corpora.shakespeare,
    PLAIN,
    held_out=None,
    dev_size=sys.maxsize,
    vocabulary_sizes={"characters": 68},
)
PTB = _pinned(text_corpora.ptb, PLAIN, vocabulary_sizes={"words": 10_002})
SST2 = Corpus(_sst2, LABELLED, held_out=())
