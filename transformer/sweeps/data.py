"""Checks that a sweep's trials still have the data and the parent that they were trained with."""

from collections.abc import Sequence

from transformer.config import flatten
from transformer.console import log
from transformer.data.corpora.named import corpus_of
from transformer.data.prepared import Data
from transformer.errors import UserError
from transformer.plugins import TASKS
from transformer.runs.weights import split_run
from transformer.sweeps.trials import TO_DO, Trial, blamed_on
from transformer.training import warm_start


def check_data(trials: Sequence[Trial]) -> None:
    """Prepares each corpus once for all its trials, and checks that it is still their text."""
    prepared: dict[object, Data] = {}
    for trial in trials:
        with blamed_on(trial.name):
            data = _prepare(trial, prepared)
            if trial.state() in TO_DO:
                TASKS[trial.config.task].objective(trial.config, data.assets)
        trial.folder.check(trial.config, data.hashes)


def check_reported_data(trials: Sequence[Trial]) -> list[str]:
    """Refuses changed data as `check_data` does, and returns a remark where it cannot be read.

    A report may be made where the files are not, and it downloads no corpus.
    """
    prepared: dict[object, Data] = {}
    unread: dict[str, str] = {}
    for trial in trials:
        data = trial.config.data
        if not trial.folder.is_used() or repr(data) in unread:
            continue
        if not (data.train or data.dev or not corpus_of(data).pinned or _moved(trial)):
            continue
        try:
            hashes = _prepare(trial, prepared).hashes
        except (UserError, OSError) as error:
            if _moved(trial):  # Other files were named, and nothing shows them to be the same.
                raise
            unread[repr(data)] = (
                "The scores are on the data as it was in training. It could not be read to check "
                f"that it is unchanged: {str(error).split('. ')[0].removesuffix('.')}."
            )
        else:
            trial.folder.check(trial.config, hashes)
    return list(dict.fromkeys(unread.values()))


def warn_of_moved_parents(trials: Sequence[Trial]) -> None:
    """Warns before a trial starts from another step of its parent than earlier trials did."""
    waiting = {t.config.train.init_from: t for t in trials if t.state() == "new"}
    for trial in trials:
        name = trial.config.train.init_from
        if name and name in waiting and trial.folder.is_used():
            before = trial.folder.record().get("parent", {}).get("steps")
            now = warm_start.parent(waiting.pop(name).config).checkpoints.choose(split_run(name)[1])
            if before not in (None, now):
                log.warning(
                    f"{name} is at step {now[-1]:,}, and was at {before[-1]:,} for {trial.name}, "
                    "so the trials will not be ranked together. For a ranking, begin again in a "
                    "new --workdir with train.init_from=RUN@STEP."
                )


def _prepare(trial: Trial, prepared: dict[object, Data]) -> Data:
    """Returns the trial's data. One that has begun has its own vocabulary."""
    config = trial.config
    assets = warm_start.given_assets(config, trial.folder)
    task = TASKS[config.task]
    own = [flatten(config)[name] for name in task.fields]
    key = repr((config.data, own)), assets and assets.fingerprint
    if key not in prepared:
        prepared[key] = task.checked_data(config, assets)
    return prepared[key]


def _moved(trial: Trial) -> bool:
    """Whether the config names other files than those that the trial was trained on."""
    before = trial.folder.config().data
    return any(before[name] != trial.config.data[name] for name in ("train", "dev"))
