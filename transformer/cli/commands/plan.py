"""Say whether a config fits on given GPUs, and how long it would train.

    transformer plan --config=configs/big.py --hardware h100x8

It needs no GPU and no corpus. With the `cuda` extra, the memory is XLA's own figure.
"""

import argparse
import json
import os
from collections.abc import Iterator
from typing import Any

from transformer.cards import CARDS
from transformer.cli.streams import write_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a config file, or a preset such as base")
    add("--hardware", required=True, help=f"{', '.join(CARDS)}; or several, as in h100x8")
    add("--share-of-peak", type=float, default=0.3, help="for the hours; default: 0.3")
    add("--estimate", action="store_true", help="estimate the memory, and compile nothing")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from transformer.config import load_config, with_changes

    config = with_changes(load_config(args.config), args.overrides)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA complains of a step that is too large.

    import jax

    from transformer.planning.plan import plan
    from transformer.training.resolve import check_flags

    jax.config.update("jax_platforms", "cpu")  # A GPU that is here may be busy with training.
    check_flags(config, args.overrides)
    figures = plan(config, args.hardware, args.share_of_peak, estimate=args.estimate)
    write_lines([json.dumps(figures)] if args.json else _lines(figures))


def _lines(plan: dict[str, Any]) -> Iterator[str]:
    from transformer.devices import memory_fraction

    mesh = ", ".join(f"{axis} {size}" for axis, size in plan["mesh"].items())
    source = {
        "compiler": "from XLA's compiler",
        "estimate": "an estimate (with the `cuda` extra, XLA's compiler can give it)",
    }[plan["memory_source"]]
    verdict = "yes" if plan["fits"] else "no"
    if not plan["fits"] and plan["memory_gb"] <= plan["available_gb"]:
        verdict = "no, for the evaluation"
    rows = {
        "Hardware": "{hardware}: {card}, in {dtype}; " + mesh,
        "Parameters": "{parameters:,}, with a vocabulary of {vocab_size:,}",
        "Operations": "{flops:.3g}, on {tokens:,} tokens",
        "Micro-batches": "{micro_batches:,} a step, of up to {micro_batch_tokens:,} tokens a card",
        "Memory": "{memory_gb:.1f} GB a card in a step, " + source,
        "Evaluation": "{evaluation_gb:.1f} GB at least, on one card of each host",
        "Fits": f"{verdict}: JAX takes {{available_gb:.1f}} GB, {memory_fraction():.0%} of a card",
        "Hours": "{hours:,.2f}, at {share_of_peak:.1%} of peak",
    }
    yield from (f"{label:<15}{row.format(**plan)}" for label, row in rows.items())
    if not plan["fits"]:
        yield "\n" + _advice(plan)


def _advice(plan: dict[str, Any]) -> str:
    if not (remedy := plan["remedy"]):
        return (
            "No mesh.fsdp, mesh.tensor or model.remat was found to fit: a card needs room for one "
            "row, and for the whole weights to evaluate them. Lower model.d_model, model.d_ff, "
            "model.encoder_layers, model.decoder_layers, data.vocab_size or data.max_length."
        )
    flags = [f"--config.{name}={json.dumps(value)}" for name, value in remedy["fields"].items()]
    where = "" if remedy["hardware"] == plan["hardware"] else f" on {remedy['hardware']}"
    advice = f"It would fit{where}, with a step of {remedy['memory_gb']:.1f} GB"
    return f"{advice}, with:\n  {' '.join(flags)}" if flags else f"{advice}."
