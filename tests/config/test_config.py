import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer.config import (
    default_config,
    flatten,
    from_dict,
    load_config,
    validate,
    with_changes,
)
from transformer.config.access import PRESETS

CONFIG = default_config()
VALUES = {
    int: st.integers(),
    float: st.floats(allow_nan=False),
    bool: st.booleans(),
    str: st.text(),
}


def values_of(name):
    group, _, leaf = name.rpartition(".")
    return VALUES[(CONFIG[group] if group else CONFIG).get_type(leaf)]


@given(st.fixed_dictionaries({}, optional={name: values_of(name) for name in flatten(CONFIG)}))
def test_a_config_survives_json(changes):
    config = with_changes(CONFIG, changes)
    restored = from_dict(json.loads(json.dumps(config.to_dict())))
    assert flatten(restored) == flatten(config) and restored.is_locked


@pytest.mark.parametrize("path", sorted(PRESETS.rglob("*.py")), ids=lambda path: path.stem)
def test_every_preset_is_valid_and_found_by_name(path):
    config = load_config(path.relative_to(PRESETS).with_suffix("").as_posix())
    validate(config)
    assert flatten(config) == flatten(load_config(path))


def test_flags_are_read_as_their_fields_types():
    flags = {"train.steps": "1e5", "model.gated": "True", "model.d_key": "16", "model.dropout": "0"}
    fields = flatten(with_changes(CONFIG, flags))
    assert [repr(fields[name]) for name in flags] == ["100000", "True", "16", "0.0"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.model.d_modle=8", "Did you mean model.d_model?"),
        ("--config.learning_rate=1", "Did you mean optimizer.learning_rate?"),
        ("--config.train.steps=2.5", "train.steps must be a whole number"),
        ("--config.train.steps", "needs a value"),
        ("--config.train.steps=None", "train.steps must be set"),
        ("--config.model.num_heads=7", "model.num_heads (7) does not divide"),
        ("--config.optimizer.learning_rate=-1", "optimizer.learning_rate must be above 0"),
        ("--config.model.dropout=nan", "model.dropout must be"),
        ("--config.model.norm=pree", "Did you mean pre?"),
        ("--config.train.batch_tokens=1000", "such as 1024"),
        ("--config.data.train=absent/train", "absent/train"),
        ("--config=tinny", "Did you mean tiny?"),
    ],
)
def test_a_mistake_gets_one_message_and_makes_no_folder(command, tmp_path, flag, message):
    status, _, error = command("train", "--config=tiny", "--workdir", tmp_path / "run", flag)
    assert status == 2 and message in error and not (tmp_path / "run").exists()


def test_a_typo_in_a_config_file_is_named_with_its_line(command, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from transformer.config import load_config\n"
        "def get_config():\n"
        "    load_config('tiny').model.update(num_head=2)\n"
    )
    status, _, error = command("train", "--config", path)
    assert status == 2 and "mine.py, line 3" in error and "num_heads" in error


@pytest.mark.parametrize(
    ("config", "flag", "cause"),
    [
        ("shakespeare_quick", "model.encoder_layers=2", "task=language_model"),
        ("shakespeare_quick", "decode.beam_size=2", "task=language_model"),
        ("baselines/ptb_lstm", "model.num_heads=2", "model.architecture=lstm"),
    ],
)
def test_a_flag_that_nothing_reads_is_refused(command, tmp_path, config, flag, cause):
    folder = "--workdir", tmp_path / "run"
    sweep = "sweep", "--grid", "seed=0,1", "--dry-run", *folder
    for argv in ("train", *folder), sweep, ("plan", "--hardware", "t4"):
        status, _, error = command(*argv, f"--config={config}", f"--config.{flag}")
        assert status == 2 and f"with {cause}, nothing reads it" in error
