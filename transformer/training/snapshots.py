"""The training state as a checkpoint, and back."""

from typing import Any

import jax

from transformer.errors import require
from transformer.runs import arrays
from transformer.runs.checkpoints import Checkpoints, Notes
from transformer.training.step import State


def save(
    saver: arrays.Saver, checkpoints: Checkpoints, state: State, notes: Notes, keep: int
) -> None:
    step = int(state.step)

    def finish() -> None:
        checkpoints.commit(step, notes)
        checkpoints.prune(keep)

    saver.save(checkpoints.partial(step), _parts(state), then=finish)


def restore(checkpoints: Checkpoints, step: int, like: State) -> State:
    """Restores a state onto the devices of `like`, which need not be the ones that saved it."""
    require(
        (checkpoints.folder(step) / "training").is_dir(),
        f"{checkpoints.path.parent} holds weights only. To train them, give train.init_from "
        "that folder and --workdir a new one.",
    )
    parts = {
        name: arrays.restore(checkpoints.folder(step) / name, part)
        for name, part in _parts(like).items()
    }
    rest = jax.tree.map_with_path(lambda path, _: parts["training"][_name(path)], _rest(like))
    return _with_weights(rest, parts["weights"], like)


def _parts(state: State) -> dict[str, Any]:
    """Names the optimiser's state by plain paths, so that no class of Optax's is in the format."""
    training = {_name(path): x for path, x in jax.tree.leaves_with_path(_rest(state))}
    return {"weights": state.weights, "training": training}


def _rest(state: State) -> State:
    return _with_weights(state, None, state)


def _with_weights(state: State, weights: Any, like: State) -> State:
    averages = like.average is not None
    return state._replace(average=weights) if averages else state._replace(params=weights)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")
