"""Fine-tuning: what `train.init_from` hands on."""

import json
import shutil

import jax
import numpy as np
import pytest

import transformer
from tests.support import assert_trees_close, small_config
from tests.tasks.encoders import encoder_config, write_table
from transformer.config import with_changes
from transformer.errors import UserError
from transformer.runs.folder import RunFolder
from transformer.sweeps import grid, variants
from transformer.sweeps.plan import plan
from transformer.tasks.classification.matching import matching_rows
from transformer.training.resolve import resolved
from transformer.training.warm_start import inherited_weights, replaced

STILL = {"optimizer__learning_rate": 1e-12, "train__steps": 1}  # The weights stay as they start.


def trained(config, run):
    transformer.train_and_evaluate(config, run)
    return transformer.load(run, "last")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("data") / "a.tsv")


@pytest.fixture(scope="module")
def classifier(trained_run, table, tmp_path_factory):
    """The encoder of a translator, under a new head."""
    config = encoder_config("classification", table, train__init_from=f"{trained_run}@200", **STILL)
    return trained(config, tmp_path_factory.mktemp("classifier"))


def test_a_new_task_takes_the_architecture_vocabulary_and_named_step(classifier, trained_run):
    parent = transformer.load(trained_run, 200)
    assert classifier.config.model.d_model == parent.config.model.d_model != 16
    assert classifier.vocabulary.fingerprint == parent.vocabulary.fingerprint
    record = json.loads((classifier.origin.folder / "run.json").read_bytes())
    assert record["parent"] == {"run": str(trained_run), "steps": [200]}
    assert set(classifier.params) == {"embeddings", "encoder", "classifier"}
    for part in "embeddings", "encoder":
        assert_trees_close(classifier.params[part], parent.params[part], atol=1e-9)


def with_labels(parent, folder, labels):
    """Returns the classifier's head for these labels, from a fresh one that is all zeros."""
    changes = {"train__init_from": str(parent.origin.folder), "data__labels": json.dumps(labels)}
    config = resolved(encoder_config("classification", write_table(folder / "a.tsv"), **changes))
    fresh = jax.tree.map(np.zeros_like, parent.params["classifier"])
    fresh |= {x: np.zeros((len(labels), *fresh[x].shape[1:])) for x in ("labels", "bias")}
    return inherited_weights(config, {"classifier": fresh})[0]["classifier"]


def test_the_rows_of_a_head_follow_their_labels(classifier, tmp_path, capfd):
    old, (first, second, *_) = classifier.params["classifier"], classifier.labels
    head = with_labels(classifier, tmp_path, [second.upper(), "other", first])
    np.testing.assert_array_equal(head["w"], old["w"])
    for name in "labels", "bias":
        np.testing.assert_array_equal(head[name], [old[name][1], 0 * old[name][0], old[name][0]])
    log = capfd.readouterr().err
    assert f"{second.upper()} (was {second}), {first}. New, with random weights: other." in log


@pytest.mark.parametrize(
    ("old", "new", "rows"),
    [
        (["yes", "no", "maybe"], ["no", "yes"], {0: 1, 1: 0}),
        (["LABEL_0", "LABEL_1"], ["0", "1", "2"], {0: 0, 1: 1}),
        ([f"LABEL_{i}" for i in range(11)], ["1", "10", "2"], {0: 1, 1: 10, 2: 2}),
        (["LABEL_0", "LABEL_1"], ["1", "2"], {}),
        (["LABEL_0", "LABEL_1"], ["bad", "good"], {}),
        (["a", "A"], ["A", "b"], {0: 1}),
    ],
)
def test_labels_are_matched_by_name(old, new, rows):
    assert matching_rows(old, new) == rows


def test_pairs_add_token_types_to_a_parent_that_has_none(classifier, table, capfd):
    changes = {"train__init_from": str(classifier.origin.folder), "model__token_types": True}
    config = resolved(asked := encoder_config("classification", table, **changes))
    assert config.model.token_types and "model.token_types" not in replaced(asked, config)
    params, _ = inherited_weights(config, {"token_types": np.zeros((2, 4))})
    assert (
        not params["token_types"].any() and "New weights in: token_types." in capfd.readouterr().err
    )


