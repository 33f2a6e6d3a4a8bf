"""The attention page, in Chromium."""

import shutil

import numpy as np
import pytest

from transformer.display.attention import AttentionMaps
from transformer.display.heads import Heads

MARKUP = '</script><!--<img src=x onerror="document.title=1"> $data &amp;'
SOURCE, TARGET = ["▁我们", "猫", MARKUP, "</s>"], ["<s>", "<b>", "cat"]


@pytest.fixture(scope="module")
def maps():
    def heads(layers, queries, keys):
        weights = np.random.default_rng(0).dirichlet(np.ones(len(keys)), (layers, 2, len(queries)))
        return Heads.of(weights, queries, keys)

    kinds = {
        "encoder": heads(1, SOURCE, SOURCE),
        "decoder": heads(3, TARGET, TARGET),
        "cross": heads(3, TARGET, SOURCE),
    }
    return AttentionMaps("我们猫" + MARKUP, "<b>cat", kinds)


@pytest.fixture(scope="module")
def page(maps, tmp_path_factory):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    maps.save(path := tmp_path_factory.mktemp("page") / "heads.html")
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert not errors
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}


def assert_shows(page, heads, layer, head):
    expected = heads.weights[layer, head].ravel()
    cells = page.locator("#map td").evaluate_all(
        "cells => cells.map(cell => [cell.title, getComputedStyle(cell).backgroundColor])"
    )
    np.testing.assert_allclose([float(title) for title, _ in cells], expected, atol=1e-3)
    opacities = [float(colour.split(",")[-1].rstrip(")")) for _, colour in cells]
    np.testing.assert_allclose(opacities, expected, atol=1e-2)
    assert page.locator("#map th").all_text_contents() == ["", *heads.keys, *heads.queries]
    entropy, distance = heads.entropy[layer, head], heads.distance[layer, head]
    figures = f"Entropy {entropy:.2f} nats, mean distance {distance:.1f} tokens"
    assert page.inner_text("#figures") == figures


def test_the_menus_pick_the_kind_layer_and_head(page, maps):
    for kind, layer, head in ("cross", 2, 1), ("decoder", 1, 0), ("encoder", 0, 1):
        for menu, value in ("#kind", kind), ("#layer", layer), ("#head", head):
            page.select_option(menu, str(value))
        assert_shows(page, maps[kind], layer, head)


def test_a_thumbnail_opens_its_head_and_a_cell_tells_its_weight(page, maps):
    page.select_option("#kind", "cross")
    page.get_by_role("button", name="layer 1, head 1").click()
    assert_shows(page, maps["cross"], 1, 1)
    page.locator("#map td").nth(9).hover()
    assert page.inner_text("#weight") == f"cat → 猫: {maps['cross'].weights[1, 1, 2, 1]:.3f}"


def test_text_stays_text(page, maps):
    assert page.text_content("#source") == maps.source
    assert page.text_content("#target") == maps.target
    assert page.locator("img, b").count() == 0 and page.title() == "Attention"


def test_chinese_is_set_in_the_pages_own_font(page):
    page.evaluate("document.fonts.ready")
    tools = page.context.new_cdp_session(page)
    tools.send("DOM.enable")
    tools.send("CSS.enable")
    root = tools.send("DOM.getDocument")["root"]["nodeId"]
    source = tools.send("DOM.querySelector", {"nodeId": root, "selector": "#source"})
    fonts = tools.send("CSS.getPlatformFontsForNode", source)["fonts"]
    own = [(font["familyName"], font["glyphCount"]) for font in fonts if font["isCustomFont"]]
    assert own == [("Noto Sans CJK SC", 3)]
