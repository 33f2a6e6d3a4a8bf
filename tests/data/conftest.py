import logging
import os
from pathlib import Path

import pytest

from tests.data.support import (
    config_with,
)
from transformer.config import default_config
from transformer.console import log
from transformer.tasks.translation.data import resolve


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFORMER_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def make_data(tmp_path):
    """A resolved `config.data` with small settings, and no corpora in its folder."""

    def make(**fields):
        data = default_config().data
        data.update(vocab_size=400, max_length=64, dev_size=10, dir=str(tmp_path / "corpora"))
        data.update({k: str(v) if isinstance(v, Path) else v for k, v in fields.items()})
        resolve(config_with(data))
        return data

    return make


@pytest.fixture
def write_pairs(tmp_path):
    def write(name, pairs):
        for side, language in enumerate(("en", "de")):
            text = "".join(f"{pair[side]}\n" for pair in pairs)
            (tmp_path / f"{name}.{language}").write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def messages():
    said = []
    handler = logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    log.addHandler(handler)
    yield said
    log.removeHandler(handler)


@pytest.fixture
def public_corpora():
    if not os.environ.get("TRANSFORMER_DATA_DIR"):
        pytest.skip("TRANSFORMER_DATA_DIR does not name a folder of public corpora")
    return os.environ["TRANSFORMER_DATA_DIR"]
