"""A search that Optuna steers."""

import math
import statistics

import numpy as np
import pytest

from tests.support import small_config
from transformer import UserError
from transformer.metrics.scores import Ratio
from transformer.runs.metrics import read_metrics
from transformer.sweeps import Adaptive, LogUniform, Uniform, worker
from transformer.sweeps.running import run_sweep
from transformer.tasks.evaluator import Scores
from transformer.tasks.translation.evaluation import TranslationEvaluator

pytest.importorskip("optuna")

RANGES = {
    "optimizer.learning_rate": LogUniform(1e-4, 1e-1),
    "optimizer.warmup_steps": Uniform(1, 5),
}


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Trains for real, but the dev score is known: it peaks at a rate of 0.003."""

    def measure(self, *_):
        rate = self.predictor.config.optimizer.learning_rate
        return Scores({"bleu": Ratio(np.array([[9 - abs(math.log(rate / 0.003)), 1]]))})

    monkeypatch.setattr(TranslationEvaluator, "measure", measure)
    config = small_config(train__eval_every=3)
    return lambda count, ranges=RANGES: run_sweep(config, Adaptive(count, ranges, 2), tmp_path)


def test_trials_behind_the_median_are_pruned_and_a_higher_count_goes_on(search):
    first = search(2).trials
    ranking, trials, _ = search(7)
    assert [t.name for t in trials[:2]] == [t.name for t in first] and len(trials) == 7
    finished = []
    for trial in trials:
        history = read_metrics(trial.folder.metrics_path)
        score, pruned = history[-1]["dev/bleu"], trial.state() == "pruned"
        behind = len(finished) >= 2 and score < statistics.median(finished)
        assert pruned == behind and history[-1]["step"] == (3 if pruned else 6)
        finished += [score] * (not pruned)
    assert len(finished) < 7 and ranking.results[0]["bleu"] == max(finished)


def test_a_broken_off_trial_is_taken_up_again(search, monkeypatch):
    taken = []

    def killed(_, folder, **options):
        taken.append(folder.name)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker, "train_and_evaluate", killed)
        search(1)
    assert [(trial.name, trial.state()) for trial in search(1).trials] == [(*taken, "finished")]
    with pytest.raises(UserError, match="other ranges"):
        search(2, {"optimizer.learning_rate": LogUniform(1e-3, 1e-2)})


def test_a_range_that_leaves_the_valid_values_is_refused_at_once(search, tmp_path):
    with pytest.raises(UserError, match="dropout must be"):
        search(3, {"model.dropout": Uniform(0, 1)})
    assert not list(tmp_path.iterdir())
