"""Fonts for users' text, which cover Chinese, Japanese and Korean on any machine."""

import base64
import io
from collections.abc import Iterable

import matplotlib
from fontTools import subset, ttLib
from matplotlib import font_manager
from noto_cjk_sans_otc import FONT_PATH

from transformer.console import log

CJK_FAMILY = "Noto Sans CJK SC"
CJK_FACE = 2  # The index of that family in the font collection.
CJK_START = "\u2e80"  # Earlier scripts are left to the browser's own fonts.

font_manager.fontManager.addfont(str(FONT_PATH))


def families() -> list[str]:
    """Returns the font families. matplotlib takes a character from the first that has it."""
    return [*matplotlib.rcParams["font.family"], CJK_FAMILY]


def missing(texts: Iterable[str], consequence: str) -> list[str]:
    """Returns the characters that no font has, and warns of them with this consequence."""
    properties = (font_manager.FontProperties(family=[name]) for name in families())
    fonts = [font_manager.get_font(font_manager.findfont(one)) for one in properties]
    used = sorted(set("".join(texts)))
    lacking = [c for c in used if not any(font.get_char_index(ord(c)) for font in fonts)]
    if visible := "".join(filter(str.isprintable, lacking)):
        log.warning(f"No font here has {visible}. {consequence}")
    return lacking


def font_face(text: str) -> str:
    """Returns CSS that embeds a font with only the text's CJK characters, if it has any."""
    if not (wanted := "".join(character for character in text if character >= CJK_START)):
        return ""
    # Without its outline, a character that no font has would vanish instead of showing as a box.
    options = subset.Options(layout_features=[], notdef_outline=True)
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=wanted)
    with ttLib.TTFont(str(FONT_PATH), fontNumber=CJK_FACE, recalcTimestamp=False) as font:
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(file := io.BytesIO())
    woff = base64.b64encode(file.getvalue()).decode()
    return f"@font-face {{ font-family: cjk; src: url(data:font/woff;base64,{woff}); }}"
