"""Times training and decoding beside their peers, and prints the tables in Markdown.

    python -m benchmarks.speed [--only REGEX] [--real RUN FILE]... [--output FILE]

Needs torch, transformers and ctranslate2, and newstest/ under TRANSFORMER_DATA_DIR.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import harness, tables, works


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: cuda if there is one")
    parser.add_argument("--only", default="", help='a pattern for "work: system"')
    parser.add_argument(
        "--real",
        nargs=2,
        type=Path,
        action="append",
        default=[],
        metavar=("RUN", "FILE"),
        help="also translate this file with this trained run",
    )
    parser.add_argument("--together", type=int, default=1, help="systems that compile at once")
    parser.add_argument("--output", type=Path, help="also write the tables here")
    parser.add_argument("--rehearse", action="store_true", help="a GPU's jobs, tiny, on a CPU")
    args = parser.parse_args()
    device = args.device or ("cuda" if shutil.which("nvidia-smi") and not args.rehearse else "cpu")

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRANSFORMER_CACHE_DIR"] = f"{scratch}/cache"
        os.environ["JAX_PLATFORMS"] = "cpu"  # This process leaves the device to the jobs.
        from benchmarks.speed import models

        listed = "cuda" if args.rehearse else device
        jobs = works.training(listed) + works.decoding(listed, [run for run, _ in args.real])
        jobs = [job for job in jobs if re.search(args.only, f"{job.work}: {job.system}")]
        if not jobs:
            parser.error(f"no job matches {args.only!r}")
        if args.rehearse:
            jobs = list(map(works.rehearsal, jobs))
        needed = {job.options.get("name") for job in jobs}
        if "even" in needed:
            models.prepare_even(Path(scratch, "even"), "toy" if args.rehearse else "base")
        for i, (run, file) in enumerate(args.real):
            models.prepare_real(Path(scratch, f"real{i}"), run, file, 8 if args.rehearse else None)
        results = harness.run(jobs, device, Path(scratch), args.together)
    text = tables.markdown(results)
    if args.rehearse:
        text = f"A rehearsal, with a toy model: these are not the works' figures.\n\n{text}"
    print(text)
    if args.output:
        args.output.write_text(text)
    if not all(found for _, found in results):
        sys.exit("Some jobs failed.")


if __name__ == "__main__":
    main()
