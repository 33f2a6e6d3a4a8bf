"""The caps on the caches. Each test has a cache of its own."""

import os
import shutil
import subprocess
import sys

import pytest

from transformer import cache
from transformer.data import store
from transformer.data.store import cached
from transformer.errors import UserError

USER = """
import sys
from transformer.data.store import cached

def build(folder):
    (folder / "ids").write_bytes(bytes(1000))
    if sys.argv[1] == "building":
        print(flush=True)
        input()

folder = cached("theirs", 0, build)
print(flush=True)
input()
assert (folder / "ids").read_bytes() == bytes(1000)
"""


def entry(kind):
    return cached(kind, 0, lambda folder: (folder / "ids").write_bytes(bytes(1000)))


def kinds():
    folders = [path for path in cache.cache_folder("prepared").iterdir() if path.is_dir()]
    return {path.name.split("-")[0] for path in folders}


def as_a_new_process():
    while store._leases:
        store._leases.popitem()[1].release()


@pytest.fixture
def cap(monkeypatch):
    return lambda size: monkeypatch.setenv("TRANSFORMER_PREPARED_CACHE_GB", str(size / 1e9))


def test_the_least_recently_used_entry_goes_first(cap):
    cap(3500)
    for age, kind in enumerate("abc"):
        os.utime(entry(kind), (age, age))
    entry("a")
    as_a_new_process()
    entry("d")
    assert kinds() == {"a", "c", "d"}


def test_a_process_keeps_all_that_it_has_asked_for(cap):
    cap(0)
    folders = [entry(kind) for kind in "abc"]
    assert [(folder / "ids").stat().st_size for folder in folders] == [1000] * 3


@pytest.mark.parametrize("stage", ["building", "reading"])
def test_another_process_keeps_its_entry_until_it_dies(cap, stage):
    cap(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", USER, stage], **pipes) as other:
        other.stdout.readline()
        entry("a")
        assert kinds() == {"theirs", "a"}
        other.kill()
    entry("b")
    assert kinds() == {"a", "b"}
    assert len(list(cache.cache_folder("leases").glob("process-*"))) == 1


def test_files_that_entries_share_count_once(cap):
    cap(2500)
    first = entry("a")
    cached("b", 0, lambda folder: os.link(first / "ids", folder / "ids"))
    as_a_new_process()
    entry("c")
    assert kinds() == {"a", "b", "c"}


def test_downloads_and_other_files_are_never_evicted(cap):
    cap(0)
    theirs = [cache.cache_folder(name) / "notes" / "a" for name in cache.CAPS_GB | {"corpora": 0}]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("text")
    entry("a")
    cache.trim_compiled()
    assert [path.read_text() for path in theirs] == ["text"] * 3


def test_a_cache_that_was_deleted_is_leased_again(cap):
    cap(0)
    shutil.rmtree(entry("a").parents[1])
    entry("b")
    entry("c")
    assert kinds() == {"b", "c"}


def test_compiled_programs_go_by_their_last_use(monkeypatch):
    folder = cache.cache_folder("compiled")
    folder.mkdir(parents=True)
    for name, read, written in ("a", 9, 1), ("b", 2, 2), ("c", 3, 3):
        (folder / f"{name}-cache").write_bytes(bytes(1000))
        os.utime(folder / f"{name}-cache", (read, written))
    monkeypatch.setenv("TRANSFORMER_COMPILED_CACHE_GB", "2.5e-6")
    cache.trim_compiled()
    assert sorted(path.name for path in folder.iterdir()) == ["a-cache", "c-cache"]


@pytest.mark.slow
def test_the_programs_that_jax_writes_are_trimmed_when_a_command_starts():
    start = "from transformer.runtime import prepare_runtime; prepare_runtime()"
    compile_one = (
        "import jax; jax.config.update('jax_persistent_cache_min_compile_time_secs', 0);"
        "jax.jit(lambda x: x + 1)(1)"
    )
    subprocess.run([sys.executable, "-c", f"{start}; {compile_one}"], check=True)
    assert list(cache.cache_folder("compiled").iterdir())
    no_room = os.environ | {"TRANSFORMER_COMPILED_CACHE_GB": "0"}
    subprocess.run([sys.executable, "-c", start], check=True, env=no_room)
    assert not list(cache.cache_folder("compiled").iterdir())


@pytest.mark.parametrize("value", ["50GB", "-1", "nan"])
def test_a_cap_that_is_no_size_is_refused(monkeypatch, value):
    monkeypatch.setenv("TRANSFORMER_PREPARED_CACHE_GB", value)
    with pytest.raises(UserError, match="TRANSFORMER_PREPARED_CACHE_GB cannot be"):
        entry("a")
