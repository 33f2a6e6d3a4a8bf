"""Reading lines of NFC text. Only a line feed ends a line, so that parallel files stay aligned."""

import codecs
import contextlib
import functools
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

import xopen

from transformer.console import progress
from transformer.errors import UserError, require, stripped

# Bad bytes become NUL, which no text holds and UTF-16 read as UTF-8 is full of. One check then
# finds both, on the right line; a decoder's own error comes a whole buffer early.
codecs.register_error("transformer.nul", lambda error: ("\0", cast(UnicodeDecodeError, error).end))

MAX_CHARACTERS = 10_000_000  # In a line or a cell. A long novel has three million.
T = TypeVar("T")


def read_lines(path: Path, encoding: str, limit: int | None = MAX_CHARACTERS) -> Iterator[str]:
    """Yields the lines of a text file, which may be compressed, without their line ends."""
    with _opened(path) as binary:
        yield from stream_lines(binary, encoding, str(path), limit)


def read_start(path: Path, encoding: str) -> str:
    """Returns enough of a file's beginning to tell its format."""
    with _opened(path) as binary:
        return _as_text(io.BytesIO(binary.read(4096)), encoding).read()


def too_long(where: str) -> UserError:
    return UserError(
        f"{where} has over {MAX_CHARACTERS:,} characters, which is the limit. Break it into lines."
    )


def stream_lines(
    binary: BinaryIO, encoding: str, name: str, limit: int | None = MAX_CHARACTERS
) -> Iterator[str]:
    """Yields the lines of an open stream, each as soon as it arrives. The stream is left open."""
    text, number = _as_text(binary, encoding), 1
    try:
        lines = iter(functools.partial(text.readline, limit + 2 if limit else -1), "")
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise UnicodeError
            if number == 1 and not line.endswith("\n") and line.count("\r") > 1:
                raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")
            if limit and len(line) > limit and len(line.removesuffix("\r\n").rstrip("\n")) > limit:
                raise too_long(f"{name}, line {number:,},")
            yield unicodedata.normalize("NFC", line.rstrip("\r\n"))
    except UnicodeError:
        expected = "UTF-8" if encoding == "utf-8-sig" else encoding
        raise UserError(
            f"{name}, line {number:,}, is not {expected} text. Save it as UTF-8, or set "
            "data.encoding to what it is, as in --config.data.encoding=cp1252 or utf-16."
        ) from None
    finally:
        if not binary.closed:
            text.detach()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, size)), [])


def in_chunks(lines: Iterable[str], size: int) -> Iterator[tuple[int, list[str]]]:
    """Yields the number of each chunk's first line, and its lines, stripped."""
    require(not isinstance(lines, str), "Give a list of lines, not one string: [text].")
    texts = (stripped(line, f"Line {number:,}") for number, line in enumerate(lines, 1))
    return zip(itertools.count(1, size), batched(texts, size), strict=False)


def with_progress(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yields the same items under a progress bar."""
    with progress(title, total) as advance:
        for chunk in batched(items, 1000):
            yield from chunk
            advance(len(chunk))


def one_line(text: str) -> str:
    """Returns the text of a cell or a record with spaces for its line breaks."""
    return text.replace("\r\n", " ").replace("\n", " ")


def _as_text(binary: BinaryIO, encoding: str) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(binary, encoding, errors="transformer.nul", newline="\n")
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen.xopen(path, "rb", threads=0) as binary:
            yield binary
    except UserError:
        raise
    except Exception as error:  # Each decompressor has an error of its own.
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        raise UserError(
            f"{path} is not a whole gzip, bzip2, xz or zstd file ({error}). Get it again."
        ) from None
