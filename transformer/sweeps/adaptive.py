"""A sweep that Optuna steers. Its study is a journal in the folder that the workers share."""

import dataclasses
import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.console import log
from transformer.errors import UserError, require
from transformer.plugins import TASKS
from transformer.runs.metrics import read_metrics
from transformer.sweeps import Adaptive, Point, Uniform, is_whole, report, worker
from transformer.sweeps.plan import check_axes
from transformer.sweeps.trials import Trial, lock, make_trial

try:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage
    from optuna.trial import TrialState
except ModuleNotFoundError:
    raise UserError('An adaptive search needs Optuna: pip install ".[search]"') from None

JOURNAL, STUDY = "optuna.log", "sweep"
CORNERS = 256  # The most combinations of extremes that are validated before the search.


@dataclasses.dataclass
class AdaptiveSweep:
    """A search in one folder. Making it checks the trials at the ends of its ranges."""

    config: ConfigDict
    space: Adaptive
    workdir: Path
    overrides: Mapping[str, Any]

    def __post_init__(self) -> None:
        ranges = self.space.ranges
        for field in "task", *self.overrides:
            require(field not in ranges, f"{field} cannot be searched here. Take it out.")
        ends = {k: (x.low, x.high) if isinstance(x, Uniform) else x for k, x in ranges.items()}
        ends = {field: list(itertools.islice(x, CORNERS)) for field, x in ends.items()}
        corners = itertools.islice(itertools.product(*ends.values()), CORNERS)
        points = [dict(zip(ranges, corner, strict=True)) for corner in corners]
        # Where there are more corners than that, each value is still tried once.
        points += [points[0] | {field: x} for field in ends for x in ends[field][1:]]
        samples = list(map(self._trial, points))
        self.task = TASKS[self.config.task]
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if not any(map(Trial.is_released, self.trials())):
            check_axes(samples)

    def trials(self) -> list[Trial]:
        """Returns the trials chosen so far. A point that was chosen twice is one trial."""
        # It is read with no lock and no write, so that a report needs no disk to write on.
        studies = self._storage().get_all_studies() if (self.workdir / JOURNAL).exists() else []
        if not any(study.user_attrs for study in studies):
            return []
        study = self._checked(optuna.load_study(study_name=STUDY, storage=self._storage()))
        chosen = (
            self._trial(one.params)
            for one in study.trials
            if one.state != TrialState.FAIL and len(one.params) == len(self.space.ranges)
        )
        return list({trial.name: trial for trial in chosen}.values())

    def work(self, most: int) -> None:
        """Takes up what dead workers left, then asks for more, until `most` have been trained."""
        study = self._study()
        trained = 0
        seen: set[int] = set()
        while trained < most and (asked := self._next(study, seen)):
            seen.add(asked.number)
            try:
                trial = self._trial(asked.params)
            except UserError as error:  # The ends of its ranges were valid, but this point is not.
                log.warning(f"{error} It is left out.")
                study.tell(asked, state=TrialState.FAIL, skip_if_finished=True)
                continue
            worker.check_data([trial])
            trained += worker.attempt(trial, on_metrics=partial(self._prune, asked, trial))
            if trial.ending():
                # Optuna learns to avoid what was pruned, but ignores what failed.
                study.tell(asked, state=TrialState.PRUNED, skip_if_finished=True)
            elif trial.is_finished():
                score = report.best_score(trial, read_metrics(trial.folder.metrics_path))
                study.tell(asked, score, skip_if_finished=True)

    def _study(self) -> optuna.Study:
        metric = self.task.metrics[self.task.criterion]
        median = optuna.pruners.MedianPruner(self.space.startup)
        with lock(self.workdir, "study"):
            study = optuna.create_study(
                storage=self._storage(),
                study_name=STUDY,
                direction="maximize" if metric.higher_is_better else "minimize",
                pruner=median if self.space.prune else optuna.pruners.NopPruner(),
                load_if_exists=True,
            )
            if not study.trials:
                study.set_user_attr("ranges", repr(dict(self.space.ranges)))
        return self._checked(study)

    def _storage(self) -> JournalStorage:
        return JournalStorage(JournalFileBackend(str(self.workdir / JOURNAL)))

    def _checked(self, study: optuna.Study) -> optuna.Study:
        require(
            study.user_attrs["ranges"] == repr(dict(self.space.ranges)),
            f"{self.workdir} holds a search over {study.user_attrs['ranges']}. For other ranges, "
            "give a new --workdir.",
        )
        return study

    def _next(self, study: optuna.Study, seen: set[int]) -> optuna.Trial | None:
        with lock(self.workdir, "study"):
            past = study.trials
            running = [x for x in past if x.state == TrialState.RUNNING and x.number not in seen]
            if not running and len(past) >= self.space.count:
                return None
            # The trial's number is in the seed, so that a resumed sweep does not repeat its draws.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=self.space.startup,
                constant_liar=True,
                seed=(self.space.seed * 1_000_003 + len(past)) % 2**32,
            )
            asked = optuna.Trial(study, running[0]._trial_id) if running else study.ask()
            for field, among in self.space.ranges.items():
                if field in asked.params:
                    continue
                if not isinstance(among, Uniform):
                    asked.suggest_categorical(field, among)
                elif is_whole(field):
                    asked.suggest_int(field, int(among.low), int(among.high), log=among.log)
                else:
                    asked.suggest_float(field, among.low, among.high, log=among.log)
            return asked

    def _trial(self, params: Mapping[str, Any]) -> Trial:
        values = {
            field: x.rounded(field, params[field]) if isinstance(x, Uniform) else params[field]
            for field, x in self.space.ranges.items()
        }
        return make_trial(self.config, Point(values, values), self.workdir, self.overrides)

    def _prune(self, asked: optuna.Trial, trial: Trial, record: dict[str, Any]) -> None:
        """Reports a logged dev score to Optuna, and ends the trial if Optuna says so."""
        step, score = record["step"], record.get(f"dev/{self.task.criterion}")
        if score is not None and step < trial.config.train.steps:
            asked.report(score, step)
            if asked.should_prune():
                raise worker.Pruned(f"At step {step:,} it was behind the median on dev.")
