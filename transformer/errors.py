"""The errors for a user's mistakes and the machine's limits. Any other exception is a bug."""

import contextlib
import difflib
from collections.abc import Callable, Iterable, Iterator


class UserError(Exception):
    """A message with the cause and the remedy. The command line prints it and exits with 2."""


class TrainingFailed(UserError):
    """This config cannot train: the loss diverged or memory ran out. A sweep goes on."""


class RunBusy(UserError):
    """Another process is training in the folder."""


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and did so after saving a checkpoint."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_memory(work: str, needed: int, room: int, remedy: str) -> None:
    if needed > room:
        sizes = f"at least {needed / 1e9:,.1f} GB, and there are {room / 1e9:,.1f} GB"
        raise TrainingFailed(f"Out of memory. {work} needs {sizes}. {remedy}")


def stripped(text: object, what: str) -> str:
    """Returns text without the white space around it. Refuses anything else, such as a NaN."""
    if not isinstance(text, str):
        raise UserError(f"{what} is {text!r:.60}, where text belongs.")
    return text.strip()


@contextlib.contextmanager
def explains_memory(remedy: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, MemoryError) as error:
        # XLA reports this as text, inside exceptions of general types.
        said = any(sign in str(error).lower() for sign in ("out of memory", "resource_exhausted"))
        if said or isinstance(error, MemoryError):
            raise TrainingFailed(f"Out of memory. {remedy()}") from error
        raise


def nearest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that suggests a known name in place of an unknown one."""
    known = list(known)
    match = difflib.get_close_matches(name, known, n=1, cutoff=0.6)
    return f"Did you mean {match[0]}?" if match else f"Choose from {', '.join(known)}."
