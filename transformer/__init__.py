"""A research codebase for the Transformer. Importing this loads no JAX."""

import importlib
from typing import TYPE_CHECKING, Any

import transformer.builtin
from transformer import plugins
from transformer.config.field import Field, Role
from transformer.data.corpora.corpus import Corpus
from transformer.errors import UserError
from transformer.metrics import Metric
from transformer.plugins import register_fields
from transformer.tasks.task import Task

if TYPE_CHECKING:
    from transformer.loading import load
    from transformer.reports.compare_runs import compare
    from transformer.training.loop import train_and_evaluate

register_task = plugins.TASKS.register
register_layer = plugins.LAYERS.register
register_optimizer = plugins.OPTIMIZERS.register
register_schedule = plugins.SCHEDULES.register
register_corpus = plugins.CORPORA.register

_HOMES = {
    "compare": "reports.compare_runs",
    "load": "loading",
    "train_and_evaluate": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'transformer' has no attribute {name!r}")
    return getattr(importlib.import_module(f"transformer.{_HOMES[name]}"), name)
