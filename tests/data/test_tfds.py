"""The real wmt14_translate builder, on small archives in the real layout."""

import errno
import gzip
import io
import os
import signal
import subprocess
import sys
import tarfile
import types
import zipfile
from pathlib import Path

import pooch
import pytest

from tests.data.support import (
    prepare_pairs,
    read_split,
    training_pairs,
)
from transformer.cache import cache_folder
from transformer.data.corpora import named, tfds
from transformer.errors import UserError

STEMS = {
    "training-parallel-europarl-v7.tgz": "training/europarl-v7.de-en",
    "training-parallel-commoncrawl.tgz": "commoncrawl.de-en",
    "training-parallel-nc-v9.tgz": "training/news-commentary-v9.de-en",
}
TRAIN = [(f"one\rline {i}", f"eine Zeile für {i}") for i in range(30)]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", refuse)


def write_archives(folder, dev="Grüße"):
    contents = {
        name: {
            f"{stem}.{language}": "".join(f"{pair[side]}\n" for pair in TRAIN[i::3])
            for side, language in enumerate(("en", "de"))
        }
        for i, (name, stem) in enumerate(STEMS.items())
    }
    contents["dev.tgz"] = {
        "dev/newstest2013.en": "Greetings\n",
        "dev/newstest2013.de": f"{dev}\n",
        "dev/newstest2014-deen-ref.en.sgm": '<doc>\n<seg id="1">A trial</seg>\n</doc>\n',
        "dev/newstest2014-deen-src.de.sgm": '<doc>\n<seg id="1">Eine Prüfung</seg>\n</doc>\n',
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, members in contents.items():
        with tarfile.open(folder / name, "w:gz") as archive:
            for member, text in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(text.encode())
                archive.addfile(info, io.BytesIO(text.encode()))


def test_wmt14_is_built_from_its_archives(make_data, tmp_path, capsys):
    folder = tmp_path / "corpora" / "wmt14_translate"
    write_archives(folder)
    data = make_data(corpus="wmt14")
    assert prepare_pairs(data).dev == [("Greetings", "Grüße")]
    assert sorted(training_pairs(data)) == sorted(TRAIN)
    assert read_split(data, "test") == [("A trial", "Eine Prüfung")]
    assert len(list(folder.parent.rglob("*"))) == 5
    assert not capsys.readouterr().out

    write_archives(folder, dev="Hallo")
    named = make_data(corpus="tfds:wmt14_translate/de-en")
    assert read_split(named, "dev") == [("Hallo", "Greetings")]


def test_downloading_does_not_lead_to_a_second_build(make_data, monkeypatch, messages):
    def fetch(wanted):
        if wanted:
            write_archives(wanted[0].path.parent)

    monkeypatch.setattr(tfds, "fetch", fetch)
    for split in ("dev", "test"):
        assert len(read_split(make_data(corpus="wmt14"), split)) == 1
    assert sum("Building" in message for message in messages) == 1


def test_with_no_network_every_archive_is_named(make_data):
    with pytest.raises(UserError, match=r"(?s)corpora/wmt14_translate.*--config=tiny") as error:
        prepare_pairs(make_data(corpus="wmt14"))
    assert all(name in str(error.value) for name in [*STEMS, "dev.tgz"])


@pytest.mark.parametrize("damage", [lambda _: b"<html>", lambda whole: whole[: len(whole) // 2]])
def test_a_damaged_archive_is_refused(make_data, tmp_path, damage):
    folder = tmp_path / "corpora" / "wmt14_translate"
    write_archives(folder)
    (folder / "dev.tgz").write_bytes(damage((folder / "dev.tgz").read_bytes()))
    with pytest.raises(UserError, match=r"dev\.tgz is damaged"):
        read_split(make_data(corpus="wmt14"), "dev")


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_such_set", "cannot load"), ("wmt14_translate", "has cs, en, not en and de")],
)
def test_a_dataset_without_the_languages_is_refused(make_data, name, message):
    with pytest.raises(UserError, match=message):
        read_split(make_data(corpus=f"tfds:{name}", source_lang="en", target_lang="de"), "dev")


def in_another_process(root, prelude):
    """Builds wmt14 from the archives under `root`, after running `prelude`."""
    code = f"""
import os, pathlib, sys
{prelude}
from transformer.data.corpora.named import tfds_files
prefix = tfds_files("wmt14_translate/de-en", ("en", "de"), pathlib.Path({str(root)!r}), "train")
print(prefix.with_suffix(".en"))
assert "tensorflow" not in sys.modules
"""
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_split_past_the_shufflers_limit_needs_neither_tensorflow_nor_array_record(tmp_path):
    """array_record exists only on Linux. Nothing may ask the network either."""
    write_archives(tmp_path / "wmt14_translate")
    prelude = """
import socket
socket.getaddrinfo = socket.socket.connect = lambda *_: os._exit(3)
sys.modules["array_record"] = None
from tensorflow_datasets.core import shuffle
shuffle.MAX_MEM_BUFFER_SIZE = 100
"""
    built = in_another_process(tmp_path, prelude)
    assert built.returncode == 0, built.stderr
    with Path(built.stdout.strip()).open(newline="\n") as file:
        assert sorted(file) == sorted(f"{source}\n" for source, _ in TRAIN)


@pytest.mark.parametrize("limit", [1000 << 20, 100], ids=["in memory", "spilt to disk"])
def test_the_order_is_that_of_tfdss_own_writer(make_data, tmp_path, monkeypatch, limit):
    pytest.importorskip("array_record")
    import tensorflow_datasets
    from tensorflow_datasets.core import shuffle

    root = tmp_path / "corpora" / "wmt14_translate"
    write_archives(root)
    ours = training_pairs(make_data(corpus="wmt14"))

    files = types.SimpleNamespace(GFile=open, exists=os.path.exists, remove=os.remove)
    monkeypatch.setitem(
        vars(shuffle), "tf", types.SimpleNamespace(io=types.SimpleNamespace(gfile=files))
    )
    monkeypatch.setattr(shuffle, "MAX_MEM_BUFFER_SIZE", limit)
    builder = tensorflow_datasets.builder(
        "wmt14_translate/de-en", data_dir=tmp_path / "theirs", file_format="array_record"
    )
    manager = tfds.Archives(root, tmp_path / "unpacked", builder.url_infos)
    manager.downloaded_size = 0
    monkeypatch.setattr(builder, "_make_download_manager", lambda *_, **__: manager)
    builder.download_and_prepare()
    theirs = [(x["en"].decode(), x["de"].decode()) for x in builder.as_data_source("train")]
    assert ours == theirs != sorted(theirs)


def test_the_hash_that_released_runs_recorded_still_holds(make_data, tmp_path):
    write_archives(tmp_path / "corpora" / "wmt14_translate")
    recorded = "226323c25a7bdb86659ba0fdc732a07fac63085f3ce11eb0844e11b68a69605c"  # By 0.2.0.
    assert prepare_pairs(make_data(corpus="wmt14")).hashes["train"] == recorded


def test_a_cache_whose_path_looks_like_a_pattern(make_data, tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFORMER_CACHE_DIR", str(tmp_path / "cache [old]"))
    write_archives(tmp_path / "corpora" / "wmt14_translate")
    assert sorted(training_pairs(make_data(corpus="wmt14"))) == sorted(TRAIN)


def test_a_killed_build_is_not_taken_for_whole_and_its_files_are_cleared(make_data, tmp_path):
    root = tmp_path / "corpora"
    write_archives(root / "wmt14_translate")
    after_the_first_split = """
from transformer.data.corpora import tfds
write = tfds._write_sorted
tfds._write_sorted = lambda *args: write(*args) and os.kill(os.getpid(), 9)
"""
    assert in_another_process(root, after_the_first_split).returncode == -signal.SIGKILL
    assert list(cache_folder("prepared").glob("*.partial/train.en"))
    (root / "wmt14_translate" / "notes.txt").touch()  # As a download does, this changes the key.
    assert read_split(make_data(corpus="wmt14"), "test") == [("A trial", "Eine Prüfung")]
    assert not list(cache_folder("prepared").glob("*.partial"))


@pytest.mark.parametrize("stage", ["shutil.copyfileobj", "transformer.data.corpora.tfds._line"])
def test_a_full_disk_is_named_and_leaves_nothing(make_data, tmp_path, stage):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_archives(tmp_path / "corpora" / "wmt14_translate")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, full)
        with pytest.raises(UserError, match=r"No space left.*TRANSFORMER_CACHE_DIR"):
            read_split(make_data(corpus="wmt14"), "dev")
    assert not [path for path in cache_folder("prepared").iterdir() if path.is_dir()]
    assert read_split(make_data(corpus="wmt14"), "dev") == [("Greetings", "Grüße")]


def test_builders_of_a_gzipped_table_and_of_a_zip(tmp_path):
    pairs = [(f"line {i}", f"Zeile {i}") for i in range(20)]
    for name in "para_crawl", "opus":
        (tmp_path / name).mkdir()
    table = "".join(f"{source}\t{target}\n" for source, target in pairs).encode()
    (tmp_path / "para_crawl" / "en-de.bicleaner07.txt.gz").write_bytes(gzip.compress(table))
    with zipfile.ZipFile(tmp_path / "opus" / "de-en.txt.zip", "w") as archive:
        for side, language in enumerate(("en", "de")):
            archive.writestr(f"EMEA.de-en.{language}", "".join(f"{p[side]}\n" for p in pairs))
    for name in "para_crawl/ende", "opus/medical":
        prefix = named.tfds_files(name, ("en", "de"), tmp_path, "train")
        sides = [prefix.with_suffix(side).read_text() for side in (".en", ".de")]
        found = zip(*(map(str.strip, side.splitlines()) for side in sides), strict=True)
        assert sorted(found) == sorted(pairs)
