"""A run's size, memory and time on given hardware."""

import copy
from typing import Any

from ml_collections import ConfigDict

from transformer.cards import peak_flops
from transformer.config.derived import stack_depths
from transformer.console import log
from transformer.errors import require
from transformer.models.weights import count_parameters
from transformer.planning.described import Hardware
from transformer.planning.remedies import changed_fields, find_remedy
from transformer.planning.setup import Setup
from transformer.runtime import has_cuda_plugin
from transformer.training.mesh import batch_shape, batch_shards
from transformer.training.resolve import resolved

MOST_LAYERS = 256  # Each is traced and compiled, so more would take many minutes.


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
    compiled = not estimate and _compiles(setup)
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
    remedy = None if fits else find_remedy(setup, compiled=compiled)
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
        "remedy": remedy
        and {
            "hardware": str(remedy.hardware),
            "fields": changed_fields(setup, remedy),
            "memory_gb": remedy.step_bytes(compiled=compiled) / 1e9,
        },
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


def _compiles(setup: Setup) -> bool:
    if not has_cuda_plugin():
        return False
    log.info(f"Compiling the training step for {setup.hardware}.")
    return setup.compiled_step_bytes is not None
