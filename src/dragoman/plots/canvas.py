"""A matplotlib figure that can show any script, and is saved atomically as PNG or SVG."""

import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import matplotlib
import pymupdf_fonts
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_writer

logger = logging.getLogger(__name__)

_DPI = 120


def picture_format(path: Path) -> str:
    """Return "png" or "svg" by the suffix of `path`, and refuse any other."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in ("png", "svg"):
        raise DragomanError(f"{path} names no picture format. Give -o a file that ends in .png or .svg.")
    return suffix


@contextmanager
def canvas(path: Path, inches: tuple[float, float], texts: Iterable[str]) -> Iterator[Figure]:
    """Give a figure that is written to `path` afterwards, with fonts that have the characters of `texts`.

    FiraGO comes with the package, and has Latin, Greek, Cyrillic, Devanagari, Arabic, Hebrew, Georgian and Thai.
    An SVG file holds the letters as outlines, so it looks the same where the fonts are missing.
    """
    manager = font_manager.fontManager
    installed = manager.ttflist
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # ours says it once
        bundled_font = Path(folder, "FiraGO.ttf")
        bundled_font.write_bytes(pymupdf_fonts.myfont("figo"))
        manager.ttflist = []
        manager.addfont(bundled_font)
        manager.ttflist += installed
        try:
            families = _choose_font_families(manager.ttflist, texts)
            with matplotlib.rc_context(
                {"font.family": families, "text.parse_math": False, "text.usetex": False, "svg.fonttype": "path"}
            ):
                figure = Figure(inches, _DPI)
                yield figure
                with atomic_writer(path) as stream:
                    figure.savefig(stream, format=picture_format(path), bbox_inches="tight")
        finally:
            manager.ttflist = installed


def _choose_font_families(fonts: list[font_manager.FontEntry], texts: Iterable[str]) -> list[str]:
    """Return the family of the first font, and of as many others as it takes to cover the characters of `texts`."""
    missing = {ord(character) for text in texts for character in text if character.isprintable()}
    families = [fonts[0].name]
    for font in fonts:
        if missing and (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort"):
            with suppress(OSError, RuntimeError):
                if covered := missing & FT2Font(font.fname).get_charmap().keys():
                    missing -= covered
                    families.append(font.name)
    if missing:
        logger.warning(f"No installed font has {' '.join(map(chr, sorted(missing)[:5]))}. Install one, such as Noto.")
    return families
