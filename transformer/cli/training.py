"""The commands that train, or plan a training: `train`, `sweep` and `plan`."""

import json
import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformer.cards import CARDS
from transformer.cli.command import JSON, command, flag, group, one_of, option, write_lines
from transformer.config import load_config, validate, with_changes
from transformer.console import log
from transformer.errors import require
from transformer.paths import local_path
from transformer.sweeps import load_sweep, parse_grid


@command(
    option("--config", "a config file, or a preset such as tiny", required=True),
    option("--workdir", "the run folder; default: runs/<config name>", type=local_path),
    group(
        "several hosts (not needed under srun or on a TPU pod)",
        option("--coordinator HOST:PORT", "the address of process 0"),
        option("--num-processes N", type=int),
        option("--process-id I", "from 0 to N - 1", type=int),
    ),
)
def train(args: Namespace) -> None:
    """Train a model, or resume training it.

    Any field can be set: --config.model.d_model=256 --config.data.train=corpus/train
    """
    config = with_changes(load_config(args.config), args.overrides)
    workdir = args.workdir or Path("runs", Path(args.config).stem)
    # JAX has not loaded yet, so a typo is answered at once. A run that has begun keeps its flags.
    is_new = not (workdir / "run.json").exists()
    validate(config, sizes=is_new)

    from transformer.training import hosts
    from transformer.training.loop import train_and_evaluate
    from transformer.training.resolve import check_flags
    from transformer.training.summary import summary

    if is_new:
        check_flags(config, args.overrides)
    hosts.connect(args.coordinator, args.num_processes, args.process_id)
    if not hosts.is_first():
        log.setLevel(logging.ERROR)
    train_and_evaluate(config, workdir)
    if hosts.is_first():
        write_lines([summary(workdir)])


@command(
    option("--config", "a sweep file, or with --grid any config or preset", required=True),
    option("--workdir", "for the trials; default: runs/<config name>-sweep", type=local_path),
    option("--grid FIELD=A,B", "try these; repeatable", action="append", default=[]),
    one_of(
        flag("--dry-run", "check and list the trials; write nothing"),
        option("--trial N", "train only this one, from 0: for a job array", type=int),
        flag("--report", "rank what has finished; train nothing"),
    ),
    flag("--retry-failed", "try the trials that failed once more"),
    flag("--test", "score the first row on the test split"),
    JSON,
)
def sweep(args: Namespace) -> None:
    """Train many variants of a config, and rank them on dev.

        transformer sweep --config=configs/sweeps/learning_rate.py --workdir=runs/rates
        transformer sweep --config=tiny --grid optimizer.learning_rate=0.001,0.003 --grid seed=0,1

    The same command resumes, and several may share one folder. --config.a.b=VALUE sets every trial.
    """
    require(not args.test or args.trial is None, "Ask for --test with --report, after the jobs.")
    grid = parse_grid(args.grid)
    config = with_changes(load_config(args.config), args.overrides)
    sweep = load_sweep(args.config, grid)
    # So that a command that trained one run becomes a sweep by the addition of --grid.
    overrides = {name: value for name, value in args.overrides.items() if name not in grid}
    workdir = args.workdir or Path("runs", f"{Path(args.config).stem}-sweep")

    from transformer.sweeps.report import as_json
    from transformer.sweeps.running import listing, run_sweep

    if args.dry_run:
        return write_lines([listing(config, sweep, workdir, overrides)])
    options = {"train": not args.report, "retry_failed": args.retry_failed, "test": args.test}
    ranking, trials, test = run_sweep(config, sweep, workdir, overrides, only=args.trial, **options)
    write_lines([as_json(ranking, test) if args.json else ranking.render()])
    return require(any(trial.state() != "failed" for trial in trials), "Every trial failed.")


@command(
    option("--config", "a config file, or a preset such as base", required=True),
    option("--hardware", f"{', '.join(CARDS)}; or several, as in h100x8", required=True),
    option("--share-of-peak", "for the hours; default: 0.3", type=float, default=0.3),
    flag("--estimate", "estimate the memory, and compile nothing"),
    JSON,
)
def plan(args: Namespace) -> None:
    """Say whether a config fits on given GPUs, and how long it would train.

        transformer plan --config=configs/big.py --hardware h100x8

    It needs no GPU and no corpus. With the `cuda` extra, the memory is XLA's own figure.
    """
    config = with_changes(load_config(args.config), args.overrides)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA complains of a step that is too large.

    import jax

    from transformer.planning.plan import plan as make_plan
    from transformer.training.resolve import check_flags

    jax.config.update("jax_platforms", "cpu")  # A GPU that is here may be busy with training.
    check_flags(config, args.overrides)
    figures = make_plan(config, args.hardware, args.share_of_peak, estimate=args.estimate)
    write_lines([json.dumps(figures)] if args.json else _plan_lines(figures))


def _plan_lines(plan: dict[str, Any]) -> Iterator[str]:
    from transformer.devices import memory_fraction

    mesh = ", ".join(f"{axis} {size}" for axis, size in plan["mesh"].items())
    estimate = "an estimate (with the `cuda` extra, XLA's compiler can give it)"
    source = estimate if plan["memory_source"] == "estimate" else "from XLA's compiler"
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
