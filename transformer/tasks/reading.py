"""Reading a split, or other files, for a trained model to be scored on."""

import copy
from typing import Any

from ml_collections import ConfigDict

from transformer.console import log
from transformer.data import checks, splits
from transformer.data.corpora.named import corpus_of
from transformer.data.hashing import Seen
from transformer.data.prepared import check_scored
from transformer.data.records.files import READER_VERSION, TABLES, Reading
from transformer.data.records.kinds import RecordFiles, Records
from transformer.errors import UserError, require
from transformer.tasks.predictor import Predictor


def read_scored(
    records: Records, predictor: Predictor, split: str, spec: str | None
) -> tuple[list[Any], dict[str, Any]]:
    """Returns the examples of a split or a SPEC, and the data's part of a report's header."""
    data, preparation = predictor.config.data, predictor.on(split, spec).preparation
    given = locate(records, predictor, spec) if spec else splits.read_split(records, data, split)
    name, seen = checks.name_of(data, split, spec), _seen(records, predictor, spec)
    found = records.scored_set(list(given), name, preparation, seen)
    if not spec:
        _require_same_split(records, predictor, split, found.hash)
    header = {"data_hash": found.hash, "preparation": preparation.to_dict()}
    header |= check_scored(records, data, split, spec, found, predictor.assets)
    return found.examples, header


def locate(records: Records, predictor: Predictor, spec: str) -> RecordFiles:
    """Returns the files of a SPEC that is not the run's own."""
    settings = settings_for(predictor, spec)
    return records.locate(settings, spec, insists=was_overridden(predictor, "columns"))


def settings_for(predictor: Predictor, spec: str) -> ConfigDict:
    """Returns `config.data` for other files, which do not take the corpus's encoding or format."""
    settings = copy.deepcopy(predictor.config.data)
    settings.reader_version = READER_VERSION
    if not was_overridden(predictor, "encoding"):
        settings.encoding = Reading().encoding
    # A run that takes tags or JSON for text goes on doing so, but not in a table.
    stays_text = settings.format == "text" and not any(x in spec.lower() for x in TABLES)
    if not was_overridden(predictor, "format") and not stays_text:
        settings.format = None
    return settings


def was_overridden(predictor: Predictor, field: str) -> bool:
    """Whether a field of `data` was set for this use, and not for the training files."""
    return predictor.origin is None or f"data.{field}" in predictor.origin.overridden


def _seen(records: Records, predictor: Predictor, spec: str | None) -> Seen | None:
    """Returns the training set's hashes. A run of format version 1 needs its files for them."""
    data = predictor.config.data
    recorded = predictor.origin and predictor.origin.hashes.get("train")
    if predictor.corpus.seen is not None or not recorded or (spec and corpus_of(data).slow):
        return predictor.corpus.seen
    try:
        selection = splits.training_set(records, data).selection
    except UserError:
        return None
    return selection.seen if selection.hash == recorded else None


def _require_same_split(records: Records, predictor: Predictor, split: str, found: str) -> None:
    """Refuses a held-out split that has been drawn again, from edited files or in another size."""
    data, recorded = predictor.config.data, predictor.origin.hashes if predictor.origin else {}
    is_same = split != "dev" or recorded.get("dev", found) == found
    if split == "test" and not data.test and split in (corpus_of(data).held_out or ()):
        is_same = recorded.get("train") in (None, splits.training_set(records, data).selection.hash)
    require(
        is_same or bool(data[split]),
        f"The {split} set is no longer the one that this run was trained beside, and may hold text "
        "that it learnt. Restore the training data and data.dev_size, or give other files with "
        "--data.",
    )
    if not is_same:
        log.info(f"{data.dev} is not the dev set that training saw.")
