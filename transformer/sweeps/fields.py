"""Refusing a sweep over a field that changes no model, and training no model twice."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from transformer.config import differences, flatten
from transformer.config.field import Role, has_role
from transformer.config.usage import effective_fields, unread_fields
from transformer.console import log
from transformer.errors import UserError, require
from transformer.sweeps.space import VARIANT

if TYPE_CHECKING:
    from transformer.sweeps.trials import Trial


def check_axes(trials: Sequence["Trial"]) -> None:
    """Refuses a field that the trials give several values, all of them to no effect."""
    effective = [effective_fields(trial.config) for trial in trials]
    for name in dict.fromkeys(name for t in trials for name in t.point.axes if name != VARIANT):
        own = [i for i, trial in enumerate(trials) if name in trial.point.axes]
        if len({repr(trials[i].point.axes[name]) for i in own}) == 1:
            continue
        if not any(name in effective[i] for i in own):
            raise _no_effect(name, trials[own[0]])
        require(
            not has_role(name, Role.SCORING),
            f"{name} cannot be swept: it changes how a model is scored, and not the model. Take it "
            f"out, and score the trials with `transformer evaluate --config.{name}=VALUE`.",
        )


def without_repeats(trials: Sequence["Trial"]) -> list["Trial"]:
    """Returns one trial of each model, where a field matters to some trials and not to others.

    Refuses a field that matters to none, and a variant that is another under a new name.
    """
    check_axes(trials)
    effective = [effective_fields(trial.config) for trial in trials]
    firsts: dict[str, Trial] = {}
    kept = []
    for trial, own in zip(trials, effective, strict=True):
        first = firsts.setdefault(repr(own), trial)
        swept = first.point.changes | trial.point.changes
        idle = [name for name in differences(first.config, trial.config) if name in swept]
        for name in idle:
            values = {repr(fields[name]) for fields in effective if name in fields}
            if len(values) < 2 or first.point.axes.get(VARIANT) != trial.point.axes.get(VARIANT):
                raise _no_effect(name, trial)
        if idle:
            log.info(f"{trial.name} is left out: it would be the same model as {first.name}.")
        else:
            kept.append(trial)
    return kept


def _no_effect(name: str, trial: "Trial") -> UserError:
    cause = unread_fields(trial.config).get(name)
    why = (
        f"with {cause}, nothing reads it"
        if cause
        else f"{flatten(trial.config)[name]} changes nothing here"
    )
    return UserError(
        f"{name} cannot be swept: {why}, so {trial.name} and another trial would be the same "
        "model. Take it out of the sweep."
    )
