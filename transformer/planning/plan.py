"""A run's size, memory and time on given hardware, and a change that would make it fit."""

import copy
import functools
import itertools
import types
from collections.abc import Iterator
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.cards import CARDS, peak_flops
from transformer.config import differences, with_changes
from transformer.config.usage import stack_depths
from transformer.console import log
from transformer.data.corpora.named import corpus_of
from transformer.devices import current_device
from transformer.errors import require
from transformer.models.weights import count_parameters
from transformer.planning.described import MOST_DEVICES, PER_HOST, Hardware, compiled_bytes
from transformer.plugins import TASKS
from transformer.runtime import has_cuda_plugin
from transformer.tasks.objective import Fitted
from transformer.training import memory, warm_start
from transformer.training.loader import abstract_batch, batch_shape, batch_shards
from transformer.training.mesh import AnyMesh
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.resolve import resolved
from transformer.training.step import Trainer

MOST_LAYERS = 256  # Each is traced and compiled, so more would take many minutes.
MOST_COMPILED = 3  # Candidates are sifted by the estimate, and so many may then be compiled.


class Setup:
    """A config on described hardware. No weight is allocated for it, and no corpus is read."""

    def __init__(self, config: ConfigDict, hardware: Hardware) -> None:
        self.config = config  # Resolved.
        self.hardware = hardware
        self.vocabulary = _vocabulary(config)
        self.trainer = self.trainer_on(hardware.abstract_mesh(config.mesh))
        self.micro_batch_tokens = memory.micro_batch_tokens(config, self.trainer)
        self.evaluation_bytes = memory.evaluation_bytes(config, self.trainer)
        with jax.sharding.use_abstract_mesh(self.trainer.mesh):
            self.available_bytes = current_device().memory or 0

    @functools.cached_property
    def compiled_step_bytes(self) -> int | None:
        """XLA's own figure, which needs JAX's CUDA plugin. None if it cannot be had."""
        log.info(f"Compiling the training step for {self.hardware}.")
        try:
            return compiled_bytes(self.lower_step(self.hardware.compilable_mesh(self.config.mesh)))
        except RuntimeError as error:  # XLA's errors, and a plugin that did not load.
            log.warning(f"The memory is estimated, since XLA failed: {str(error).splitlines()[0]}")
            return None

    def step_bytes(self, *, compiled: bool) -> int:
        figure = self.compiled_step_bytes if compiled else None
        return figure or memory.step_bytes(self.config, self.trainer, self.micro_batch_tokens)

    def fits(self, *, compiled: bool) -> bool:
        peak = max(self.step_bytes(compiled=compiled), self.evaluation_bytes)
        return peak <= self.available_bytes

    def trainer_on(self, mesh: AnyMesh) -> Trainer:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            objective: Any = TASKS[self.config.task].objective(self.config, self.vocabulary)
            spec = OptimizerSpec.of(self.config)
        require(
            not isinstance(objective, Fitted),
            f"model.architecture={self.config.model.architecture} is counted on the CPU, so there "
            "is nothing to plan.",
        )
        return Trainer(objective, spec, mesh)

    def lower_step(self, mesh: AnyMesh) -> jax.stages.Lowered:
        """Returns the very step that training would compile on this mesh."""
        trainer = self.trainer_on(mesh)
        batch = abstract_batch(trainer.objective, self.config, mesh, self.micro_batch_tokens)
        return trainer.lower(batch, hyperparameters(self.config))


def _vocabulary(config: ConfigDict) -> Any:
    """Returns the parent's vocabulary, or a stand-in of the size that the corpus would fill."""
    if config.train.init_from:
        return warm_start.parent(config).assets()
    known = corpus_of(config.data).vocabulary_sizes.get(config.data.tokenizer)
    size = min(config.data.vocab_size, known or config.data.vocab_size)
    return types.SimpleNamespace(size=size, pad_id=0, bos_id=1, eos_id=2)


