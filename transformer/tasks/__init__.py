"""What differs between tasks: the examples, the model, the loss and the metrics."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformer.tasks.task import Task


def find_task(name: str) -> "Task":
    """The `TASK` of the module of that name in this folder."""
    return importlib.import_module(f"transformer.tasks.{name}").TASK
