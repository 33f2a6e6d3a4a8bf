"""The manual's links lead somewhere, and its layer and its task from outside work as printed."""

import re
from pathlib import Path

import pytest

from tests.support import small_flags, spawn
from transformer.runs.metrics import read_metrics

ROOT = Path(__file__).parents[1]


def test_every_link_names_a_file_and_a_heading_that_exist():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            text = target.read_text("utf-8") if anchor and target.is_file() else ""
            headings = (re.sub(r"[^\w -]", "", x) for x in re.findall(r"^#+ (.*)", text, re.M))
            anchors = ["", *(heading.lower().replace(" ", "-") for heading in headings)]
            if not target.exists() or anchor not in anchors:
                broken.append((page.name, path, anchor))
    assert not broken


@pytest.mark.slow
def test_the_code_on_extending_trains(tmp_path):
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    (tmp_path / "scaled.py").write_text("\n".join(re.findall("```python\n(.*?)```", page, re.S)))
    flags = "--config.task=translation_by_loss", "--config.model.layer=scaled", "--workdir=run"
    process = spawn("train", "--plugin", "scaled", *small_flags(), *flags, cwd=tmp_path)
    output, error = process.communicate()
    assert b"Best dev loss" in output, error
    first, *_ = read_metrics(tmp_path / "run" / "metrics.jsonl")
    assert first["train/gain"] == pytest.approx(0.1, rel=0.1)
