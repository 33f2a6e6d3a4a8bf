import functools
import hashlib
import http.server
import threading
import time

import pooch
import pytest

from tests.data.support import (
    read_split,
)
from transformer.data.corpora import downloads
from transformer.data.corpora.downloads import Download, fetch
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


def test_a_file_is_fetched_once(server, tmp_path, messages):
    path = tmp_path / "corpus" / "a"
    fetch([Download(f"{server}/served", PIN, path)])
    assert path.read_bytes() == b"text"
    path.write_bytes(b"edited")
    fetch([Download(f"{server}/gone", PIN, path)])
    assert path.read_bytes() == b"edited"
    assert "differs from the published file" in messages[-1]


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
