"""A training step's memory on one device: estimated, and bounded from below.

The estimate chooses the micro-batch, and needs no compiler. Its factors count the arrays that the
backward pass keeps, and were checked against XLA's own figures by `python -m benchmarks.plans`.
Only the lower bounds (`least_...`) refuse a run, so that one that fits is never refused.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from ml_collections import ConfigDict

from transformer.config.defaults import RECURRENT
from transformer.config.usage import attention_layers, stack_depths
from transformer.devices import current_device
from transformer.errors import require_memory
from transformer.machine import host_memory
from transformer.models.weights import count_parameters, count_products
from transformer.ops import dispatch
from transformer.tasks.batching import row_bytes
from transformer.training.loader import batch_shape, batch_shards
from transformer.training.parameters import trainable_part
from transformer.training.step import Trainer
from transformer.training.stopping import memory_remedy

CPU_TOKENS = 2048  # More would only leave the processor's caches sooner.
MOST_TOKENS = 32_768  # Enough to keep any accelerator busy.
HEADROOM = 0.8  # The share of the memory that an estimate may fill. It can be too low.
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
MOMENTS = {"adam": 2, "adamw": 2, "muon": 1}  # The least for each weight.
TOKEN_BYTES = 12  # Its id, its segment and its position, on each side.


def micro_batch_tokens(config: ConfigDict, trainer: Trainer) -> int:
    """Returns the most tokens that each device takes at once: as the config says, or as fit."""
    if not trainer.objective.is_separable:
        return config.train.batch_tokens
    if config.train.micro_batch_tokens:
        return config.train.micro_batch_tokens
    with jax.sharding.use_abstract_mesh(trainer.mesh.abstract_mesh):
        device = current_device()
    if device.platform == "cpu":
        return CPU_TOKENS
    tokens, room = MOST_TOKENS, HEADROOM * (device.memory or math.inf)
    while tokens > config.data.max_length and step_bytes(config, trainer, tokens) > room:
        tokens //= 2
    return max(tokens, config.data.max_length)


def step_bytes(config: ConfigDict, trainer: Trainer, micro_batch_tokens: int) -> int:
    """Returns the bytes of the state, the gradients, copies of the weights, and the activations."""
    mesh, width = trainer.mesh, jnp.dtype(trainer.spec.dtype).itemsize
    parts, rows = batch_shape(config, mesh, micro_batch_tokens)
    own_weights = shard_bytes(trainer.abstract_state.params)
    trained = shard_bytes(trainable_part(trainer.abstract_state.params, trainer.specs))
    gradients = trained * (2 if parts > 1 else 1)
    if config.model.architecture in RECURRENT:
        # Flax's cells cast their matrices, and an LSTM joins them, anew at each token of a row.
        is_copied = width == 2 or config.model.architecture == "lstm"
        copies = config.data.max_length * width * count_products(trainer.specs) if is_copied else 0
    elif config.model.remat:
        copies = own_weights * (2 if mesh.shape["fsdp"] > 1 else 0.5)
    elif width == 2 or mesh.shape["fsdp"] > 1:  # They are cast or gathered once, and then kept.
        copies = width * count_parameters(trainer.specs) / mesh.shape["tensor"]
    else:
        copies = 0
    tokens = rows // batch_shards(mesh) * config.data.max_length * (2 if config.train.rdrop else 1)
    activations = tokens * _bytes_per_token(config, trainer, rows)
    return int(shard_bytes(trainer.abstract_state) + gradients + copies + activations)


def evaluation_bytes(config: ConfigDict, trainer: Trainer) -> int:
    """Returns the bytes of the state and of the whole weights, which evaluation gathers beside it.

    Batches are sized by the memory that is left, so only the smallest count: two of one row each.
    """
    whole, length = 4 * count_parameters(trainer.specs), config.data.max_length
    is_cast = len(stack_depths(config)) == 2 and trainer.spec.dtype == "bfloat16"
    scoring = 2 * row_bytes(
        getattr(trainer.objective, "choices", 0), config.model.num_heads, length
    )
    return shard_bytes(trainer.abstract_state) + whole + (whole // 2 if is_cast else 0) + scoring


def shard_bytes(tree: Any) -> int:
    """Returns the bytes of these arrays that one device holds."""
    leaves = jax.tree.leaves(tree)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)


def _bytes_per_token(config: ConfigDict, trainer: Trainer, rows: int) -> float:
    """Returns the activations of a token. With two stacks, it counts once in each."""
    m, length, split = config.model, config.data.max_length, trainer.mesh.shape["tensor"]
    width = jnp.dtype(trainer.spec.dtype).itemsize
    logits = 2 * width * trainer.objective.logits_per_token / split  # With their gradient.
    stacks = stack_depths(config)
    if m.architecture != "transformer":  # A cell's gates and states, and attention's scores.
        scored = 2 * length if len(stacks) == 2 and m.bahdanau else 0
        return logits + 4 * m.d_model * (8 * sum(stacks.values()) + scored)

    residual = m.d_model * (width + 3)
    hidden = (1.5 if m.activation == "relu" else 2) + (1 if m.gated else 0)
    feed_forward = residual + hidden * m.d_ff * width / split
    is_fused = _is_fused(config, trainer, rows)
    scores = 0 if is_fused else length * (4 + (2 if width == 2 or m.attention_dropout else 0))
    attention = residual + m.num_heads * (2 * (m.d_key + m.d_value) * width + scores) / split
    layers = sum(stacks.values())
    # A fused kernel is handed the mask as a square, and the plain path makes the scores' gradient.
    passing = length * (8 if is_fused else 8 * m.num_heads / split)
    if m.remat:  # Each layer keeps only its input, and one at a time is worked out again.
        one_layer = len(stacks) * attention + feed_forward + passing
        return layers * m.d_model * width + max(logits, one_layer)
    return attention_layers(config) * attention + layers * feed_forward + max(logits, passing)


def _is_fused(config: ConfigDict, trainer: Trainer, rows: int) -> bool:
    """Whether attention goes to a kernel, which stores no scores."""
    m, dtype = config.model, trainer.spec.dtype
    shape = rows, config.data.max_length, m.num_heads
    keys: Any = jax.ShapeDtypeStruct((*shape, m.d_key), dtype)
    values: Any = jax.ShapeDtypeStruct((*shape, m.d_value), dtype)
    simple = m.positions != "relative" and not m.attention_dropout
    with jax.sharding.use_abstract_mesh(trainer.mesh.abstract_mesh):
        return dispatch.attention(m.kernels, keys, keys, values, simple=simple) != "plain"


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
    can_split = not on_cpu and 4 * parameters < room
    split = ", or split the model over more devices with mesh.fsdp" if can_split else ""
    require_memory(
        f"Training a model of {parameters:,} parameters or more",
        state + 4 * parameters,  # Evaluation gathers the whole weights beside the state.
        room,
        f"Lower model.d_model, model.d_ff, the number of layers or data.vocab_size{split}. "
        "`transformer plan` says what fits on a GPU.",
    )
    own_tokens = sharing * config.train.batch_tokens // batch_shards(mesh)
    needed = state + own_tokens * TOKEN_BYTES * len(stack_depths(config))
    require_memory("Holding a batch", needed, room, "Lower train.batch_tokens.")
    needed += sharing * least_activation_bytes(config, mesh, on_cpu=on_cpu)
    require_memory("A training step", needed, room, memory_remedy(config))


def require_room_for_compiled(config: ConfigDict, mesh: Mesh, step: Any) -> None:
    """Holds XLA's own figure against a CPU's memory, where running out would kill the process."""
    if current_device().platform == "cpu":
        sizes = step.memory_analysis()
        needed = len(mesh.local_devices) * (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes)
        require_memory("A training step", needed, host_memory(), memory_remedy(config))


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
