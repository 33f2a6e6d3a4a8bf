"""Translate text, line for line. Several runs that share a vocabulary are an ensemble."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from transformer.cli import arguments, streams
from transformer.errors import require
from transformer.paths import local_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser, nargs="+")
    streams.add_streams(parser)
    arguments.add_search(parser)
    parser.add_argument(
        "--n-best", type=arguments.positive, metavar="N", help="N hypotheses a line, as JSON Lines"
    )
    parser.add_argument("--batch-size", type=arguments.positive, help="sentences searched at once")
    parser.add_argument(
        "--no-split", action="store_true", help="translate a line of several sentences as one"
    )
    parser.add_argument("--sample", action="store_true", help="draw at random instead of searching")
    arguments.add_sampling(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.cli import inputs
    from transformer.console import log
    from transformer.decoding.strategies import Sampling
    from transformer.tasks.translation.data import RECORDS

    sampling = Sampling(1, args.temperature, args.top_k, args.top_p)
    require(
        args.sample or sampling == Sampling(), "--temperature, --top-k and --top-p need --sample."
    )
    require(not (args.sample and args.beam_size), "Choose one of --sample and --beam-size.")
    for run in args.run[1:]:
        require(
            local_path(run).is_dir() or "@" in run,
            f"{run} is not a run folder. The text comes from standard input, or --input FILE.",
        )
    translator = arguments.load_run(args, "translate")
    if prefix := translator.config.data.source_prefix:
        log.info(f"{prefix!r} goes before every source, as data.source_prefix says.")
    split_sentences = False if args.no_split else None

    def sources() -> Iterator[str]:
        return (text for [text] in inputs.read_inputs(args, translator, RECORDS))

    if args.input:  # A bad line near the end is refused now.
        for _ in translator.encode_chunks(sources(), split_sentences=split_sentences):
            pass
    results = translator.stream(
        sources(),
        beam_size=args.beam_size,
        length_penalty=args.length_penalty,
        n_best=args.n_best or 1,
        sampling=sampling if args.sample else None,
        seed=args.seed,
        split_sentences=split_sentences,
        batch_size=args.batch_size,
        **({"chunk": 1} if inputs.is_typed(args) else {}),
    )
    lines = (_as_json(found) if args.n_best else found[0].text for found in results)
    streams.write_lines(lines, args.output)


def _as_json(found: list[Any]) -> str:
    hypotheses = [{"text": h.text, "score": h.score, "log_prob": h.log_prob} for h in found]
    return json.dumps({"hypotheses": hypotheses}, ensure_ascii=False)
