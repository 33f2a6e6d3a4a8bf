import shutil
import sys
from pathlib import Path

import pytest

from transformer import plugins
from transformer.config import default_config, with_changes


@pytest.fixture
def forget_plugins(monkeypatch, tmp_path):
    """Works in an empty folder. Calling the fixture unloads what has been imported from there."""
    plugins.load_installed()
    registries = (*plugins.PARTS, plugins.FIELDS)
    before = [registry.entries for registry in registries]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # Loading a config file adds its folder, where an earlier test may have left a module.
    path = [x for x in sys.path if x and not Path(x).is_relative_to(tmp_path.parent)]

    def forget():
        monkeypatch.setattr(sys, "path", list(path))
        for registry, entries in zip(registries, before, strict=True):
            monkeypatch.setattr(registry, "entries", dict(entries))
        for file in tmp_path.glob("*.py"):
            sys.modules.pop(file.stem, None)

    forget()
    yield forget
    forget()


@pytest.fixture
def line_config(forget_plugins, tmp_path):
    """Loads `line_fitting` from the working directory, and makes configs of 8 rows a step."""
    shutil.copy(Path(__file__).with_name("line_fitting.py"), tmp_path)
    plugins.search_also(tmp_path)
    plugins.load("line_fitting")
    fields = {
        "task": "line",
        "data.max_length": 1,
        "optimizer.name": "sgd",
        "optimizer.schedule": "halving",
        "optimizer.learning_rate": 0.1,
        "optimizer.warmup_steps": 0,
        "train.batch_tokens": 8,
        "train.steps": 6,
        "train.log_every": 2,
    }
    return lambda changes=None: with_changes(default_config(), fields | (changes or {}))
