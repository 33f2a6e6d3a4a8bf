"""Bytes to lines of NFC text. Only a line feed ends a line, so that parallel files stay aligned."""

import codecs
import gzip
import io
import itertools
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from transformer.errors import UserError, require, stripped

# Bad bytes become NUL, which no text holds and UTF-16 read as UTF-8 is full of. One check then
# finds both, on the right line; a decoder's own error comes a whole buffer early.
codecs.register_error("transformer.nul", lambda error: ("\0", cast(UnicodeDecodeError, error).end))


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, which may be gzipped, without their line ends."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
            yield from stream_lines(cast(BinaryIO, binary), encoding, str(path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file ({error}). Get it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def stream_lines(binary: BinaryIO, encoding: str, name: str) -> Iterator[str]:
    """The lines of an open stream, each as soon as it arrives. The stream is left open."""
    try:
        text = io.TextIOWrapper(binary, encoding, errors="transformer.nul", newline="\n")
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    number = 1
    try:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise UnicodeError
            if number == 1 and not line.endswith("\n") and line.count("\r") > 1:
                raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")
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


def in_chunks(lines: Iterable[str], size: int) -> Iterator[tuple[int, list[str]]]:
    """The number of each chunk's first line, and its lines, stripped."""
    require(not isinstance(lines, str), "Give a list of lines, not one string: [text].")
    texts = (stripped(line, f"Line {number:,}") for number, line in enumerate(lines, 1))
    chunks = iter(lambda: list(itertools.islice(texts, size)), [])
    return zip(itertools.count(1, size), chunks, strict=False)


def one_line(text: str) -> str:
    """Text from a table's cell or a record, as `read_lines` would have given it."""
    return unicodedata.normalize("NFC", text.replace("\r\n", " ").replace("\n", " "))
