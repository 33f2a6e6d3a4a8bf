"""The commands that run a model on the user's text."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from transformer.cli.command import (
    RUN,
    RUNS,
    SEARCH,
    command,
    flag,
    load_run,
    option,
    positive,
    write_lines,
)
from transformer.console import log
from transformer.errors import require
from transformer.files import require_writable
from transformer.paths import local_path

STREAMS = (
    option("--input FILE", "lines or a table; default: standard input", type=local_path),
    option("--output FILE", "default: standard output", type=local_path),
    option("--encoding", "of the input; default: UTF-8"),
)
SAMPLING = (
    option("--temperature", "0 is greedy; default: 1", type=float, default=1.0),
    option("--top-k", "draw from the k likeliest tokens", type=int, default=0),
    option("--top-p", "or the fewest that reach p", type=float, default=1.0),
    option("--seed", "default: 0", type=int, default=0),
)


@command(
    *RUNS,
    *STREAMS,
    *SEARCH,
    option("--n-best N", "N hypotheses a line, as JSON Lines", type=positive),
    option("--batch-size", "sentences searched at once", type=positive),
    flag("--no-split", "translate a line of several sentences as one"),
    flag("--sample", "draw at random instead of searching"),
    *SAMPLING,
)
def translate(args: Namespace) -> None:
    """Translate text, line for line. Several runs that share a vocabulary are an ensemble."""
    from transformer.cli import inputs
    from transformer.decoding.strategies import Sampling
    from transformer.tasks.translation.data import RECORDS

    sampling = Sampling(1, args.temperature, args.top_k, args.top_p)
    is_plain = sampling == Sampling()
    require(args.sample or is_plain, "--temperature, --top-k and --top-p need --sample.")
    require(not (args.sample and args.beam_size), "Choose one of --sample and --beam-size.")
    for run in args.run[1:]:
        require(
            local_path(run).is_dir() or "@" in run,
            f"{run} is not a run folder. The text comes from standard input, or --input FILE.",
        )
    translator = load_run(args, "translate")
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
        **inputs.chunking(args),
    )
    write_lines((_as_json(x) if args.n_best else x[0].text for x in results), args.output)


def _as_json(found: list[Any]) -> str:
    hypotheses = [{"text": h.text, "score": h.score, "log_prob": h.log_prob} for h in found]
    return json.dumps({"hypotheses": hypotheses}, ensure_ascii=False)


@command(
    *RUN,
    *STREAMS,
    flag("--probabilities", "every label's as well, as JSON Lines"),
    flag("--truncate", "label a line that is too long by its beginning"),
)
def classify(args: Namespace) -> None:
    """Label texts or pairs of texts, line for line. A blank line stays blank."""
    from transformer.cli import inputs
    from transformer.tasks.classification.data import RECORDS

    classifier = load_run(args, "classify")
    examples = inputs.read_inputs(args, classifier, RECORDS)
    results = classifier.stream(examples, truncate=args.truncate, **inputs.chunking(args))
    lines = (
        json.dumps(one._asdict(), ensure_ascii=False) if args.probabilities else one.label
        for one in results
    )
    write_lines(lines, args.output)


@command(
    *RUN,
    option("--prompt TEXT", "default: none", default=""),
    option("--max-tokens N", "default: 200", type=positive, default=200),
    *SAMPLING,
)
def generate(args: Namespace) -> None:
    """Continue a prompt with a language model, printing the text as it is drawn."""
    model = load_run(args, "generate")
    sampling = args.temperature, args.top_k, args.top_p, args.seed
    pieces = model.stream(args.prompt, args.max_tokens, *sampling)
    # Nothing is printed until the model has shown that it can go on from the prompt.
    for piece in itertools.chain([args.prompt + next(pieces, "")], pieces, ["\n"]):
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()


@command(*RUN, *STREAMS)
def predict(args: Namespace) -> None:
    """Give any run's answer to each line, as JSON Lines. It serves a plug-in's task too."""
    from transformer.cli import inputs

    answers = load_run(args, "predict").predict(inputs.read_any(args))
    write_lines((json.dumps(x, ensure_ascii=False) for x in answers), args.output)


@command(
    *RUN,
    option("--source TEXT", required=True),
    option("--target TEXT", "default: the model's translation"),
    option("--output FILE", ".png or .html", required=True, type=local_path),
    option("--kind", "default: all", choices=("encoder", "decoder", "cross")),
    option("--layer", "from 0; default: all", type=int),
    option("--head", "from 0; default: all", type=int),
)
def attention(args: Namespace) -> None:
    """Draw a translation model's attention on one sentence, as a picture or a page.

    Prints each head's entropy, in nats, and mean distance, in tokens.
    """
    require_writable(args.output, ".png", ".html")
    maps = load_run(args, "attention").attention(args.source, args.target)
    maps = maps.select(args.kind, args.layer, args.head)
    maps.save(args.output)
    rows = ("{}\t{}\t{}\t{:.3f}\t{:.3f}".format(*row) for row in maps.statistics())
    write_lines(["kind\tlayer\thead\tentropy\tdistance", *rows])
    log.info(f"Target: {maps.target}\nWrote {args.output}.")
