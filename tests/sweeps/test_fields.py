"""A field that nothing reads cannot be swept, and a sweep has a limit on its trials."""

import itertools
import re
import time

import jax
import pytest
from flax import linen as nn

from tests.support import loss_of, small_config
from transformer import UserError
from transformer.config import flatten, load_config, with_changes
from transformer.config.files import PRESETS
from transformer.config.usage import unread_fields
from transformer.data.tokenizers.vocabulary import count_symbols
from transformer.ops import DropoutRng
from transformer.plugins import TASKS
from transformer.sweeps import Adaptive, Uniform, draws, grid, load_sweep, seeds, variants
from transformer.sweeps.plan import plan
from transformer.sweeps.running import listing

LM = {"task": "language_model", "data.corpus": "ptb"}
NGRAM, LSTM = LM | {"model.architecture": "ngram"}, {"model.architecture": "lstm"}
MASKED = LM | {"task": "masked_lm"}
CLASSIFIER = {"task": "classification", "data.corpus": "sst2", "data.labels": '["a", "b"]'}
CLASSIFIER |= {"data.text_pairs": False}


def planned(changes, sweep, workdir):
    return [t.name for t in plan(with_changes(small_config(), changes), sweep, workdir, {})]


@pytest.mark.parametrize(
    ("changes", "field", "values"),
    [
        (LM, "model.encoder_layers", [1, 2]),
        (LM, "train.mask_rate", [0.1, 0.2]),
        (LM, "data.min_context", [1, 8]),
        (LSTM, "model.num_heads", [1, 2]),
        (NGRAM, "seed", [0, 1]),
        (NGRAM, "optimizer.learning_rate", [0.1, 0.2]),
        (NGRAM, "model.add_k", [0.1, 1.0]),
        (MASKED, "model.decoder_layers", [1, 2]),
        (CLASSIFIER, "decode.beam_size", [1, 4]),
        ({}, "data.prepare", [True, False]),
        ({}, "model.order", [2, 3]),
        ({}, "decode.length_penalty", [0.5, 1.0]),
        ({}, "data.bleu_tokenizer", ["13a", "char"]),
        ({"optimizer.weight_decay": 0.0}, "optimizer.name", ["adam", "adamw"]),
    ],
)
def test_a_field_that_changes_no_model_is_refused(tmp_path, changes, field, values):
    with pytest.raises(UserError, match=f"{field} cannot be swept"):
        planned(changes, grid({field: values}) * grid({"data.vocab_size": [400, 500]}), tmp_path)


def test_so_it_is_in_a_variant_in_random_draws_and_in_an_adaptive_search(tmp_path):
    heads = {"model.num_heads": Uniform(1, 8)}
    sweeps = [variants({"base": {}, "wide": {"model.num_heads": 8}})]
    sweeps += [draws(4, heads | {"model.dropout": Uniform(0, 0.5)}), Adaptive(4, heads)]
    pytest.importorskip("optuna")
    for sweep in sweeps:
        with pytest.raises(UserError, match=r"num_heads cannot be swept: with .*=lstm"):
            listing(with_changes(small_config(), LSTM), sweep, tmp_path, {})


def test_a_field_that_only_some_trials_read_trains_no_model_twice(tmp_path):
    sweep = grid({"model.architecture": ["ngram", "lstm"]}) * seeds(2)
    expected = ["ngram,seed=0", "lstm,seed=0", "lstm,seed=1"]
    assert planned(LM, sweep, tmp_path) == [f"architecture={name}" for name in expected]


def test_a_field_that_the_user_added_can_be_swept(tmp_path):
    config = with_changes(small_config(), NGRAM)
    with config.unlocked():
        config.train.cutoff = 1
    assert len(plan(config, grid({"train.cutoff": [1, 2]}), tmp_path, {})) == 2


@pytest.mark.parametrize("name", sorted(path.stem for path in PRESETS.glob("sweeps/*.py")))
def test_a_shipped_sweep_keeps_every_trial(tmp_path, name):
    sweep = load_sweep(f"sweeps/{name}")
    assert len(plan(load_config(f"sweeps/{name}"), sweep, tmp_path, {})) == len(sweep.points)


@pytest.mark.parametrize(
    "make",
    [
        lambda: seeds(10**6),
        lambda: grid({"seed": itertools.count()}),
        lambda: grid({"seed": range(1000), "model.d_ff": range(1, 1001)}),
        lambda: seeds(6000) + seeds(6000),
        lambda: draws(10**6, {"model.dropout": Uniform(0, 0.5)}),
        lambda: Adaptive(10**6, {"model.dropout": Uniform(0, 0.5)}),
    ],
)
def test_too_many_trials_are_refused_before_they_are_made(make):
    began = time.process_time()
    with pytest.raises(UserError, match="more than 10,000 trials"):
        make()
    assert time.process_time() - began < 2


OTHER_VALUES = {
    "model.d_key": 4,
    "model.d_value": 4,
    "model.max_positions": 512,
    "model.norm": "post",
    "model.norm_kind": "rms",
    "model.positions": "relative",
    "model.activation": "swish",
    "model.smoothing": "none",
    "model.dtype": "bfloat16",
}


def traced_loss(config):
    """The training loss as JAX traces it, which holds all that the model's fields decide."""
    objective = TASKS[config.task].objective(config, count_symbols(["a b"], "words", 300))
    params = nn.unbox(jax.eval_shape(objective.init, jax.random.key(0)))
    row = objective.abstract_row()
    batch = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), row)
    noise = DropoutRng(jax.numpy.uint32(0), jax.numpy.uint32(0))
    return re.sub("0x[0-9a-f]+", "", str(jax.make_jaxpr(loss_of(objective))(params, batch, noise)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "architecture"),
    [
        (task, architecture)
        for task, kind in TASKS.items()
        for architecture in kind.architectures
        if architecture not in ("ngram", "rnn", "gru")
    ],
)
def test_a_models_field_is_listed_as_unread_exactly_if_the_traced_loss_ignores_it(
    task, architecture
):
    changes = {"task": task, "model.architecture": architecture, "model.norm": "pre"}
    config = with_changes(small_config(), changes | {"data.labels": '["a", "b"]'})
    before, ignored, tried = traced_loss(config), set(), set()
    for name, value in flatten(config).items():
        is_tried = name.startswith("model.") or name in ("train.mask_rate", "train.rdrop")
        if is_tried and name not in ("model.architecture", "model.kernels", "model.layer"):
            other = OTHER_VALUES.get(name) or (
                not value if type(value) is bool else 2 * value or 0.1
            )
            tried.add(name)
            if traced_loss(with_changes(config, {name: other})) == before:
                ignored.add(name)
    assert ignored == tried & set(unread_fields(config))
