"""What kind of file a path is, and the settings by which files are read."""

import re
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from transformer.data.records.lines import read_start
from transformer.data.records.objects import is_json
from transformer.errors import require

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


class Reading(NamedTuple):
    encoding: str = "utf-8-sig"
    format: str | None = None  # Unset: by the extension.
    strict: bool = True  # False under data.reader_version 1.

    @classmethod
    def of(cls, data: ConfigDict) -> "Reading":
        return cls(data.encoding, data.format, data.reader_version > 1)


def format_of(path: Path, reading: Reading) -> str:
    """Returns one of the values of data.format. Where no extension tells, the start does."""
    extension = without_compression(path).suffix.lower()
    require(extension not in REFUSED, f"{path} is {REFUSED.get(extension)}")
    if reading.format or extension in TABLES:
        return reading.format or TABLES[extension]
    if reading.strict:
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return "parquet"
        if is_json(read_start(path, reading.encoding)):
            return "jsonl"
    return "text"


def without_compression(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def refuse_markup(start: str, name: object) -> None:
    """Tags would be translated and scored as if they were sentences."""
    for kind, pattern in MARKUP.items():
        require(
            not re.match(pattern, start.lstrip(), re.IGNORECASE),
            f"{name} is {kind}, not plain text. Extract its text, one example a line. If the tags "
            "are what you mean, set data.format=text.",
        )


def check_plain(path: Path, reading: Reading) -> None:
    if reading.strict and not reading.format:
        refuse_markup(read_start(path, reading.encoding), path)
