import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import transformer
from tests.support import assert_trees_close
from transformer.data.text.packing import pad
from transformer.tasks.translation.predictor import Translation


@pytest.fixture(scope="module")
def sources(dev_pairs):
    return [source for source, _ in dev_pairs[:12]]


def test_a_sentence_translates_alike_alone_and_in_a_batch(translator, sources):
    assert [translator.translate([s])[0] for s in sources] == translator.translate(sources)


def test_an_ensemble_of_a_run_with_itself_is_the_run(trained_run, translator, sources):
    twice = transformer.load([trained_run, f"{trained_run}@last"])
    assert twice.translate(sources) == translator.translate(sources)


def test_an_ensemble_averages_probabilities(trained_run, sources):
    runs = [f"{trained_run}@100", f"{trained_run}@300"]
    [[found]] = transformer.load(runs).n_best(sources[:1], 1)
    [source], labels = (
        transformer.load(runs[0]).encode_pairs([(sources[0], "")])[0],
        [*found.tokens, 2],
    )
    inputs = [pad([ids], 1, len(ids)) for ids in (source, [1, *labels[:-1]])]
    members = [transformer.load(run) for run in runs]
    probs = [
        jax.nn.softmax(jax.jit(m.model.apply)({"params": m.params}, *inputs))[0] for m in members
    ]
    expected = np.log(np.mean(probs, 0)[np.arange(len(labels)), labels]).sum()
    assert found.log_prob == pytest.approx(expected, abs=1e-3)


def test_an_average_of_checkpoints_is_their_mean(trained_run):
    a, b = (transformer.load(trained_run, step).params for step in (200, 300))
    mean = jax.tree.map(lambda x, y: (np.asarray(x) + np.asarray(y)) / 2, a, b)
    assert_trees_close(transformer.load(trained_run, "avg:2").params, mean, atol=1e-7)


def test_sampling_follows_its_seed(translator, sources):
    a, b, c = (translator.sample(sources, temperature=2.0, seed=seed) for seed in (1, 1, 2))
    assert a == b != c


@settings(max_examples=15)
@given(st.lists(st.text(max_size=5) | st.sampled_from(["", " \t", "</s>", "a\u2028b"]), max_size=4))
def test_there_is_one_line_out_for_each_line_in(translator, lines):
    outputs = translator.translate(lines, beam_size=1, batch_size=1)
    assert len(outputs) == len(lines) and "\n" not in "".join(outputs)
    assert all(
        output == "" for line, output in zip(lines, outputs, strict=True) if not line.strip()
    )


def test_an_endless_input_streams(translator):
    endless = translator.stream(itertools.cycle(["hace 12 horas", ""]), chunk=2)
    first, blank, third = (found[0] for found in itertools.islice(endless, 3))
    assert first.text == third.text != "" and blank == Translation("", 0.0, 0.0, [])


def test_a_line_far_longer_than_any_in_training_is_translated(translator):
    ids = translator.vocabulary.encode(["3 de marzo, " * 400])[0][:1020]
    [line] = translator.vocabulary.decode([ids])
    assert translator.translate([line], beam_size=1)[0]


def test_long_and_empty_pairs_are_scored_all_the_same(translator):
    scores = translator.score([("", "a"), ("a", ""), ("1 " * 40, "2 " * 40)])
    assert len(scores) == 3 and all(-np.inf < score < 0 for score in scores)


def test_pairs_may_come_from_a_generator(translator, dev_pairs):
    assert translator.score(iter(dev_pairs[:3])) == translator.score(dev_pairs[:3])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.score(["ab", "cd"]), "Item 1 is 'ab'"),
        (lambda model: model.score([("a", "b"), ("c", None)]), "Target 2 is None"),
        (lambda model: model.translate(["a", float("nan")]), "Line 2 is nan"),
        (lambda model: model.attention(["a"]), "where text belongs"),
        (lambda model: model.evaluate("val"), "no split 'val'"),
    ],
)
def test_mistakes_in_python_name_their_cause(translator, call, cause):
    with pytest.raises(transformer.UserError, match=cause):
        call(translator)


def test_an_override_of_the_architecture_is_not_blamed_on_the_folder(trained_run):
    with pytest.raises(transformer.UserError, match=r"model\.norm_kind cannot be changed"):
        transformer.load(trained_run, overrides={"model.norm_kind": "rms"})


def test_another_search_does_not_replace_saved_translations(run_copy, dev_pairs, tmp_path):
    (tmp_path / "few.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in dev_pairs[:12]), "utf-8")
    model, saved = transformer.load(run_copy), set()
    for penalty in 0.6, 0.6000001:  # One name, by the settings alone.
        model.translate = lambda lines, text=str(penalty), **_: [text] * len(lines)
        saved.add(
            model.evaluate(data=str(tmp_path / "few.tsv"), length_penalty=penalty)["translations"]
        )
    assert {(run_copy / name).read_text().split()[0] for name in saved} == {"0.6", "0.6000001"}