def plan(
    config: ConfigDict, hardware: str, share_of_peak: float = 0.3, *, estimate: bool = False
) -> dict[str, Any]:
    """Returns what training this config on hardware such as "h100x8" would need.

    The memory is XLA's figure where the `cuda` extra is installed and no `estimate` is asked for.
    """
    require(
        0 < share_of_peak <= 1,
        f"The share of peak is a fraction, above 0 and at most 1, not {share_of_peak:g}.",
    )
    setup = setup_for(config, hardware)
    config, trainer = setup.config, setup.trainer
    vocab_size = getattr(setup.vocabulary, "size", 0)
    if config.data.tokenizer in ("characters", "words") and vocab_size == config.data.vocab_size:
        log.warning(
            f"These figures are for {vocab_size:,} {config.data.tokenizer}. If the text "
            "has fewer, they are too high: set data.vocab_size to the number."
        )
    compiled = not estimate and has_cuda_plugin() and setup.compiled_step_bytes is not None
    tokens = config.train.steps * config.train.batch_tokens
    predictions = tokens * trainer.objective.predictions_per_token
    flops = trainer.objective.flops(config, trainer.specs, tokens, predictions)
    peak = trainer.mesh.size * (peak_flops(setup.hardware.card.kind, trainer.spec.dtype) or 0)
    rows, shards = config.train.batch_tokens // config.data.max_length, batch_shards(trainer.mesh)
    if rows < shards:
        peak *= rows / shards
        log.warning(
            f"A batch has {rows:,} rows for {shards:,} cards, so some would idle and save no "
            "time. Take fewer cards, or raise train.batch_tokens."
        )
    fits = setup.fits(compiled=compiled)
    return {
        "hardware": str(setup.hardware),
        "card": setup.hardware.card.kind,
        "mesh": dict(trainer.mesh.shape),
        "dtype": trainer.spec.dtype,
        "vocab_size": vocab_size,
        "parameters": count_parameters(trainer.specs),
        "tokens": tokens,
        "flops": float(flops),
        "micro_batch_tokens": setup.micro_batch_tokens,
        "micro_batches": batch_shape(config, trainer.mesh, setup.micro_batch_tokens)[0],
        "memory_gb": setup.step_bytes(compiled=compiled) / 1e9,
        "memory_source": "compiler" if compiled else "estimate",
        "evaluation_gb": setup.evaluation_bytes / 1e9,
        "available_gb": setup.available_bytes / 1e9,
        "fits": fits,
        "share_of_peak": share_of_peak,
        "hours": flops / (share_of_peak * peak) / 3600,
        "remedy": None if fits else _find_remedy(setup, compiled=compiled),
    }


def setup_for(config: ConfigDict, hardware: str) -> Setup:
    cards, config = Hardware.parse(hardware), copy.deepcopy(config)
    # A classifier's labels and pairs would be found in its corpus, and hardly matter here.
    config.data.labels = config.data.labels or '["0", "1"]'
    config.data.text_pairs = bool(config.data.text_pairs)
    config = resolved(config)
    layers = sum(stack_depths(config).values())
    require(layers <= MOST_LAYERS, f"A plan takes at most {MOST_LAYERS} layers, not {layers:,}.")
    return Setup(config, cards)


def _find_remedy(setup: Setup, *, compiled: bool) -> dict[str, Any] | None:
    """Returns the least change that fits, with the same batch and model. Other cards come last."""
    likely = (one for one in _candidates(setup) if one.fits(compiled=False))
    changed = (x for x in likely if x.hardware != setup.hardware or _changed_fields(setup, x))
    for remedy in itertools.islice(changed, MOST_COMPILED):
        if remedy.fits(compiled=compiled):
            found = {"hardware": str(remedy.hardware), "fields": _changed_fields(setup, remedy)}
            return found | {"memory_gb": remedy.step_bytes(compiled=compiled) / 1e9}
    return None


def _changed_fields(setup: Setup, remedy: Setup) -> dict[str, Any]:
    """Returns the value of each field that the remedy changes."""
    changes = {name: new for name, (_, new) in differences(setup.config, remedy.config).items()}
    if "train.micro_batch_tokens" in changes:
        changes["train.micro_batch_tokens"] = remedy.micro_batch_tokens
    return changes


def _candidates(setup: Setup) -> Iterator[Setup]:
    """Yields changed setups, from the cheapest change to the dearest."""

    def changed(fields: dict[str, Any], hardware: Hardware = setup.hardware) -> Setup:
        # With no micro-batch given, the card chooses the largest that fits.
        fields = {"train.micro_batch_tokens": None} | fields
        return Setup(with_changes(setup.config, fields), hardware)

    if (tokens := setup.micro_batch_tokens) > setup.config.data.max_length:
        fewer = min(tokens // 2, changed({}).micro_batch_tokens)
        yield changed({"train.micro_batch_tokens": fewer})
    count, card = setup.hardware.count, setup.hardware.card
    on_a_host = next(size for size in range(PER_HOST, 0, -1) if count % size == 0)
    splits = dict.fromkeys([(on_a_host, 1), (count, 1), (count // on_a_host, on_a_host)])
    more = [Hardware(setup.hardware.name, count * factor) for factor in (2, 4, 8, 16)]
    names = [name for name, other in CARDS.items() if other.memory > card.memory]
    larger = [Hardware(name, n) for n in sorted({count, max(count, PER_HOST)}) for name in names]
    layouts = [(setup.hardware, *split) for split in splits]
    layouts += [(hardware, hardware.count, 1) for hardware in (*more, *larger)]
    weights = 4 * count_parameters(setup.trainer.specs)
    for hardware, fsdp, tensor in layouts:
        # Evaluation holds the whole weights on one card, on any mesh.
        if hardware.count <= MOST_DEVICES and weights < hardware.card.memory:
            mesh = {"mesh.data": -1, "mesh.fsdp": fsdp, "mesh.tensor": tensor}
            yield changed(mesh, hardware)
            yield changed(mesh | {"model.remat": True}, hardware)
