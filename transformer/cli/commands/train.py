"""Train a model, or resume training it.

Any field can be set: --config.model.d_model=256 --config.data.train=corpus/train
"""

import argparse
import logging
from pathlib import Path

from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a config file, or a preset such as tiny")
    parser.add_argument(
        "--workdir", type=local_path, help="the run folder; default: runs/<config name>"
    )
    hosts = parser.add_argument_group("several hosts (not needed under srun or on a TPU pod)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    hosts.add_argument("--num-processes", type=int, metavar="N")
    hosts.add_argument("--process-id", type=int, metavar="I", help="from 0 to N - 1")


def run(args: argparse.Namespace) -> None:
    from transformer.config import load_config, validate, with_changes

    config = with_changes(load_config(args.config), args.overrides)
    workdir = args.workdir or Path("runs", Path(args.config).stem)
    # JAX has not loaded yet, so a typo is answered at once. A run that has begun keeps its flags.
    is_new = not (workdir / "run.json").exists()
    validate(config, sizes=is_new)

    from transformer.cli.streams import write_lines
    from transformer.console import log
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
