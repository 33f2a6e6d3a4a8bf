"""Train many variants of a config, and rank them on dev.

    transformer sweep --config=configs/sweeps/learning_rate.py --workdir=runs/rates
    transformer sweep --config=tiny --grid optimizer.learning_rate=0.001,0.003 --grid seed=0,1

The same command resumes, and several may share one folder. --config.a.b=VALUE sets every trial.
"""

import argparse
from pathlib import Path

from transformer.cli.streams import write_lines
from transformer.errors import require
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a sweep file, or with --grid any config or preset")
    add("--workdir", type=local_path, help="for the trials; default: runs/<config name>-sweep")
    add("--grid", action="append", default=[], metavar="FIELD=A,B", help="try these; repeatable")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--dry-run", action="store_true", help="check and list the trials; write nothing")
    mode("--trial", type=int, metavar="N", help="train only this one, from 0: for a job array")
    mode("--report", action="store_true", help="rank what has finished; train nothing")
    add("--retry-failed", action="store_true", help="try the trials that failed once more")
    add("--test", action="store_true", help="score the first row on the test split")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from transformer.config import load_config, with_changes
    from transformer.sweeps.files import load_sweep, parse_grid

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
