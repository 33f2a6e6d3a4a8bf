"""Times the commands that use a run, and their Python calls, on a small and a large input.

    python benchmarks/commands.py RUNS [--only REGEX]

RUNS holds multi30k_quick, shakespeare_quick, ptb_ngram and sst2, as their configs train them, and
t5, gpt2 and bert, as imported. The inputs come from the corpora under TRANSFORMER_DATA_DIR.
"""

import argparse
import functools
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import transformer
from transformer.data.records.files import read_lines
from transformer.display.tables import as_markdown


class Case(NamedTuple):
    command: str
    run: str
    size: str
    arguments: list[str] | None  # After the run; OUT is a new path. None: there is no such command.
    call: Callable[[Any, Path], object] | None  # Of the loaded model, and a new path.


def cases(corpora: Path, scratch: Path) -> Iterator[Case]:
    def cut(file: str, count: int, suffix: str = "en") -> tuple[str, list[str]]:
        """The first lines of a corpus, as a file and as a list."""
        lines = list(itertools.islice(read_lines(corpora / file, "utf-8"), count))
        path = scratch / f"{Path(file).name.split('.')[0]}{count}.{suffix}"
        path.write_text("".join(line + "\n" for line in lines), "utf-8")
        return str(path), lines

    def captions(count: int) -> tuple[str, list[tuple[str, str]]]:
        sides = [cut(f"multi30k/tok/train.lc.norm.tok.{x}", count, x) for x in ("en", "de")]
        return sides[0][0].removesuffix(".en"), list(zip(sides[0][1], sides[1][1], strict=True))

    quick, news = "multi30k_quick", "newstest/newstest2012.en.gz"
    for run, file, counts in (
        (quick, "multi30k/tok/train.lc.norm.tok.en", (1, 10_000)),
        ("t5", news, (1, 100)),
    ):
        for count in counts:
            path, lines = cut(file, count)
            yield Case(
                "translate", run, _of(count, "line"), ["--input", path], _method("translate", lines)
            )
    for count in 1, 3000:
        path, lines = cut("multi30k/tok/train.lc.norm.tok.en", count)
        flags = ["--input", path, "--sample"]
        yield Case("translate --sample", quick, _of(count, "line"), flags, _method("sample", lines))
    for count in 1, 29_000:
        spec, pairs = captions(count)
        yield Case("score", quick, _of(count, "pair"), ["--data", spec], _method("score", pairs))
    for count in 10, 2000:
        spec, size = captions(count)[0], _of(count, "pair")
        yield Case("evaluate", quick, size, ["--data", spec], _method("evaluate", data=spec))
        flags = [f"{quick}@500", "--data", spec, "--plot", "OUT.png"]
        yield Case("compare", quick, size, flags, functools.partial(_compare, spec))
    for suffix, count in itertools.product(("html", "png"), (1, 3)):
        text = " ".join(source for source, _ in captions(count)[1])
        flags = ["--source", text, "--output", f"OUT.{suffix}"]
        call = functools.partial(_attention, text, suffix)
        yield Case(f"attention, {suffix}", quick, _of(len(text.split()), "word"), flags, call)
    for run, kind in itertools.product((quick, "t5"), ("ctranslate2", "huggingface")):
        flags = ["--format", kind, "--output", "OUT"]
        yield Case("export", run, kind, flags, functools.partial(_export, kind))
    for name, size in (
        ("google-t5/t5-small", "61M weights"),
        ("openai-community/gpt2", "124M weights"),
    ):
        yield Case("import", name, size, ["OUT"], None)
    for run, most in ("shakespeare_quick", 5000), ("gpt2", 300), ("ptb_ngram", 5000):
        for count in 10, most:
            flags = ["--prompt", "the", "--max-tokens", str(count)]
            yield Case(
                "generate", run, _of(count, "token"), flags, _method("generate", "the", count)
            )
    for run, most in ("shakespeare_quick", 3000), ("gpt2", 200), ("ptb_ngram", 3000), ("bert", 200):
        for count in 1, most:
            path = cut("ptb/ptb.valid.txt.gz", count, "txt")[0]
            anew = functools.partial(_evaluate_anew, path)
            yield Case("evaluate", run, _of(count, "line"), ["--data", path], anew)
    for count in 1, 500:
        path, lines = cut(news, count)
        yield Case(
            "classify", "sst2", _of(count, "line"), ["--input", path], _method("classify", lines)
        )
    for count in 1, 10:
        text = " ".join(line + " [MASK]" for line in cut(news, count)[1])
        yield Case("fill", "bert", _of(count, "blank"), None, _method("fill", text))


def _of(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count > 1)}"


def _method(method: str, *args: Any, **options: Any) -> Callable[[Any, Path], object]:
    return lambda model, _: getattr(model, method)(*args, **options)


def _compare(spec: str, model: Any, _: Path) -> object:
    from transformer.reports.compare_runs import compare

    return compare([model.origin.folder, f"{model.origin.folder}@500"], data=spec).render("text")


def _attention(text: str, suffix: str, model: Any, out: Path) -> None:
    model.attention(text).save(f"{out}.{suffix}")


def _export(kind: str, model: Any, out: Path) -> None:
    from transformer.interop import exports

    getattr(exports, f"export_{kind}")(model, out)


def _evaluate_anew(path: str, model: Any, _: Path) -> object:
    model._last_scored = None
    return model.evaluate(data=path)


def seconds(work: Callable[[Path], object], scratch: Path) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        began = time.perf_counter()
        work(Path(folder, "out"))
        return f"{time.perf_counter() - began:.2f}"


def run_command(case: Case, out: Path) -> None:
    arguments = [x.replace("OUT", str(out)) if x[:3] == "OUT" else x for x in case.arguments or ()]
    command = [sys.executable, "-m", "transformer", re.split("[ ,]", case.command)[0], case.run]
    subprocess.run(command + arguments, check=True, capture_output=True)


def main(only: str, scratch: Path) -> None:
    table, load = [], functools.lru_cache(maxsize=1)(transformer.load)
    for number, case in enumerate(cases(Path(os.environ["TRANSFORMER_DATA_DIR"]), scratch)):
        if not re.search(only, f"{case.command} {case.run} {case.size}"):
            continue
        os.environ["TRANSFORMER_CACHE_DIR"] = str(scratch / f"cache{number}")
        row = {"Command": case.command, "Run": case.run, "Input": case.size}
        for column in "First", "Again":
            command = functools.partial(run_command, case)
            row[column] = seconds(command, scratch) if case.arguments else ""
        row["In Python"] = ""
        if case.call:
            call = functools.partial(case.call, load(case.run))
            row["In Python"] = [seconds(call, scratch) for _ in range(2)][-1]
        print(*row.values(), sep="  ", file=sys.stderr, flush=True)
        table.append(row)
    print(as_markdown(table))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", metavar="RUNS")
    parser.add_argument("--only", default="", help='a pattern for "command run input"')
    args = parser.parse_args()
    os.chdir(args.runs)
    with tempfile.TemporaryDirectory() as folder:
        main(args.only, Path(folder))
