"""Attention maps: the weights, their figures, the picture and the command."""

import dataclasses
import io
import math
import warnings

import matplotlib.image
import numpy as np
import pytest

from transformer.config import with_changes
from transformer.display.attention import AttentionMaps
from transformer.display.heads import Heads
from transformer.errors import UserError
from transformer.interop.exports import export_huggingface
from transformer.tasks.translation.attention import labels

SOURCE = "hace 12 horas"


def labelled(*texts, layers=1):
    weights = np.broadcast_to(np.eye(len(texts)), (layers, 1, len(texts), len(texts)))
    return Heads.of(weights, texts, texts)


def pixels(*texts):
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # As matplotlib warns of each glyph that it lacks.
        AttentionMaps("", "", {"cross": labelled(*texts)}).figure().savefig(file)
    file.seek(0)
    return matplotlib.image.imread(file)


def test_the_weights_are_those_that_transformers_finds(translator, tmp_path):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    export_huggingface(translator, tmp_path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        tmp_path, attn_implementation="eager"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    inputs = tokenizer(SOURCE, text_target="40 kilometers per hour", return_tensors="pt")
    output = model(**inputs, output_attentions=True)

    maps = translator.attention(SOURCE, "40 kilometers per hour")
    for kind in "encoder", "decoder", "cross":
        theirs = np.concatenate([layer.detach().numpy() for layer in output[f"{kind}_attentions"]])
        np.testing.assert_allclose(maps[kind].weights, theirs, atol=1e-5)
    written = tokenizer.convert_ids_to_tokens(inputs.labels[0])
    assert maps["cross"].queries == written
    assert maps["cross"].keys == tokenizer.convert_ids_to_tokens(inputs.input_ids[0])
    assert maps["decoder"].keys == ["<s>", *written[:-1]]


def test_without_a_target_it_is_the_models_own_translation(translator):
    [[best]], maps = translator.n_best([SOURCE], 1), translator.attention(SOURCE)
    assert maps.target == best.text
    assert maps["cross"].queries == [*translator.vocabulary.pieces(best.tokens), "</s>"]
    for heads in maps.kinds.values():
        np.testing.assert_allclose(heads.weights.sum(-1), 1, atol=1e-5)


def test_entropy_and_distance_are_as_worked_by_hand():
    itself, even, first = np.eye(3), np.full((3, 3), 1 / 3), np.eye(3)[[0, 0, 0]]
    heads = Heads.of(np.array([[itself, even, first]]), "abc", "abc")
    np.testing.assert_allclose(heads.entropy, [[0, math.log(3), 0]])
    np.testing.assert_allclose(heads.distance, [[0, 8 / 9, 1]])
    along, against = np.eye(5)[[0, 2, 4]], np.eye(5)[[4, 2, 0]]
    cross = Heads.of(np.array([[along, against]]), "abc", "vwxyz")
    np.testing.assert_allclose(cross.distance, [[0, 8 / 3]])


def test_a_character_spelt_in_bytes_is_shown_as_itself():
    pieces = ["▁a", "<0xE7>", "<0x8C>", "<0xAB>", "<0x24>", "<0x09>", "b", "<0xE7>"]
    assert list(labels(pieces)) == [
        "▁a",
        "猫 1/3",
        "猫 2/3",
        "猫 3/3",
        "$",
        "<0x09>",
        "b",
        "<0xE7>",
    ]


def test_a_layer_that_one_stack_lacks_selects_the_other():
    maps = AttentionMaps("", "", {"encoder": labelled("a", layers=3), "cross": labelled("a")})
    assert list(maps.select(layer=2).statistics()) == [("encoder", 2, 0, 0, 0)]
    with pytest.raises(UserError, match=r"no layer 2\. Choose from 0\."):
        maps.select("cross", 2)


def test_chinese_is_drawn_with_glyphs_of_its_own(capfd):
    assert (pixels("▁我们", "猫") != pixels("▁我们", "狗")).any()
    assert not capfd.readouterr().err


def test_a_character_that_no_font_has_is_spelt_out_and_reported(capfd):
    np.testing.assert_array_equal(pixels("ก"), pixels("[U+0E01]"))
    assert "No font here has ก. The picture" in capfd.readouterr().err
    AttentionMaps("", "", {"cross": labelled("ก")}).html()
    assert "No font here has ก. The page" in capfd.readouterr().err


def test_dollars_are_not_mathematics():
    pixels(r"$\nonsense{$")


def test_a_picture_too_large_to_open_is_refused():
    maps = AttentionMaps("", "", {"cross": labelled(*"a" * 256, layers=6)})
    with pytest.raises(UserError, match="--layer"):
        maps.figure()


def test_the_command_draws_and_prints_the_chosen_heads(command, trained_run, translator, tmp_path):
    flags = "--source", SOURCE, "--kind=cross", "--layer=1", "--output", tmp_path / "heads.png"
    status, out, _ = command("attention", trained_run, *flags)
    header, *rows = (line.split("\t") for line in out.splitlines())
    assert status == 0 and header == ["kind", "layer", "head", "entropy", "distance"]
    assert [row[:3] for row in rows] == [["cross", "1", str(head)] for head in range(4)]
    cross = translator.attention(SOURCE)["cross"]
    figures = np.array([row[3:] for row in rows], float)
    np.testing.assert_allclose(figures.T, [cross.entropy[1], cross.distance[1]], atol=1e-3)
    assert matplotlib.image.imread(tmp_path / "heads.png").std() > 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--output=heads.txt", "must end in .png or .html"),
        ("--output=missing/heads.png", "no folder missing"),
        ("--source= ", "source is empty"),
        ("--source=caf\udce9", "not UTF-8"),
        ("--target=" + "猫" * 100, "target has 301 tokens"),
        ("--layer=2", "no layer 2. Choose from 0, 1."),
        ("--head=-1", "no head -1"),
    ],
    ids=range(7),
)
def test_a_mistake_is_explained(command, trained_run, tmp_path, monkeypatch, flag, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = command("attention", trained_run, "--source", SOURCE, "--output=a.png", flag)
    assert (status, out) == (2, "") and message in err
    assert not any(tmp_path.iterdir())


def test_an_ensemble_or_another_architecture_is_refused(translator):
    with pytest.raises(UserError, match="ensemble"):
        dataclasses.replace(translator, others=[translator]).attention(SOURCE)
    config = with_changes(translator.config, {"model.architecture": "rnn"})
    other = dataclasses.replace(translator, config=config)
    with pytest.raises(UserError, match=r"needs a Transformer, not model\.architecture=rnn"):
        other.attention(SOURCE)
