"""A run reads new text as its corpus was written, and refuses to score what would mislead."""

import itertools
import json
import os
from pathlib import Path

import pytest
import sacrebleu

import transformer
from tests.support import small_config
from transformer.config import load_config, with_changes
from transformer.data.records.files import read_lines
from transformer.errors import UserError
from transformer.loading import without_weights
from transformer.metrics import scores
from transformer.runs.folder import RunFolder

WORDS = [
    {"the dog": "der hund", "the cat": "die katze", "a man": "ein mann", "a girl": "ein mädchen"},
    {"runs": "rennt", "sleeps": "schläft", "sings": "singt", "waits": "wartet", "eats": "isst"},
    {"here": "hier", "today": "heute", "often": "oft", "again": "wieder", "alone": "allein"},
]
PAIRS = [
    tuple(" ".join(side) + " ." for side in zip(*parts, strict=True))
    for parts in itertools.product(*(choices.items() for choices in WORDS))
]
TRAIN, TEST = [pair for i, pair in enumerate(PAIRS) if i % 11], PAIRS[::11]


def write(path, rows, encoding="utf-8"):
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding)
    return str(path)


def raw(text):
    return text.capitalize().replace(" .", ".")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its corpus is lower-cased and tokenised, in cp1252, with the target first. It is gone."""
    folder = tmp_path_factory.mktemp("prepared")
    config = small_config(
        data__train=write(folder / "a.tsv", [pair[::-1] for pair in TRAIN], "cp1252"),
        data__columns="2,1",
        data__encoding="cp1252",
        data__tokenizer="words",
        data__max_length=16,
        model__positions="learned",
        model__dropout=0.0,
        train__steps=120,
        train__checkpoint_every=120,
        decode__beam_size=2,
        decode__extra_length=3,
    )
    transformer.train_and_evaluate(config, folder / "run")
    (folder / "a.tsv").unlink()
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return transformer.load(run)


def test_raw_text_and_odd_spaces_translate_as_the_corpus_does(model):
    sources, targets = map(list, zip(*TEST, strict=True))
    assert model.translate(sources) == targets == model.translate(map(raw, sources))
    odd = ["\u200b" + raw(source).replace(" ", "\xa0", 1).replace(" ", " \t") for source in sources]
    assert model.translate(odd) == targets
    assert model.score([tuple(map(raw, pair)) for pair in TEST]) == model.score(TEST)
    assert model.attention(raw(sources[0])).target == targets[0]


def test_preparing_can_be_turned_off_and_what_is_lost_is_named(run, tmp_path, command):
    lines = write(tmp_path / "in.txt", [["The dog runs here."]])
    _, _, error = command("translate", run, "--input", lines, "--config.data.prepare=False")
    assert "'The', 'here.'" in error
    assert command("translate", run, "--input", lines) == (0, "der hund rennt hier .\n", "")


@pytest.mark.parametrize("form", [str, raw])
def test_three_sentences_give_their_three_translations(run, tmp_path, command, form):
    sources, targets = zip(*TEST[:3], strict=True)
    lines = write(tmp_path / "in.txt", [[" ".join(map(form, sources))], [""], [sources[0]]])
    wanted = f"{' '.join(targets)}\n\n{targets[0]}\n"
    assert command("translate", run, "--input", lines)[:2] == (0, wanted)
    status, whole, _ = command("translate", run, "--input", lines, "--no-split")
    assert status == 0 and whole != wanted


def test_the_n_best_of_a_line_are_the_best_sums_over_its_sentences(model):
    sources = [source for source, _ in TEST[:3]]
    ways = itertools.product(*model.n_best(sources, 2))
    wanted = sorted((sum(x.score for x in way), " ".join(x.text for x in way)) for way in ways)
    [found] = model.n_best([" ".join(sources)], 2)
    assert [(x.score, x.text) for x in found] == [(pytest.approx(s), t) for s, t in wanted[:-3:-1]]


def test_other_files_are_read_by_their_own_header_and_as_utf8(model, tmp_path):
    clean = model.evaluate(data=write(tmp_path / "a.tsv", [pair[::-1] for pair in TEST]))
    assert clean["bleu"] == pytest.approx(100) and "case:mixed" in clean["signature"]
    rows = [("source", "target"), *(tuple(map(raw, pair)) for pair in TEST)]
    report = model.evaluate(data=write(tmp_path / "b.tsv", rows))
    assert (report["bleu"], report["loss"]) == (clean["bleu"], clean["loss"])
    assert "case:lc" in report["signature"] and report["references_prepared"] == len(TEST)
    assert "lowercase" in report["preparation"]["source"]
    told = transformer.load(model.origin.folder, overrides={"data.encoding": "cp1252"})
    assert told.evaluate(data=write(tmp_path / "c.tsv", rows, "cp1252"))["loss"] == clean["loss"]


def test_a_table_to_translate_gives_a_line_for_each_record(run, tmp_path, command):
    table = write(tmp_path / "a.tsv", [("en", "de"), *TEST])
    assert command("translate", run, "--input", table)[1].splitlines() == [x[1] for x in TEST]
    markup = write(tmp_path / "a.sgm", [['<srcset setid="x">'], ['<seg id="1">a man</seg>']])
    status, _, error = command("translate", run, "--input", markup)
    assert status == 2 and "is SGML" in error


def test_several_references_are_scored_as_sacrebleu_scores_them(model, run, tmp_path, command):
    first = [target.replace("der", "die").replace("ein", "der") for _, target in TEST]
    second = [target if i % 2 else None for i, (_, target) in enumerate(TEST)]
    rows = [(x[0], a, b or "") for x, a, b in zip(TEST, first, second, strict=True)]
    report = model.evaluate(data=(table := write(tmp_path / "a.tsv", [("en", "de", "de"), *rows])))
    outputs = model.translate(source for source, _ in TEST)
    alone, both = (
        sacrebleu.corpus_bleu(outputs, x, force=True) for x in ([first], [first, second])
    )
    assert report["bleu"] == both.score > alone.score and "nrefs:var" in report["signature"]
    assert report["chrf"] == sacrebleu.corpus_chrf(outputs, [first, second]).score
    scored = [line.split("\t") for line in command("score", run, "--data", table)[1].splitlines()]
    assert list(map(len, scored)) == [1 + i % 2 for i in range(len(TEST))]


def test_what_was_trained_on_is_known_without_the_training_files(run, tmp_path, command):
    table = write(tmp_path / "a.tsv", [("en", "de"), *(map(raw, pair) for pair in PAIRS)])
    status, _, error = command("evaluate", run, "--data", table)
    assert status == 2 and "81.0% of" in error and "data.max_overlap" in error
    printed = command("evaluate", run, "--data", table, "--config.data.max_overlap=1")[1]
    assert "81.0% of this data stands in the training set" in printed


def test_text_of_another_language_is_refused(run, tmp_path, command):
    table = write(tmp_path / "a.tsv", [("en", "de"), ("le chien court ici .", TEST[0][1])])
    status, _, error = command("evaluate", run, "--data", table)
    assert status == 2 and "lacks 80.0% of the tokens" in error and "data.max_unknown" in error
    flags = "--json", "--config.data.max_unknown=1"
    assert json.loads(command("evaluate", run, "--data", table, *flags)[1])["unknown_share"] == 0.8


def test_a_pair_past_the_table_of_positions_is_refused(model, tmp_path):
    pair = TEST[0][0], "der hund " * 8
    with pytest.raises(UserError, match="16 tokens, and the limit is 15"):
        model.score([pair])
    with pytest.raises(UserError, match="16 tokens, and the limit is 15"):
        model.evaluate(data=write(tmp_path / "a.tsv", [("en", "de"), pair]))


def test_a_huge_line_is_refused_by_its_characters(model):
    with pytest.raises(UserError, match="Line 2 has 100,001 characters"):
        model.translate(["a man", "a" * 100_001])


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("犬は駅にいます。", "char"),
        ("狗在 Tom 的车站。", "zh"),
        ("สุนัขอยู่ที่สถานี", "char"),
        ("ឆ្កែនៅស្ថានីយ៍", "char"),
        ("ခွေးသည်ဘူတာ", "char"),
        ("ໝາຢູ່ສະຖານີ", "char"),
        ("ཁྱི་ས་ཚིགས་ལ་འདུག", "char"),
        ("개가 지금 역에 있다.", "13a"),
        ("The dog, or 犬, is at the station.", "13a"),
    ],
)
def test_perfect_output_scores_100_in_any_script(reference, tokenizer):
    assert scores.tokenizer_for([reference]) == tokenizer
    assert scores.Scored.of(scores.bleu(tokenizer), [reference], [reference]).score > 99.9


def test_perfect_output_scores_100_where_no_reference_has_four_words():
    short, usual = ["der Hund", "eine kleine Katze"], ["der Hund", "eine sehr kleine Katze"]
    assert scores.Scored.of(scores.bleu(references=short), short, short).score > 99.9
    assert "eff:no" in scores.Scored.of(scores.bleu(references=usual), usual, usual).signature


def test_the_script_or_a_field_chooses_the_tokeniser_of_a_report(trained_run, tmp_path):
    table = write(tmp_path / "a.tsv", [("hace 2 horas", "二時間まえです")])
    for overrides, wanted in ({}, "tok:char"), ({"data.bleu_tokenizer": "intl"}, "tok:intl"):
        report = (
            transformer.load(trained_run, overrides=overrides).evaluator(data=table).scored().report
        )
        assert wanted in report["signature"]


def test_a_test_set_that_would_be_drawn_again_is_refused(tmp_path):
    (tmp_path / "tatoeba").mkdir()
    rows = [(*pair, "CC BY") for pair in PAIRS]
    write(tmp_path / "tatoeba/cmn.txt", rows)
    config = small_config(data__corpus="tatoeba", data__dir=str(tmp_path), data__dev_size=5)
    transformer.train_and_evaluate(config, tmp_path / "run")
    folder = RunFolder.open(tmp_path / "run")
    assert without_weights(folder).evaluator("test").read()[1]["train_overlap"] == 0
    with pytest.raises(UserError, match="test set is no longer the one"):
        without_weights(folder, {"data.dev_size": 10}).evaluator("test").read()
    write(tmp_path / "tatoeba/cmn.txt", rows[20:])
    with pytest.raises(UserError, match="test set is no longer the one"):
        without_weights(folder).evaluator("test").read()


def test_a_language_model_prepares_its_text_and_counts_what_it_lacks(tmp_path):
    config = small_config(
        task="language_model",
        model__architecture="ngram",
        data__tokenizer="words",
        data__train=write(tmp_path / "a.txt", [pair[:1] for pair in TRAIN]),
    )
    transformer.train_and_evaluate(config, tmp_path / "run")
    model = transformer.load(tmp_path / "run")
    clean, written = (
        model.evaluate(data=write(tmp_path / "b.txt", [[form(source)] for source, _ in TEST]))
        for form in (str, raw)
    )
    assert clean["loss"] == written["loss"] and clean["unknown_share"] == 0
    with pytest.raises(UserError, match=r"lacks 80\.0% of the tokens"):
        model.evaluate(data=write(tmp_path / "c.txt", [pair[1:] for pair in TEST]))


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TRANSFORMER_DATA_DIR"), reason="needs the corpora")
def test_multi30k_scores_the_same_raw_and_tokenised(tmp_path):
    smaller = {"train.steps": 200, "model.encoder_layers": 1, "model.decoder_layers": 1}
    transformer.train_and_evaluate(with_changes(load_config("multi30k_quick"), smaller), tmp_path)
    model = transformer.load(tmp_path)
    raw_files = Path(os.environ["TRANSFORMER_DATA_DIR"], "multi30k/raw")
    tokenised, written = model.evaluate("dev"), model.evaluate(data=str(raw_files / "val"))
    assert tokenised["bleu"] > 10 and written["bleu"] == pytest.approx(tokenised["bleu"], abs=0.5)
    lines = [x for x in read_lines(raw_files / "val.en.gz", "utf-8") if x.endswith(".")][:3]
    assert model.translate([" ".join(lines)]) == [" ".join(model.translate(lines))]
