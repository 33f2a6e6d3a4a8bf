"""When a plug-in's code is run, and what a run records of it."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import transformer
from tests.support import small_config, small_flags, spawn
from transformer import plugins
from transformer.config import flatten
from transformer.runs.folder import RunFolder
from transformer.training.resolve import resolved


@pytest.fixture
def run(line_config, forget_plugins):
    """A run of the plug-in's task, as a process that has not loaded the plug-in finds it."""
    transformer.train_and_evaluate(line_config(), "run")
    forget_plugins()
    return "run"


def test_opening_a_run_imports_nothing_until_the_plugin_is_allowed(run, command):
    for argv in ("evaluate", run), ("compare", run, run), ("predict", run):
        status, _, error = command(*argv)
        assert status == 2 and "for its task line" in error and "--plugin line_fitting" in error
    status, _, error = command("train", *small_flags(train__init_from=run), "--workdir", "child")
    assert status == 2 and "--plugin line_fitting" in error
    plugins.search_also(Path.cwd())  # Even where it could be imported.
    with pytest.raises(transformer.UserError, match="needs the plug-in"):
        transformer.load(run)
    assert "line_fitting" not in sys.modules
    status, output, error = command("evaluate", run, "--plugin", "line_fitting")
    assert status == 0 and "mean error" in output and "changed" not in error


def test_a_changed_source_is_reported_and_keeps_runs_from_counting_as_seeds(
    run, line_config, command
):
    with Path("line_fitting.py").open("a") as file:
        file.write("# An edit.\n")
    status, _, error = command("evaluate", run, "--plugin", "line_fitting")
    assert status == 0 and "The source of the plug-in 'line_fitting' has changed" in error
    transformer.train_and_evaluate(line_config({"seed": 1}), "later")
    first, second = transformer.compare([run, "later"]).results
    assert first["fields"].keys() == {"source of line_fitting"} and second["runs"] == ["later"]


def test_two_plugins_that_claim_one_name_are_refused(run, command):
    shutil.copy("line_fitting.py", "rival.py")
    status, _, error = command("evaluate", run, "--plugin", "line_fitting", "--plugin", "rival")
    assert status == 2 and "line_fitting and the plug-in rival register the task 'line'" in error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("transformer.register_schedule('cosine', abs)", "Both transformer itself and the plug-in"),
        ("transformer.register_fields({'seed': transformer.Field(1)})", "the field 'seed'"),
        ("transformer.Field([1, 2])", "its default cannot be [1, 2]"),
        ("import absent", "mine cannot be imported: ModuleNotFoundError"),
    ],
)
def test_a_faulty_plugin_gets_one_message(forget_plugins, command, source, message):
    Path("mine.py").write_text(f"import transformer\n{source}\n")
    status, _, error = command("train", "--config=tiny", "--plugin", "mine")
    assert status == 2 and message in error


def test_a_run_that_uses_nothing_of_a_loaded_plugin_holds_no_trace_of_it(line_config, command):
    config = resolved(small_config())
    assert not plugins.used_by(flatten(config)) and "line" not in config
    assert "optimizer.momentum" not in flatten(config)
    status, _, error = command("train", "--config=tiny", "--config.optimizer.momentum=0.9")
    assert status == 2 and "with optimizer.name=muon" in error


def test_a_module_of_fields_alone_is_needed_once_one_is_changed(forget_plugins):
    Path("mine.py").write_text(
        "import transformer\ntransformer.register_fields({'model.width': transformer.Field(1)})"
    )
    plugins.search_also(Path.cwd())
    plugins.load("mine")
    assert "width" not in resolved(small_config()).model
    used = plugins.used_by(flatten(resolved(small_config(model__width=2))))
    assert used["mine"]["provides"] == ["field model.width"]


def test_a_config_file_imports_the_plugin_beside_it(line_config, forget_plugins, command):
    fields = flatten(line_config())
    forget_plugins()
    Path("experiment.py").write_text(
        "import line_fitting\nfrom transformer.config import default_config, with_changes\n"
        f"get_config = lambda: with_changes(default_config(), {fields!r})\n"
    )
    status, output, _ = command("train", "--config=experiment.py", "--config.line.slope=3")
    assert status == 0 and "evaluate runs/experiment --plugin line_fitting" in output
    [(module, about)] = RunFolder.open("runs/experiment").record()["plugins"].items()
    assert module == "line_fitting" and len(about["source"]) == 64
    assert about["provides"] == ["task line", "optimiser sgd", "schedule halving"]


@pytest.mark.slow
def test_an_installed_entry_point_allows_its_plugin(run, tmp_path):
    (about := tmp_path / "line_fitting-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: line-fitting\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[transformer.plugins]\nline = line_fitting\n")
    output, error = spawn("evaluate", run, "--json").communicate()
    assert json.loads(output)["error"] > 0, error
