"""Trains the trials that no other worker has taken."""

import hashlib
from collections.abc import Sequence
from typing import Any

import jax

from transformer.config.field import Role, has_role
from transformer.console import log
from transformer.errors import RunBusy, TrainingFailed
from transformer.reports.comparability import settings
from transformer.sweeps.trials import TO_DO, Trial, claimed
from transformer.training.loop import train_and_evaluate


class Pruned(Exception):
    """Ends a trial that is not worth finishing."""


def work(trials: Sequence[Trial]) -> None:
    """Trains trials that share a compiled step in a row, and alone while others have work."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(_program(trial), []).append(trial)
    compiled = False
    for helping in False, True:
        for program, group in groups.items():
            with claimed(group[0].folder.path.parent, program) as ours:
                if (ours or helping) and any(trial.state() in TO_DO for trial in group):
                    if compiled:  # A long sweep would fill the memory with programs.
                        jax.clear_caches()
                    compiled = sum(attempt(trial) for trial in group) > 0


def attempt(trial: Trial, **options: Any) -> bool:
    """Trains the trial to its end, unless it is there or taken. Says whether it was trained."""
    with trial.claimed() as ours:
        if not ours or trial.state() not in TO_DO:
            return False
        log.info(f"\nTrial {trial.name}")
        trial.forget_ending()
        try:
            train_and_evaluate(trial.config, trial.folder.path, **options)
        except RunBusy:  # Someone is training it by hand.
            return False
        except TrainingFailed as error:
            log.warning(f"Trial {trial.name} failed. {error}")
            trial.end("failed", str(error))
        except Pruned as reason:
            log.info(f"Trial {trial.name} was pruned. {reason}")
            trial.end("pruned", str(reason))
        return True


def _program(trial: Trial) -> str:
    """Returns a name that is equal for trials that differ only in their hyperparameters."""
    fields = settings(trial.config).items()
    fixed = [(name, x) for name, x in fields if not has_role(name, Role.TRACED)]
    return "program-" + hashlib.sha256(repr(fixed).encode()).hexdigest()[:16]
