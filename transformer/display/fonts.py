"""Type for users' text, Chinese, Japanese and Korean included, whatever fonts the machine has."""

import functools
import io
from collections.abc import Iterable

import matplotlib
from fontTools import subset, ttLib
from matplotlib import font_manager
from noto_cjk_sans_otc import FONT_PATH

from transformer.console import log

CJK_FAMILY = "Noto Sans CJK SC"
CJK_FACE = 2  # Its place in the collection.
CJK_START = "\u2e80"  # Earlier scripts are left to the browser's own fonts.


def families() -> list[str]:
    """matplotlib takes each character from the first of these that has it."""
    _register()
    return [*matplotlib.rcParams["font.family"], CJK_FAMILY]


def missing(texts: Iterable[str], consequence: str) -> list[str]:
    """The characters that would be drawn as empty boxes. Warns of them, with the consequence."""
    wishes = (font_manager.FontProperties(family=[name]) for name in families())
    fonts = [font_manager.get_font(font_manager.findfont(wish)) for wish in wishes]
    used = sorted(set("".join(texts)))
    lacking = [c for c in used if not any(font.get_char_index(ord(c)) for font in fonts)]
    if visible := "".join(filter(str.isprintable, lacking)):
        log.warning(f"No font here has {visible}. {consequence}")
    return lacking


def web_font(text: str) -> bytes | None:
    """A WOFF file with only the text's CJK characters, if it has any."""
    if not (wanted := "".join(character for character in text if character >= CJK_START)):
        return None
    # Without its outline, a character that no font has would vanish instead of showing as a box.
    options = subset.Options(layout_features=[], notdef_outline=True)
    subsetter, file = subset.Subsetter(options), io.BytesIO()
    subsetter.populate(text=wanted)
    with ttLib.TTFont(str(FONT_PATH), fontNumber=CJK_FACE, recalcTimestamp=False) as font:
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(file)
    return file.getvalue()


@functools.cache
def _register() -> None:
    font_manager.fontManager.addfont(str(FONT_PATH))
