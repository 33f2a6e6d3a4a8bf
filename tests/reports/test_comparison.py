"""Verdicts, and the tables and plots that carry them."""

import csv
import io
import math

import numpy as np
import pytest
from markdown_it import MarkdownIt

from transformer.display import tables
from transformer.metrics import LOSS
from transformer.metrics.scores import Ratio
from transformer.reports import plots
from transformer.reports.verdicts import Comparison, Row

ODD = ["=1+1", "<b>x</b> | *y* _z_ [a](b) &amp;", r"$\nope{$ 50% #1 ~^", "a\nb", "学习率"]


def row(label, losses, **fields):
    """Each loss is that of a seed, on every one of 50 lines."""
    made = Row(label, {"run": label}, fields, list(fields))
    for loss in losses:
        made.add(label, {"loss": loss})
        made.systems.append(Ratio(np.full((50, 2), [loss, 1])))
        made.histories.append([{"step": 1, "dev/loss": loss}])
    return made


def compared(*rows):
    return Comparison("dev", {"loss": LOSS}, list(rows), rows[0])


def verdicts(*rows):
    return [result["verdict"] for result in compared(*rows).results[1:]]


def test_a_lower_loss_is_better():
    rows = row("a", [2.0, 2.01]), row("b", [1.0, 1.01]), row("c", [3.0, 3.01])
    assert verdicts(*rows) == ["better", "worse"]


def test_a_gap_on_every_sentence_is_still_noise_if_seeds_differ_as_much():
    comparison = compared(row("a", [2.0, 2.4, 2.8]), row("b", [1.9, 2.3, 2.7]))
    result = comparison.results[1]
    assert result["p_value"] < 0.01 and result["verdict"] == "within noise"
    assert "2.3000 ± 0.4000" in str(comparison) and "Within the noise" in str(comparison)


def test_one_seed_a_side_needs_seeds_however_clear_the_examples_are():
    [_, result] = compared(row("a", [2.0]), row("b", [1.0])).results
    assert result["p_value"] < 0.001 and result["verdict"] == "needs seeds"


def test_the_examples_decide_alone_within_one_run_or_between_models_with_no_seed():
    early, late, counted, imported = (row("x", [loss]) for loss in (2.0, 1.0, 3.0, 4.0))
    early.trainings = late.trainings = {"run"}
    counted.seeded = imported.seeded = False
    assert verdicts(early, late, counted) == ["better", "needs seeds"]
    seeds = row("seeds", [1.0, 1.1, 1.2])
    assert verdicts(counted, imported, late, seeds) == ["worse", "needs seeds", "better"]


def test_too_few_examples_get_no_verdict_and_no_interval():
    rows = row("a", [2.0, 2.01]), row("b", [1.0, 1.01])
    for one in rows:
        one.systems = [Ratio(system.statistics[:1]) for system in one.systems]
    [_, result] = compared(*rows).results
    assert result["verdict"] == "too few examples" and result["interval"] is None


@pytest.mark.parametrize(("second", "role"), [(1.02, "reference"), (2.0, "best")])
def test_the_first_row_is_called_best_only_if_it_beats_every_other(second, role):
    rows = [row(str(x), [x, x + 0.1, x + 0.2]) for x in (1.0, second, 3.0)]
    table = Comparison("dev", {"loss": LOSS}, rows, rows[0], selected=True)
    assert table.results[0]["verdict"] == role and table.results[2]["verdict"] == "worse"
    assert ("not shown to be the best" in str(table)) == (role != "best")


def test_seeds_that_a_search_chose_by_their_scores_give_no_verdict():
    rows = [row("a", [1.0, 1.01]), row("b", [2.0, 2.01])]
    table = Comparison("dev", {"loss": LOSS}, rows, rows[0], selected=True, adaptive=True)
    assert [result["verdict"] for result in table.results] == ["reference", "needs seeds"]


@pytest.mark.parametrize("style", ["text", "markdown", "latex", "csv"])
def test_every_format_shows_the_overlap_with_the_training_set(style):
    known = row("a", [1.0])
    known.origins[0]["train_overlap"] = 0.025
    table = compared(known, row("b", [2.0])).render(style)
    assert "0.025" in table if style == "csv" else "2.5" in table and "not known for b" in table


@pytest.mark.filterwarnings("error")
def test_an_infinite_loss_gets_no_p_value():
    rows = row("a", [math.inf]), row("b", [math.inf, math.inf]), row("c", [1.0])
    assert verdicts(*rows) == ["not finite"] * 2 and "nan" not in str(compared(*rows))


def test_a_spreadsheet_gets_numbers_and_no_formula():
    table = [{"name": name, "gap": -0.125} for name in ODD]
    read = list(csv.reader(io.StringIO(tables.as_csv(table))))
    assert read[1:] == [[name, "-0.125"] for name in ["'=1+1", *ODD[1:]]]


def test_markdown_shows_the_text_as_it_is():
    text = tables.as_markdown([{"name": name, "n": 1} for name in ODD], ODD)
    tokens = MarkdownIt().enable("table").parse(text)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    shown = [cell[0].content for cell in cells]
    assert shown[2:12:2] == shown[12:] == [name.replace("\n", " ") for name in ODD]


def test_latex_escapes_every_special_character():
    text = tables.as_latex([{"d_k": r"[a]&$\b{}%#~^", "gap": "-1.5 ± 0.2"}])
    assert r"d\_k & gap \\" in text and r"\begin{tabular}{lr}" in text
    special = r"{[}a]\&\$\textbackslash{}b\{\}\%\#\textasciitilde{}\textasciicircum{}"
    assert special + r" & $-$1.5 $\pm$ 0.2 \\" in text


def test_wide_characters_keep_a_terminal_table_aligned():
    lines = tables.as_text([{"a": "学习", "n": 1}, {"a": "x", "n": 22}]).splitlines()
    assert lines[2:] == ["学习   1", "x     22"]


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_drawn():
    comparison = compared(*(row(name, [1.0], corpus=name) for name in ODD))
    curves = plots.learning_curves(comparison)
    assert [text.get_text() for text in curves.legends[0].texts] == ODD
    for figure in curves, plots.scores_by_field(comparison):
        assert plots.picture(figure).startswith(b"\x89PNG")


def test_a_line_joins_the_rows_that_differ_in_one_field_only():
    rows = row("base", []), row("1", [3.0], heads=1), row("post", [9.0], norm="post")
    rows[0].add("base", {"loss": 2.0})
    for one in rows:
        one.fields = {"heads": 8, "norm": "pre"} | one.fields
    heads, _ = plots.scores_by_field(compared(*rows)).axes
    [line] = heads.containers
    assert line[0].get_xydata().tolist() == [[1, 3], [8, 2]]
