import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from transformer.data import store
from transformer.errors import UserError


def test_a_build_that_was_killed_is_done_again():
    code = (
        "import os; from transformer.data.store import cached;"
        "cached('a', 1, lambda folder: [(folder / 'half').touch(), os.kill(os.getpid(), 9)])"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    folder = store.cached("a", 1, lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_many_callers_share_one_build():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "whole").touch()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: (store.cached("a", 1, build) / "whole").exists(), range(4)))
    assert len(builds) == 1


def test_a_full_disk_is_reported_and_leaves_nothing(tmp_path):
    def build(folder):
        (folder / "half").touch()
        raise OSError(28, "No space left on device")

    with pytest.raises(UserError, match=r"No space left.*TRANSFORMER_CACHE_DIR"):
        store.cached("a", 1, build)
    assert not list(tmp_path.rglob("half"))


def test_a_large_file_edited_to_the_same_size_and_time_has_another_stamp(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "HASHED_BYTES", 0)
    path = tmp_path / "a"
    path.write_text("one")
    before, status = store.stamp(path), path.stat()
    time.sleep(0.02)
    assert store.stamp(path) == before
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert store.stamp(path) != before
