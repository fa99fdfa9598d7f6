"""Fallback fonts for the characters that matplotlib's default font lacks."""

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def _remove_covered(characters: set[str], path: str) -> set[str]:
    try:
        font = FT2Font(path)
    except OSError, RuntimeError:  # removed since matplotlib cached its list, or a bitmap font
        return characters
    return {each for each in characters if not font.get_char_index(ord(each))}


def find_fallback_fonts(figure: Figure) -> tuple[list[str], set[str]]:
    """Returns the installed families that `figure` needs, and the characters that none has."""
    text = "".join(each.get_text() for each in figure.findobj(Text))
    characters = {each for each in text if not each.isascii() and each.isprintable()}
    missing = _remove_covered(characters, font_manager.findfont(font_manager.FontProperties()))
    families = []
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda f: ("Sans" not in f.name, f.fname))
    # The Last Resort font maps every character to a placeholder glyph.
    for font in (f for f in fonts if f.style == "normal" and "Last Resort" not in f.name):
        if missing and (remaining := _remove_covered(missing, font.fname)) != missing:
            families.append(font.name)
            missing = remaining
    return families, missing
