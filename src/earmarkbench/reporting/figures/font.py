"""The font of all figures."""

from __future__ import annotations

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from matplotlib import font_manager

FONT_FAMILY = "DejaVu Sans"
_SUBSET_FAMILY = f"{FONT_FAMILY} Subset"
_SUBSET_CODE_POINTS = [*range(0x20, 0x7F), *map(ord, "†‡§\N{MINUS SIGN}")]


@functools.cache
def register_subset_font() -> str:
    """Register a small subset of `FONT_FAMILY` until the process exits. Return its family name.

    Matplotlib parses the whole font file again for each PDF, which takes as long as drawing the
    figure. With this subset first in `font.family`, it does so only for other characters.
    """
    from fontTools import subset

    options = subset.Options(glyph_names=True, legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=_SUBSET_CODE_POINTS)
    path = Path(tempfile.mkdtemp(prefix="earmark-font-")) / "subset.ttf"
    atexit.register(shutil.rmtree, path.parent, ignore_errors=True)
    with subset.load_font(font_manager.findfont(FONT_FAMILY), options) as font:
        subsetter.subset(font)
        font.save(path)
    font_manager.fontManager.ttflist.append(font_manager.FontEntry(str(path), name=_SUBSET_FAMILY))
    return _SUBSET_FAMILY
