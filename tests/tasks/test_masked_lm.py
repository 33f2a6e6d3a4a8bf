"""Masking, and the loss of a masked language model."""

import collections

import jax
import numpy as np
import pytest

import transformer
from tests.data.support import (
    config_with,
    read_split,
)
from tests.tasks.encoders import EXAMPLES, encoder_config
from transformer import ops
from transformer.config import load_config, with_changes
from transformer.data import plain_text, splits
from transformer.data.text.packing import pad
from transformer.errors import UserError
from transformer.tasks.language_model import data as language_model
from transformer.tasks.masked_lm import TASK
from transformer.tasks.masked_lm.predictor import scored_tokens
from transformer.tasks.translation import data as translation

MASK, BOS, EOS = 0, 1, 2


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    order = np.random.default_rng(0).permutation(len(EXAMPLES))
    (folder / "a.txt").write_text("".join(EXAMPLES[i][0] + "\n" for i in order))
    changes = {"model__positions": "rotary", "model__dropout": 0.0, "train__steps": 300}
    config = encoder_config("masked_lm", folder / "a.txt", train__checkpoint_every=300, **changes)
    transformer.train_and_evaluate(config, folder / "run")
    return transformer.load(folder / "run")


def unigram_loss(model):
    """Of the tokens that the model is scored on, by the training text's counts plus one."""
    examples = language_model.prepare(model.config, model.vocabulary)
    counts = collections.Counter(examples.train.text.tokens.tolist())
    del counts[EOS]
    dev = plain_text.encode(examples.dev, model.vocabulary)
    total = counts.total() + model.vocabulary.size
    return -np.mean([np.log((counts[x] + 1) / total) for x in dev.tokens[scored_tokens(dev)]])


def test_from_scratch_it_beats_the_unigram_loss(model):
    assert model.evaluate()["loss"] < 0.8 * unigram_loss(model)


@pytest.mark.slow
def test_the_preset_beats_the_unigram_loss_on_generated_phrases(tmp_path):
    data = load_config("tiny").data
    translation.resolve(config_with(data))
    (tmp_path / "a.txt").write_text("".join(b + "\n" for _, b in read_split(data, "train")))
    changes = {
        "data.train": str(tmp_path / "a.txt"),
        "train.steps": 150,
        "train.batch_tokens": 1024,
    }
    transformer.train_and_evaluate(
        with_changes(load_config("masked_lm"), changes), tmp_path / "run"
    )
    model = transformer.load(tmp_path / "run")
    assert model.evaluate()["loss"] < unigram_loss(model)


def test_each_hidden_token_is_scored_once_with_all_of_them_masked(model):
    lines = splits.read_split(plain_text.RECORDS, model.config.data, "dev")
    text = plain_text.encode(lines, model.vocabulary)
    hidden, size = scored_tokens(text), len(text.tokens)
    assert hidden.sum() == round(0.15 * (size - len(lines))) and size % 30
    shown, starts = np.where(hidden, MASK, text.tokens), [*range(0, size - 30, 30), size - 30]
    rows = pad([[BOS, *shown[start : start + 30], EOS] for start in starts], len(starts), 32)
    logits = jax.jit(model.model.apply)({"params": model.params}, rows, rows.positions)
    log_probs, wanted = np.asarray(jax.nn.log_softmax(logits)), np.zeros((len(lines), 2))
    for at in np.flatnonzero(hidden):
        loss = -log_probs[at // 30, at - starts[at // 30] + 1, text.tokens[at]]
        wanted[np.searchsorted(text.bounds, at, "right") - 1] += loss, 1
    np.testing.assert_allclose(
        model.evaluator().scored().per_example["loss"].statistics, wanted, atol=1e-4
    )
    assert model.evaluate()["loss"] == pytest.approx(wanted[:, 0].sum() / hidden.sum(), rel=1e-4)


def test_masking_follows_berts_recipe_however_the_batch_is_split(model):
    objective, size = TASK.objective(model.config, model.vocabulary), model.vocabulary.size
    rng = np.random.default_rng(0)
    line = lambda n: [*rng.integers(4, size, n), EOS]  # noqa: E731
    text = pad([[BOS, 5, EOS], *([BOS, *line(40), *line(60)] for _ in range(398))], 400, 110)

    @jax.jit
    def hide(text, seed, first_row):
        return objective.hide(text, ops.DropoutRng(seed, first_row))

    shown, answers = jax.device_get(hide(text, np.uint32(7), np.uint32(0)))
    assert answers.is_real.sum(1).tolist() == [1, *[15] * 398, 0]
    assert objective.predictions((text,)).sum() == answers.is_real.sum()
    rows, places = np.nonzero(answers.is_real)[0], answers.places[answers.is_real]
    before, after = text.tokens[rows, places], shown.tokens[rows, places]
    assert (before == answers.labels[answers.is_real]).all() and (before >= 4).all()
    assert (shown.tokens != text.tokens).sum() == (before != after).sum()
    assert np.mean(after == MASK) == pytest.approx(0.8 + 0.1 / size, abs=0.02)
    assert np.mean(after == before) == pytest.approx(0.1 + 0.1 / size, abs=0.015)
    assert np.mean(places < 41) == pytest.approx(0.4, abs=0.02)

    later = jax.tree.map(lambda x: np.roll(x, -100, 0), text)
    assert (hide(later, np.uint32(7), np.uint32(100))[0].tokens[:300] == shown.tokens[100:]).all()
    assert (hide(text, np.uint32(8), np.uint32(0))[0].tokens != shown.tokens).any()


@pytest.mark.parametrize(
    ("text", "message"), [("we see", "no .MASK."), ("[MASK]" * 1023, "has room for")]
)
def test_a_text_that_cannot_be_filled_says_why(model, text, message):
    with pytest.raises(UserError, match=message):
        model.fill(text)
