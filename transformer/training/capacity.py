"""Refusing a run that cannot fit in this machine's memory.

`memory.py` estimates what a step takes. The figures here are lower bounds instead, so that a run
that fits is never refused.
"""

from typing import Any

from jax.sharding import Mesh
from ml_collections import ConfigDict

from transformer.config.derived import attention_layers, stack_depths
from transformer.devices import current_device
from transformer.errors import TrainingFailed
from transformer.machine import host_memory
from transformer.models.weights import count_parameters
from transformer.training import failures
from transformer.training.loader import batch_shape, batch_shards
from transformer.training.memory import CPU_TOKENS
from transformer.training.parameters import trainable_part

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
MOMENTS = {"adam": 2, "adamw": 2, "muon": 1}  # The least for each weight.
TOKEN_BYTES = 12  # Its id, its segment and its position, on each side.


def least_parameters(config: ConfigDict) -> int:
    """Returns the number of weights that the config shows by itself, without a vocabulary.

    It takes no time, where tracing the model for its shapes takes a while for each layer.
    """
    m, depths = config.model, stack_depths(config)
    layers = sum(depths.values())
    if m.layer != "standard":  # Nothing is known of a plug-in's layer until it is traced.
        return 0
    if m.architecture == "transformer":
        attention = 2 * m.num_heads * (m.d_key + m.d_value) * attention_layers(config)
        feed_forward = (3 if m.gated else 2) * m.d_ff * layers
        positions = m.max_positions * len(depths) if m.positions == "learned" else 0
        return m.d_model * (attention + feed_forward + positions)
    if m.architecture == "bengio":
        return (m.order - 1) * m.d_model**2
    return 2 * GATES.get(m.architecture, 0) * layers * m.d_model**2


def require_room(config: ConfigDict, mesh: Mesh, specs: Any = None) -> None:
    """Raises TrainingFailed unless the model and its step may fit. Its specs make that exact."""
    if specs is None:
        parameters = least_parameters(config)
        trained = 0 if config.train.freeze else parameters
    else:
        parameters, trained = map(count_parameters, (specs, trainable_part(specs, specs)))
    device = current_device()
    on_cpu = device.platform == "cpu"
    room = host_memory() if on_cpu else device.memory
    if room is None:
        return
    sharing = len(mesh.local_devices) if on_cpu else 1  # CPU devices share their host's memory.
    state = sharing * least_state_bytes(config, mesh, parameters, trained)
    needed = state + 4 * parameters  # Evaluation gathers the whole weights beside the state.
    if needed > room:
        can_split = not on_cpu and 4 * parameters < room
        split = ", or split the model over more devices with mesh.fsdp" if can_split else ""
        raise TrainingFailed(
            f"Out of memory. Training a model of {parameters:,} parameters or more "
            f"{_shortfall(needed, room)} Lower model.d_model, model.d_ff, the number of layers or "
            f"data.vocab_size{split}. `transformer plan` says what fits on a GPU."
        )
    own_tokens = sharing * config.train.batch_tokens // batch_shards(mesh)
    needed = state + own_tokens * TOKEN_BYTES * len(stack_depths(config))
    if needed > room:
        raise TrainingFailed(
            f"Out of memory. Holding a batch {_shortfall(needed, room)} Lower train.batch_tokens."
        )
    needed += sharing * least_activation_bytes(config, mesh, on_cpu=on_cpu)
    _require_step(config, needed, room)


def require_room_for_compiled(config: ConfigDict, mesh: Mesh, step: Any) -> None:
    """Holds XLA's own figure against a CPU's memory, where running out would kill the process."""
    if current_device().platform == "cpu":
        sizes = step.memory_analysis()
        each = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes
        _require_step(config, len(mesh.local_devices) * each, host_memory())


def least_state_bytes(config: ConfigDict, mesh: Mesh, parameters: int, trained: int) -> int:
    """Returns a device's share of the weights, their average and the optimiser's moments."""
    moments = MOMENTS.get(config.optimizer.name, 0) * trained
    weights = parameters * (2 if config.train.ema_decay else 1)
    return 4 * (weights + moments) // (mesh.shape["fsdp"] * mesh.shape["tensor"])


def least_activation_bytes(config: ConfigDict, mesh: Mesh, *, on_cpu: bool) -> int:
    """Returns the bytes that any backward pass over a device's micro-batch must keep."""
    m, length = config.model, config.data.max_length
    # An accelerator lowers an unset micro-batch, if need be to one row.
    micro_batch = config.train.micro_batch_tokens or (CPU_TOKENS if on_cpu else length)
    _, rows = batch_shape(config, mesh, micro_batch)
    tokens = rows // batch_shards(mesh) * length
    per_token = 2 * m.d_model  # In bfloat16.
    if m.architecture == "transformer":
        layers = sum(stack_depths(config).values())
        scores = m.num_heads * length if on_cpu else 0  # A GPU's kernels may store none.
        per_token = per_token * layers + 2 * (m.d_ff + scores) * (1 if m.remat else layers)
    return tokens * per_token // mesh.shape["tensor"]


def _require_step(config: ConfigDict, needed: int, room: int) -> None:
    if needed > room:
        remedy = failures.memory_remedy(config)
        raise TrainingFailed(f"Out of memory. A training step {_shortfall(needed, room)} {remedy}")


def _shortfall(needed: int, room: int) -> str:
    return f"needs at least {needed / 1e9:,.1f} GB, and there are {room / 1e9:,.1f} GB."
