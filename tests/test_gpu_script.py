"""benchmarks/gpu.sh, without a GPU."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "benchmarks" / "gpu.sh"


def run(logs, *words, **variables):
    env = {"TRANSFORMER_DATA_DIR": str(logs)} | os.environ | {"PYTHON": sys.executable} | variables
    return subprocess.run([SCRIPT, "--logs", logs, *words], env=env, capture_output=True, text=True)


def test_a_part_that_fails_or_overruns_keeps_its_log_and_stops_no_other(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\necho "ran $*"\ncase "$*" in *pytest*) exit 1;; *big*) sleep 60;; esac\n'
    )
    python.chmod(0o755)
    parts = "kernels", "train_big", "search"
    result = run(tmp_path, "--rehearse", *parts, PYTHON=str(python), LIMIT="2")
    assert result.returncode == 1
    for part, ending in zip(parts, ("FAILED", "ran out of time", "passed"), strict=True):
        log = (tmp_path / f"{part}.log").read_text()
        assert log.startswith("ran -m") and f"{part}: {ending}" in log


def test_an_unknown_part_is_refused(tmp_path):
    result = run(tmp_path, "kernel")
    assert result.returncode == 2 and "Choose from kernels" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("part", subprocess.check_output([SCRIPT, "--list"], text=True).split())
def test_each_part_can_be_rehearsed(tmp_path, part):
    peers = all(map(importlib.util.find_spec, ("torch", "transformers", "ctranslate2")))
    if not (peers and os.environ.get("TRANSFORMER_DATA_DIR")):
        pytest.skip("it needs the peers, and public corpora in TRANSFORMER_DATA_DIR")
    result = run(tmp_path, "--rehearse", part)
    assert result.returncode == 0, result.stdout[-3000:]
    log = (tmp_path / f"{part}.log").read_text()
    assert any(figure in log for figure in ("|--:|", "perplexity", "test session starts"))
