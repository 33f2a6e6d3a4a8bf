import functools
import hashlib
import http.server
import threading
import time

import pooch
import pytest

from transformer.data import downloads
from transformer.data.corpora import read_split
from transformer.data.downloads import Download, fetch
from transformer.errors import UserError

PIN = hashlib.sha256(b"text").hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served").write_bytes(b"text")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_fetched_once(server, tmp_path):
    path = tmp_path / "corpus" / "a"
    for name in "served", "gone":
        fetch([Download(f"{server}/{name}", PIN, path)])
        assert path.read_bytes() == b"text"


def test_text_that_differs_from_its_pin_is_used_only_if_asked_for(
    server, tmp_path, messages, monkeypatch
):
    path = tmp_path / "val.en"
    path.write_bytes(b"edited")
    wanted = [Download(f"{server}/served", PIN, path)]
    with pytest.raises(UserError, match=r"differs from the published.*ALLOW_UNPINNED=1"):
        fetch(wanted)
    monkeypatch.setenv("TRANSFORMER_ALLOW_UNPINNED", "1")
    fetch(wanted)
    assert path.read_bytes() == b"edited" and "differs from the published file" in messages[-1]


def test_an_archive_may_have_been_packed_again(server, tmp_path, messages):
    path = tmp_path / "dev.tar.gz"
    path.write_bytes(b"packed again")
    fetch([Download(f"{server}/served", PIN, path)])
    assert path.read_bytes() == b"packed again" and "differs" in messages[-1]


@pytest.mark.parametrize(("name", "message"), [("served", "SHA-256"), ("gone", "answered 404")])
def test_a_bad_download_leaves_nothing(server, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        fetch([Download(f"{server}/{name}", "0" * 64, tmp_path / "corpus" / "a")])
    assert not list(tmp_path.glob("corpus/*"))


def test_a_silent_network_is_given_up_on_in_time(make_data, monkeypatch, tmp_path):
    assert downloads.SECONDS_TO_ANSWER < 15
    monkeypatch.setattr(downloads, "SECONDS_TO_ANSWER", 0.1)
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", lambda *_, **__: time.sleep(10))
    began = time.monotonic()
    with pytest.raises(UserError, match=r"(?s)no network.*multi30k/tok.*train\.lc.*--config=tiny"):
        read_split(make_data(corpus="multi30k"), "dev")
    assert time.monotonic() - began < 5
    assert not (tmp_path / "corpora").exists()