@pytest.mark.slow
def test_fine_tuning_on_pairs_resumes_with_its_new_token_types(trained_run, tmp_path):
    rows = [(f"{i} horas", f"{i + i % 2} hours", ("same", "other")[i % 2]) for i in range(60)]
    table = write_table(tmp_path / "a.tsv", rows, ("sentence1", "sentence2", "label"))
    changes = {"train__init_from": str(trained_run), "train__checkpoint_every": 2}
    config = encoder_config("classification", table, train__steps=4, **changes)
    unbroken = trained(config, tmp_path / "child")
    assert unbroken.params["token_types"][1].any()
    shutil.rmtree(tmp_path / "child/checkpoints/4")
    assert_trees_close(trained(config, tmp_path / "child").params, unbroken.params)


def test_it_resumes_with_the_parent_gone(run_copy, table, tmp_path):
    changes = {"train__init_from": str(run_copy), "train__steps": 4, "train__checkpoint_every": 2}
    config = encoder_config("classification", table, **changes)
    unbroken = trained(config, tmp_path / "child")
    shutil.rmtree(run_copy)
    shutil.rmtree(tmp_path / "child/checkpoints/4")
    assert_trees_close(trained(config, tmp_path / "child").params, unbroken.params)


@pytest.mark.slow
def test_a_translator_goes_on_in_its_languages_from_where_it_was(translator, dev_pairs, tmp_path):
    table = write_table(tmp_path / "a.tsv", [(en, es) for es, en in dev_pairs], ("en", "es"))
    changes = {"train__init_from": str(translator.origin.folder), "data__train": table, **STILL}
    child = trained(small_config(**changes), tmp_path / "run")
    assert (child.config.data.source_lang, child.config.data.target_lang) == ("es", "en")
    assert_trees_close(child.params, translator.params, atol=1e-9)


@pytest.mark.slow
def test_a_missing_stack_starts_as_the_one_that_there_is(classifier, tmp_path, capfd):
    changes = {"train__init_from": str(classifier.origin.folder), "data__dev_size": 4, **STILL}
    child = trained(small_config(**changes), tmp_path / "run")
    ours, theirs = child.params["decoder"]["layer_1"], classifier.params["encoder"]["layer_1"]
    assert_trees_close({name: ours[name] for name in theirs}, theirs, atol=1e-9)
    assert "New weights in: decoder/layers/cross_attention" in capfd.readouterr().err


def test_a_parent_that_is_not_there_is_refused_at_once(trained_run, tmp_path):
    for parent, message in (
        (tmp_path / "no", "transformer import"),
        (f"{trained_run}@7", "no check"),
    ):
        with pytest.raises(UserError, match=message):
            resolved(with_changes(small_config(), {"train.init_from": str(parent)}))


def test_a_field_that_the_parent_fixes_cannot_be_swept(trained_run, tmp_path):
    config = small_config(train__init_from=str(trained_run))
    assert len(plan(config, grid({"model.dropout": [0.1, 0.2]}), tmp_path, {})) == 2
    with pytest.raises(UserError, match=r"model\.encoder_layers cannot be swept"):
        plan(config, grid({"model.encoder_layers": [1, 4]}), tmp_path, {})
    tuned = {"train.init_from": str(trained_run), "model.d_model": 512}  # As `configs` gives it.
    assert len(plan(small_config(), variants({"new": {}, "tuned": tuned}), tmp_path, {})) == 2


def test_a_prefix_is_handed_on_only_for_the_same_languages(run_copy, table):
    saved = json.loads((run_copy / "config.json").read_bytes())
    saved["data"]["source_prefix"] = "to English: "
    (run_copy / "config.json").write_text(json.dumps(saved))
    config = small_config(train__init_from=str(run_copy), data__train=table)
    assert resolved(config).data.source_prefix == "to English: "
    config.data.update(source_lang="es", target_lang="fr")
    with pytest.raises(UserError, match=r"Set data\.source_prefix to one for es to fr"):
        resolved(config)
    config.data.source_prefix = "to French: "
    assert resolved(config).data.source_prefix == "to French: "
    config.data.source_prefix = ""
    assert resolved(config).data.source_prefix == ""


def test_a_released_run_resumes_with_the_prefix_that_it_inherited(run_copy):
    saved = json.loads((run_copy / "config.json").read_bytes())
    saved["data"]["source_prefix"] = "to English: "
    del saved["data"]["reader_version"]
    (run_copy / "config.json").write_text(json.dumps(saved))
    for given in None, "":
        config = small_config(train__init_from="gone", data__source_prefix=given)
        assert resolved(config, RunFolder(run_copy)).data.source_prefix == "to English: "
