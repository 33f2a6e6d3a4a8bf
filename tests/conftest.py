"""One cache for the whole test run, and one trained model for every test that needs it."""

import os
import shutil
import tempfile
from pathlib import Path

import filelock
import hypothesis
import pytest

from tests import shapes

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
shapes.check_on_import("transformer.models", "transformer.ops")


def pytest_configure(config):
    # Workers and subprocesses inherit it. Setting TRANSFORMER_TEST_CACHE keeps it between runs.
    if not hasattr(config, "workerinput"):
        scratch = tempfile.mkdtemp(prefix="transformer-tests-")
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
        os.environ["TRANSFORMER_TEST_SCRATCH"] = scratch
        os.environ["TRANSFORMER_CACHE_DIR"] = os.environ.get("TRANSFORMER_TEST_CACHE", scratch)

    from transformer.runtime import prepare_runtime

    prepare_runtime()


@pytest.fixture(scope="session")
def trained_run():
    """`tiny` for 300 steps, with checkpoints at 100, 200 and 300. Copy it before changing it."""
    import transformer
    from tests.support import trained_config

    run = Path(os.environ["TRANSFORMER_TEST_SCRATCH"], "trained")
    with filelock.FileLock(run.with_suffix(".lock")):
        transformer.train_and_evaluate(trained_config(), run)
    return run


@pytest.fixture(scope="session")
def translator(trained_run):
    import transformer

    return transformer.load(trained_run)


@pytest.fixture(scope="session")
def dev_pairs(translator):
    from tests.data.support import read_split

    return read_split(translator.config.data, "dev")


@pytest.fixture
def run_copy(trained_run, tmp_path):
    return Path(shutil.copytree(trained_run, tmp_path / "run"))


@pytest.fixture
def command(capfd):
    """Runs `transformer ...` in this process, and gives its exit status, stdout and stderr."""
    from transformer.cli.main import main

    def run(*argv):
        capfd.readouterr()
        try:
            main([str(word) for word in argv])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run
