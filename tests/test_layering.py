"""The package's layers, read from its source. Imports inside functions and by name count too."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

from transformer.plugins import TASKS

PACKAGE = Path(__file__).parents[1] / "transformer"
# Each line imports only from the lines below it. The other top-level modules are the last line.
LAYERS = [
    "__main__",
    "cli",
    "__init__ builtin",
    "sweeps interop planning",
    "reports",
    "loading",
    "training",
    "tasks",
    "decoding baselines runs metrics display",
    "models",
    "ops config data",
]
LEVELS = {name: level for level, line in enumerate(LAYERS) for name in line.split()}
PATHS = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(source, *, by_name=False):
    """Yields our modules that a source imports, and with `by_name` those that a string names."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "A relative import would slip past this test."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif by_name and isinstance(node, ast.Constant) and isinstance(node.value, str):
            names = re.findall(r"^(transformer[\w.]+):\w*$", node.value)
        for first, *parts in (name.split(".") for name in names):
            if first == "transformer":
                prefixes = (".".join(parts[:n]) for n in range(len(parts), 0, -1))
                yield next((prefix for prefix in prefixes if prefix in PATHS), "__init__")


def may_import(importer, imported):
    above, below = importer.split(".")[0], imported.split(".")[0]
    if above == below or below not in LEVELS:
        return True
    return LEVELS.get(above, len(LAYERS)) < LEVELS[below] or above == "__init__"


def test_the_check_sees_an_import_inside_a_function():
    source = (
        "def f():\n    from transformer.training import loop\n    g('transformer.cli.main:main')"
    )
    assert list(imports_of(source, by_name=True)) == ["training.loop", "cli.main"]
    assert not may_import("tasks.task", "training.loop") and not may_import("runs", "metrics")
    assert not may_import("errors", "config") and may_import("training.loop", "tasks.task")


def test_every_folder_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= LEVELS.keys()


def test_each_layer_imports_only_from_those_below_it():
    upward = [
        (module, imported)
        for module, path in PATHS.items()
        for imported in imports_of(path.read_text("utf-8"), by_name=True)
        if not may_import(module, imported)
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_cycle():
    graph = {name: set(imports_of(path.read_text("utf-8"))) for name, path in PATHS.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(PATHS)


@pytest.mark.parametrize("folder", ["training", "runs", "reports", "sweeps"])
def test_the_core_names_no_task(folder):
    words = re.compile(rf"\b({'|'.join(TASKS)}|translator|classifier|ngram)\b", re.IGNORECASE)
    shared = {"tasks.task", "tasks.objective", "tasks.evaluator", "tasks.batching"}
    for path in (PACKAGE / folder).rglob("*.py"):
        source = path.read_text("utf-8")
        assert not words.findall(source), path
        assert {x for x in imports_of(source) if x.startswith("tasks")} <= shared, path
