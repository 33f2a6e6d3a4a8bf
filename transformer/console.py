"""Logs and progress, on stderr: a bar on a terminal, plain lines anywhere else."""

import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

SECONDS_BETWEEN_LINES = 10
T = TypeVar("T")

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints through the console, which keeps lines above a live bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        console.print(prefix + record.getMessage())


log = logging.getLogger("transformer")
log.addHandler(_ConsoleHandler())
log.setLevel(logging.INFO)
log.propagate = False


@contextlib.contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1, note=None)`. The last note stays on show beside the count."""
    count = "{task.completed:,.0f}" + ("" if total is None else "/{task.total:,.0f}")
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.TextColumn(count + "  {task.fields[note]}", markup=False),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=120,
        disable=not (console.is_terminal and log.isEnabledFor(logging.INFO)),
    )
    task_id = bar.add_task(title, total=total, completed=done, note="")
    task = bar.tasks[0]
    printed = time.monotonic()

    def advance(amount: int = 1, note: str | None = None) -> None:
        nonlocal printed
        bar.update(task_id, advance=amount, note=note or task.fields["note"])
        if bar.disable and time.monotonic() - printed > SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            minutes, seconds = divmod(int(task.time_remaining or 0), 60)
            left = f"{minutes}:{seconds:02} left" if task.time_remaining else ""
            parts = title, count.format(task=task), task.fields["note"], left
            log.info("  ".join(filter(None, parts)))

    with contextlib.nullcontext() if bar.disable else bar:
        yield advance


def with_progress(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yields the same items under a progress bar."""
    rest = iter(items)
    with progress(title, total) as advance:
        while chunk := list(itertools.islice(rest, 1000)):
            yield from chunk
            advance(len(chunk))
