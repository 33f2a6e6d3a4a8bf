"""From a sweep's description to its trials. Nothing here trains."""

import numpy as np
import pytest

from tests.support import small_config
from transformer import UserError
from transformer.config import load_config
from transformer.sweeps import (
    LogUniform,
    Uniform,
    configs,
    draws,
    grid,
    load_sweep,
    parse_grid,
    seeds,
    variants,
)
from transformer.sweeps.plan import plan
from transformer.training.resolve import resolved

RATE = "optimizer.learning_rate"


def names(sweep, workdir, overrides=None):
    return [trial.name for trial in plan(small_config(), sweep, workdir, overrides or {})]


def test_a_product_tries_every_combination_and_a_sum_each_in_turn(tmp_path):
    sweep = (variants({"base": {}}) + grid({"model.d_ff": np.array([8, 16])})) * seeds(2)
    expected = [f"{x},seed={seed}" for x in ("base", "d_ff=8", "d_ff=16") for seed in (0, 1)]
    assert names(sweep, tmp_path) == expected


def test_config_files_as_variants_are_those_configs(tmp_path):
    files = {name: f"baselines/ptb_{name}" for name in ("lstm", "ngram")}
    base = load_config("baselines/ptb_transformer")
    trials = plan(base, configs(base, files), tmp_path, {})
    assert [t.config for t in trials] == [resolved(load_config(file)) for file in files.values()]


def test_one_value_spelt_twice_is_one_trial(tmp_path):
    assert names(grid({RATE: ["1e-3", 0.001, "0.0010"]}), tmp_path) == ["learning_rate=0.001"]


def test_any_name_stays_directly_inside_the_folder(tmp_path):
    odd = ["../up", "a/b", "a b", "..", "-x", "x@best", "é" * 300, "é" * 301]
    trials = plan(small_config(), variants({name: {} for name in odd}), tmp_path, {})
    assert len({trial.name for trial in trials}) == len(odd)
    for trial in trials:
        trial.folder.path.mkdir()
        assert trial.folder.path.resolve().parent == tmp_path and trial.name[0] not in ".-"


def test_more_draws_keep_the_earlier_ones_and_fill_the_range():
    ranges = {RATE: LogUniform(1e-5, 1e-1), "optimizer.warmup_steps": Uniform(0, 9)}
    ranges |= {"train.rdrop": Uniform(0, 1), "model.norm": ["pre", "post"]}
    many = draws(200, ranges).points
    assert draws(5, ranges).points == many[:5] != draws(5, ranges, seed=1).points
    rates, warmups, rdrops, norms = zip(*(point.changes.values() for point in many), strict=True)
    assert min(np.histogram(np.log10(rates), 4, (-5, -1))[0]) > 35
    assert set(warmups) == set(range(10)) and all(type(x) is int for x in warmups)
    assert len(set(rdrops)) > 50 and set(norms) == {"pre", "post"}


def test_overrides_apply_to_every_trial(tmp_path):
    sweep = variants({"a": {}, "b": {"train.steps": 9}}) * seeds(3)
    trials = plan(small_config(), sweep, tmp_path, {"train.steps": "7", "seed": "5"})
    assert [(t.name, t.config.train.steps) for t in trials] == [("a,seed=5", 7), ("b,seed=5", 7)]


def test_a_grid_flag_replaces_the_values_of_the_file(tmp_path):
    found = names(load_sweep("sweeps/learning_rate", parse_grid(["seed=4"])), tmp_path)
    assert len(found) == 4 and all(name.endswith(",seed=4") for name in found)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: grid({"model.num_heads": [2, 3]}), "Trial num_heads=3: model.num_heads"),
        (lambda: grid({"model.dropot": [0.1]}), "Did you mean model.dropout"),
        (lambda: grid({"model.norm": "pre"}), "a list of values"),
        (lambda: seeds(2) * seeds(2), "seed twice"),
        (lambda: draws(2, {RATE: LogUniform(0, 1)}), "above 0"),
        (lambda: variants({"a": {}}) + variants({"A": {"seed": 1}}), "both called"),
        (lambda: load_sweep("tiny"), "no get_sweep"),
        (lambda: parse_grid(["seed"]), "FIELD=A,B"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, make, cause):
    with pytest.raises(UserError, match=cause):
        names(make(), tmp_path)


@pytest.mark.parametrize(("name", "count"), [("ablation", 18), ("table3_multi30k", 60)])
def test_the_sweeps_that_ship_are_valid_and_repeat_nothing(tmp_path, name, count):
    trials = plan(load_config(f"sweeps/{name}"), load_sweep(f"sweeps/{name}"), tmp_path, {})
    assert len({repr(trial.config) for trial in trials}) == count


def test_table_3_has_the_rows_of_the_paper(tmp_path):
    trials = plan(load_config("sweeps/table3"), load_sweep("sweeps/table3"), tmp_path, {})
    sizes = ("decoder_layers", "d_model", "d_ff", "num_heads", "d_key", "d_value")
    rows = [tuple(trial.config.model[size] for size in sizes) for trial in trials]
    assert rows == [
        (6, 512, 2048, 8, 64, 64),
        *((6, 512, 2048, h, d, d) for h, d in [(1, 512), (4, 128), (16, 32), (32, 16)]),
        *((6, 512, 2048, 8, d_key, 64) for d_key in (16, 32)),
        *((n, 512, 2048, 8, 64, 64) for n in (2, 4, 8)),
        (6, 256, 2048, 8, 32, 32),
        (6, 1024, 2048, 8, 128, 128),
        *((6, 512, d_ff, 8, 64, 64) for d_ff in (1024, 4096)),
        *[(6, 512, 2048, 8, 64, 64)] * 5,
        (6, 1024, 4096, 16, 64, 64),
    ]
    assert trials[-1].config.train.steps == 300_000
