"""The languages and the source's prefix, which a fine-tuned run may take from its parent."""

import glob
from typing import Any

from ml_collections import ConfigDict

from transformer.config.usage import foreign_fields
from transformer.console import log
from transformer.errors import require
from transformer.paths import local_path
from transformer.tasks.translation import data as pairs

T5_PREFIX = "translate English to German: "  # What an imported T5 has when nobody asks for another.


def resolve(config: ConfigDict, parent: ConfigDict | None) -> None:
    parent = parent if parent and _translates(parent) else None
    if parent:
        _take_languages(config.data, parent)
    pairs.resolve(config)
    if parent:
        _take_prefix(config, parent.data)
    config.data.source_prefix = config.data.source_prefix or ""


def log_prefix(weights: Any, fresh: Any, parent: ConfigDict, config: ConfigDict) -> None:
    """Says, as fine-tuning begins, what goes before each source."""
    if prefix := config.data.source_prefix:
        log.info(f'{prefix!r} goes before every source. --config.data.source_prefix="" clears it.')
    elif parent.data.source_prefix and _translates(parent):
        log.info(
            f"Sources get no prefix. Set data.source_prefix to {parent.data.source_prefix!r} to "
            "keep the parent's."
        )


def _take_languages(data: ConfigDict, parent: ConfigDict) -> None:
    """Gives the user's own files the parent's languages, where the config names none.

    Such files may hold any task. So an imported T5's default prefix is handed on only to files
    whose names show the languages that it speaks of.
    """
    if data.train and not (data.source_lang or data.target_lang):
        data.source_lang, data.target_lang = parent.data.source_lang, parent.data.target_lang
        is_import = parent.data.tokenizer == "imported" and not parent.train.init_from
        is_default = is_import and parent.data.source_prefix == T5_PREFIX
        if is_default and data.source_prefix is None and not _is_named_by_language(data):
            data.source_prefix = ""


def _take_prefix(config: ConfigDict, theirs: ConfigDict) -> None:
    """Gives an unset prefix the parent's. It may name the languages, so they must be the same."""
    data = config.data
    # A run that began under reader_version 1 took its parent's prefix even when given "".
    is_unset = data.source_prefix is None or (data.reader_version == 1 and not data.source_prefix)
    if is_unset and theirs.source_prefix:
        require(
            (data.source_lang, data.target_lang) == (theirs.source_lang, theirs.target_lang),
            f"The prefix of {config.train.init_from}, {theirs.source_prefix!r}, is for "
            f"{theirs.source_lang} to {theirs.target_lang}. Set data.source_prefix to one for "
            f'{data.source_lang} to {data.target_lang}, or to "" for none.',
        )
        data.source_prefix = theirs.source_prefix


def _is_named_by_language(data: ConfigDict) -> bool:
    """Whether the training files are such as corpus/train.en and corpus/train.de."""
    prefixes = map(local_path, data.train.split(","))
    return all(any(x.parent.glob(f"{glob.escape(x.name)}.{data.target_lang}*")) for x in prefixes)


def _translates(config: ConfigDict) -> bool:
    return "data.source_prefix" not in foreign_fields(config)
