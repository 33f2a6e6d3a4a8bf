"""The slips that a plug-in's author makes. Each gets the right result, or one message."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import transformer
from tests.support import small_config
from transformer import Field, Metric, UserError, plugins
from transformer.config import flatten, load_config
from transformer.config.usage import unread_fields
from transformer.tasks.objective import Objective
from transformer.training.resolve import resolved


@pytest.fixture
def train(line_config):
    """Trains the line's task with some of its parts replaced, and returns the last log."""

    def train(folder="run", fields=None, **parts):
        transformer.register_task("other", dataclasses.replace(plugins.TASKS["line"], **parts))
        config = line_config({"task": "other", **(fields or {})})
        return transformer.train_and_evaluate(config, folder)

    return train


def test_a_setting_outside_an_objectives_fields_does_not_reuse_another_step(train):
    from line_fitting import Line, SquaredError

    class Weighted(SquaredError):
        def __init__(self, weight):
            super().__init__(Line())
            self.weight = weight

        def loss(self, *args):
            return self.weight * super().loss(*args)

    assert train("one", objective=lambda *_: Weighted(1))["train/loss"] > 0
    assert train("zero", objective=lambda *_: Weighted(0))["train/loss"] == 0
    with pytest.raises(UserError, match="Weighted holds something that cannot be hashed"):
        train(objective=lambda *_: Weighted([1]))


def test_a_field_that_a_dataclass_would_not_compare_tells_objectives_apart():
    @dataclasses.dataclass(frozen=True)
    class Margin(Objective):
        margin: float = dataclasses.field(compare=False)

    assert len({Margin(None, 1.0), Margin(None, 1.0), Margin(None, 2.0)}) == 2


def test_a_row_of_padding_that_counts_is_refused(train, monkeypatch):
    def take(self, indices):
        return self.x[indices], self.y[indices], np.ones(len(indices), bool)

    monkeypatch.setattr("line_fitting.Points.take", take)
    with pytest.raises(UserError, match="index -1"):
        train()


def test_scores_that_are_not_the_tasks_metrics_are_refused(train):
    with pytest.raises(UserError, match=r"Errors gives scores for \['error'\].*'wins'"):
        train(metrics={"wins": Metric("wins"), "error": Metric("error")})


def test_a_traced_field_that_is_unset_is_none_and_not_nan(train, line_config):
    fields = {"optimizer.floor": Field(float, role=transformer.Role.TRACED)}
    transformer.register_schedule("floored", lambda _, settings: settings.floor or 0.5, fields)
    assert train(fields={"optimizer.schedule": "floored"})["train/learning_rate"] == np.float32(
        0.05
    )


def test_a_task_on_another_plugins_fields_needs_that_plugin(train, line_config):
    train(fields={"optimizer.name": "adam", "optimizer.schedule": "constant", "line.slope": 3})
    config = transformer.load("run").config
    assert config.line.slope == 3 and "line_fitting" in plugins.used_by(flatten(config))


def test_a_field_of_two_parts_is_read_if_either_is_chosen(line_config):
    momentum = {"optimizer.momentum": plugins.FIELDS["optimizer.momentum"]}
    transformer.register_schedule("cyclic", abs, momentum)
    assert "optimizer.momentum" not in unread_fields(line_config())
    assert "optimizer.momentum" in unread_fields(line_config({"optimizer.name": "adam"}))


def test_a_fitted_model_reads_nothing_of_the_steps(line_config):
    transformer.register_task("fit", dataclasses.replace(plugins.TASKS["line"], ignores=("seed",)))
    unread = unread_fields(line_config({"task": "fit"}))
    assert {"optimizer.learning_rate", "train.init_from", "mesh.fsdp"} <= unread.keys()
    assert not {"line.slope", "data.max_length"} & unread.keys()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Field(0.1, Role.TRACED)", "second argument"),
        ("Field('soft', 'softmax')", "second argument"),
        ("Field('soft', POSITIVE)", "Only a number"),
        ("Field('soft', role=Role.TRACED)", "Only a number"),
        ("register_fields({'model.gain': 0.1})", "model.gain is declared as 0.1"),
        ("register_fields({'decode': Field(1)})", "both a field and a group"),
        ("register_fields({'seed.data': Field(1)})", "both a field and a group"),
        ("replace(TASK, ignores=('train.r_drop',))", "Did you mean train.rdrop?"),
        ("replace(TASK, metrics={'wins': 'wins'})", "a Metric"),
    ],
)
def test_a_wrong_declaration_gets_one_message(forget_plugins, command, source, message):
    Path("mine.py").write_text(
        "from dataclasses import replace\nfrom transformer import register_fields\n"
        "from transformer.config.field import *\nfrom transformer.tasks.masked_lm import TASK\n"
        + source
    )
    status, _, error = command("evaluate", "run", "--plugin", "mine")
    assert status == 2 and message in error


def test_a_config_file_may_have_its_plugins_name_but_not_its_parts(forget_plugins):
    register = "import transformer\ntransformer.register_schedule('flat', lambda *_: 1.0)\n"
    config = "from transformer.config import default_config as get_config\n"
    Path("mine.py").write_text(register)
    Path("experiments").mkdir()
    Path("experiments/mine.py").write_text(f"import mine\n{config}")
    load_config("experiments/mine.py")
    assert resolved(small_config(optimizer__schedule="flat"))
    Path("experiments/mine.py").write_text(register + config)
    with pytest.raises(UserError, match="register the schedule 'flat'"):
        load_config("experiments/mine.py")
