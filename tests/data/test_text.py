import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import unicodedata

import pyarrow
import pytest

from transformer.data.records.files import read_lines, stream_lines
from transformer.errors import UserError

CLEAN = "Grüße\ncafé au lait\n"
ZSTD = pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("crlf", CLEAN.replace("\n", "\r\n").encode(), "utf-8-sig"),
        ("mark", CLEAN.encode("utf-8-sig"), "utf-8-sig"),
        ("unended", CLEAN.rstrip().encode(), "utf-8-sig"),
        ("zipped.gz", gzip.compress(CLEAN.encode(), mtime=0), "utf-8-sig"),
        ("a.xz", lzma.compress(CLEAN.encode()), "utf-8-sig"),
        ("a.bz2", bz2.compress(CLEAN.encode()), "utf-8-sig"),
        ("a.zst", ZSTD, "utf-8-sig"),
        ("zipped with no extension", gzip.compress(CLEAN.encode(), mtime=0), "utf-8-sig"),
        ("decomposed", unicodedata.normalize("NFD", CLEAN).encode(), "utf-8-sig"),
        ("wide", CLEAN.encode("utf-16"), "utf-16"),
        ("latin", CLEAN.encode("latin-1"), "latin-1"),
    ],
)
def test_every_way_of_saving_gives_the_clean_lines(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content)
    assert list(read_lines(tmp_path / name, encoding)) == ["Grüße", "café au lait"]


def test_the_locale_does_not_matter(tmp_path):
    (tmp_path / "a").write_bytes(CLEAN.encode())
    code = (
        "import pathlib; from transformer.data.records.files import read_lines;"
        "print(ascii(next(read_lines(pathlib.Path('a'), 'utf-8-sig'))))"
    )
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=tmp_path)
    assert output.decode().strip() == ascii("Grüße")


@pytest.mark.parametrize("inside", ["\r", "\x85", "\u2028", "\f", "\t"])
def test_only_a_line_feed_ends_a_line(tmp_path, inside):
    (tmp_path / "a").write_bytes(f"a{inside}b\nc\n".encode())
    assert list(read_lines(tmp_path / "a", "utf-8")) == [f"a{inside}b", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\n" * 5000 + CLEAN.encode("latin-1"), r"bad, line 5,001,.*data\.encoding"),
        (b"fine\ncut \xc3", r"bad, line 2,.*data\.encoding"),
        (CLEAN.encode("utf-16"), r"bad, line 1,.*data\.encoding"),
        ("plain\n".encode("utf-16-le"), r"bad, line 1,.*data\.encoding"),
        (b"a\rb\rc\r", "CR alone"),
    ],
    ids=["latin-1", "cut short", "utf-16", "utf-16 with no mark", "old Mac"],
)
def test_bytes_that_are_not_lines_of_text_are_refused(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "bad", "utf-8-sig"))


@pytest.mark.parametrize("kind", ["gz", "xz", "bz2", "zst"])
def test_a_truncated_archive_is_refused(tmp_path, kind):
    compress = {
        "gz": gzip.compress,
        "xz": lzma.compress,
        "bz2": bz2.compress,
        "zst": lambda _: ZSTD,
    }
    (path := tmp_path / f"a.{kind}").write_bytes(compress[kind](CLEAN.encode())[:-9])
    with pytest.raises(UserError, match="not a whole gzip"):
        list(read_lines(path, "utf-8"))


def test_an_endless_line_is_refused_without_being_read_to_its_end():
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"a" * len(buffer)
            return len(buffer)

    with pytest.raises(UserError, match="line 1, has over 10,000,000 characters"):
        next(stream_lines(io.BufferedReader(Endless()), "utf-8", "stdin"))
    longest = io.BytesIO(b"a" * 10_000_000 + b"\r\nb")
    assert list(map(len, stream_lines(longest, "utf-8", "stdin"))) == [10_000_000, 1]


def test_a_stream_gives_each_line_as_it_comes_and_stays_open():
    out, into = os.pipe()
    os.set_blocking(out, False)  # Reading ahead then fails, rather than hanging.
    with os.fdopen(out, "rb") as reader, os.fdopen(into, "wb", buffering=0) as writer:
        lines = stream_lines(reader, "utf-8-sig", "stdin")
        for typed in ("", "a", "café"):
            writer.write(f"{typed}\n".encode())
            assert next(lines) == typed
        lines.close()
        assert not reader.closed
