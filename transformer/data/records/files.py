"""Reading a file: its format, and its lines of NFC text.

Only a line feed ends a line, so that parallel files stay aligned.
"""

import codecs
import contextlib
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar, cast

import xopen

from transformer.errors import UserError, require, stripped

READER_VERSION = 2  # The rules by which new files are read: see data.reader_version.
COMPRESSED = ".gz", ".bz2", ".xz", ".zst"
TABLES = {".tsv": "tsv", ".csv": "csv", ".parquet": "parquet"}
TABLES |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")
REFUSED = dict.fromkeys(
    (".xlsx", ".xls", ".ods", ".numbers"), "a spreadsheet. Save it as CSV, in UTF-8."
) | dict.fromkeys((".zip", ".tar", ".tgz", ".7z"), "an archive. Unpack it, and name its files.")
MARKUP = {
    "TMX": r"(<[?!][^>]*>\s*)*<tmx\b",
    "XLIFF": r"(<[?!][^>]*>\s*)*<xliff\b",
    "SGML": r"(<[?!][^>]*>\s*)*<(mteval|srcset|refset|tstset|doc|seg)\b[^>\n]*[\"\s>]|<url>http",
    "XML": r"<\?xml\b",
    "HTML": r"<!doctype\b|<html\b",
}
MAX_CHARACTERS = 10_000_000  # In a line or a cell. A long novel has three million.
T = TypeVar("T")

# Bad bytes become NUL, which no text holds and UTF-16 read as UTF-8 is full of. One check then
# finds both, on the right line; a decoder's own error comes a whole buffer early.
codecs.register_error("transformer.nul", lambda error: ("\0", cast(UnicodeDecodeError, error).end))


class Reading(NamedTuple):
    """The settings by which files are read."""

    encoding: str = "utf-8-sig"
    format: str | None = None  # Unset: by the extension.
    strict: bool = True  # False under data.reader_version 1.

    def format_of(self, path: Path) -> str:
        """Returns one of the values of data.format. Where no extension tells, the start does."""
        extension = without_compression(path).suffix.lower()
        require(extension not in REFUSED, f"{path} is {REFUSED.get(extension)}")
        if self.format or extension in TABLES:
            return self.format or TABLES[extension]
        if self.strict:
            with path.open("rb") as file:
                if file.read(4) == b"PAR1":
                    return "parquet"
            if is_json(read_start(path, self.encoding)):
                return "jsonl"
        return "text"

    def check_plain(self, path: Path) -> None:
        if self.strict:
            self.refuse_markup(read_start(path, self.encoding), path)

    def refuse_markup(self, start: str, name: object) -> None:
        """Refuses a text that begins with tags, which would be taken for sentences."""
        for kind, pattern in MARKUP.items():
            require(
                bool(self.format) or not re.match(pattern, start.lstrip(), re.IGNORECASE),
                f"{name} is {kind}, not plain text. Extract its text, one example a line. If the "
                "tags are what you mean, set data.format=text.",
            )


def is_json(start: str) -> bool:
    """Whether a text begins as an object with a key does, or an array of such."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', start))


def without_compression(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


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


def one_line(text: str) -> str:
    """Returns the text of a cell or a record with spaces for its line breaks."""
    return text.replace("\r\n", " ").replace("\n", " ")


def joined(parts: Sequence[str]) -> str:
    """Returns the text of the columns that a + joins in data.columns."""
    return parts[0] if len(parts) == 1 else "\n".join(filter(None, map(str.strip, parts)))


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
