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


def spelt_out(texts: Iterable[str]) -> dict[int, str]:
    """For `str.translate`: the code of each character that would be drawn as an empty box."""
    paths = (
        font_manager.findfont(font_manager.FontProperties(family=[name])) for name in families()
    )
    fonts = [font_manager.get_font(path) for path in paths]
    codes = sorted(set(map(ord, "".join(texts))))
    missing = {c: f"[U+{c:04X}]" for c in codes if not any(f.get_char_index(c) for f in fonts)}
    if visible := "".join(filter(str.isprintable, map(chr, missing))):
        log.warning(
            f"No font here has {visible}, so the picture shows codes instead. Add a font to "
            "font.family in your matplotlibrc, or write an .html page, which uses the browser's."
        )
    return missing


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
