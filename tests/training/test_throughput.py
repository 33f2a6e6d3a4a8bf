"""The logged speed, against counts by hand and XLA's own count of the operations."""

import itertools
import types

import numpy as np
import pytest

import transformer
from tests.support import small_config
from transformer.data.rows import rows_of_step
from transformer.planning.plan import plan, setup_for
from transformer.plugins import TASKS
from transformer.runs.metrics import read_metrics
from transformer.training import loop, meter
from transformer.training.mesh import make_mesh
from transformer.training.resolve import resolved

D, D_FF, LENGTH, ROWS, PEAK = 16, 32, 64, 8, 1e9
ATTENTION, FEED_FORWARD = 4 * D * D + 2 * LENGTH * D, 2 * D * D_FF
WORDS = "red", "green", "blue", "black", "white", "grey"


@pytest.fixture(autouse=True)
def known_clock_and_peak(monkeypatch):
    """A step takes half a second, and an evaluation a minute."""
    now, batch, evaluate = [0.0], loop.BatchLoader.batch, loop.Training._evaluate

    def taking(seconds, f):
        def timed(*args):
            now[0] += seconds
            return f(*args)

        return timed

    monkeypatch.setattr(meter, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(loop.BatchLoader, "batch", taking(0.5, batch))
    monkeypatch.setattr(loop.Training, "_evaluate", taking(60, evaluate))
    monkeypatch.setattr(meter, "peak_flops", lambda *_: PEAK)


def encoder_config(task, folder):
    texts = [" ".join(words) for words in itertools.product(WORDS, repeat=4)]
    if task == "classification":
        path = folder / "train.tsv"
        path.write_text("text\tlabel\n" + "".join(f"{x}\t{'ab'[len(x) % 2]}\n" for x in texts))
    else:
        path = folder / "train.txt"
        path.write_text("".join(f"{text}\n" for text in texts))
    return small_config(task=task, data__train=str(path), data__tokenizer="words")


def counts_by_hand(task, batch, vocabulary):
    """Returns a batch's tokens, and the weights that all its tokens and answers pass through."""
    real = batch[-1 if task == "translation" else 0].segments > 0
    tokens, size = real.sum(), vocabulary.size
    if task == "translation":
        return tokens, tokens * (3 * ATTENTION + 2 * FEED_FORWARD + size * D)
    if task == "classification":
        answers, size = batch[0].segments.max(1).sum(), 2
    else:
        words = real & ~np.isin(batch[0].tokens, [vocabulary.bos_id, vocabulary.eos_id])
        answers = sum(round(0.15 * count + 1e-9) for count in words.sum(1))
    return tokens, tokens * (ATTENTION + FEED_FORWARD) + answers * (D * D + size * D)


@pytest.mark.parametrize("task", ["translation", "masked_lm", "classification"])
def test_the_logged_speed_counts_real_tokens_and_leaves_out_evaluation(task, tmp_path):
    config = small_config() if task == "translation" else encoder_config(task, tmp_path)
    config.train.update(steps=4, eval_every=2)
    transformer.train_and_evaluate(config, tmp_path / "run")
    examples = TASKS[task].prepare(resolved(config), None)
    records = read_metrics(tmp_path / "run" / "metrics.jsonl")
    for record, steps in zip(records, [(0, 1), (2, 3)], strict=True):  # Each took one second.
        rows = [rows_of_step(len(examples.train), ROWS, config.seed, step) for step in steps]
        counts = [counts_by_hand(task, examples.train.take(x), examples.assets) for x in rows]
        tokens, weights = map(sum, zip(*counts, strict=True))
        assert record["train/tokens_per_second"] == pytest.approx(tokens)
        assert record["train/share_of_peak"] == pytest.approx(6 * weights / PEAK, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"task": "translation"},
        {"task": "translation", "train__rdrop": 1.0, "model__gated": True},
        {"task": "language_model", "model__tie_embeddings": False},
        {"task": "masked_lm"},
        {"task": "classification"},
    ],
    ids=str,
)
def test_the_operations_are_those_that_xla_counts(changes):
    """XLA also counts the work between the products, which is a few percent at this width."""
    sizes = {"model__d_model": 512, "model__d_ff": 2048, "data__vocab_size": 8192}
    config = small_config(data__train="absent", train__steps=1, **sizes, **changes)
    config.data.max_length = 256
    setup = setup_for(config, "t4")
    counted = setup.lower_step(make_mesh(config.mesh)).compile().cost_analysis()["flops"]
    assert 1 <= counted / plan(config, "t4", estimate=True)["flops"] < 1.1
