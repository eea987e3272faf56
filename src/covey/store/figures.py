"""What every figure shares: its look, and users' names as plain text that the fonts can show."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from covey.errors import printable
from covey.store.files import write_bytes

BLUE, GREY = "#1f6fd0", "#566170"
# After Matplotlib's own, those that Linux, macOS and Windows have for other scripts.
FONTS = (
    *("DejaVu Sans", "Noto Sans CJK JP", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Hiragino Sans"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",  # text stays text, so that it can be edited
}


@contextmanager
def new_figure(width: float, height: float, style: dict[str, Any] | None = None) -> Iterator[Any]:
    """Gives a figure in covey's style. It must be drawn and saved within the context."""
    from matplotlib import rc_context  # slow to import
    from matplotlib.figure import Figure

    with rc_context(STYLE | {"font.family": [*_fonts()]} | (style or {})):  # type: ignore[arg-type]
        yield Figure(figsize=(width, height), layout="constrained")


def save(figure: Any, path: Path) -> None:
    write_bytes(path, as_bytes(figure, path.suffix[1:].lower()))


def as_bytes(figure: Any, kind: str) -> bytes:
    from matplotlib.text import Text

    texts = {each: each.get_text() for each in figure.findobj(Text)}
    for each, text in texts.items():  # an SVG is shown in its reader's fonts
        each.set_text(printable(text) if kind == "svg" else legible(text))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content := BytesIO(), format=kind, dpi=110)
    for each, text in texts.items():
        each.set_text(text)
    return content.getvalue()


def legible(text: str) -> str:
    """Escapes each character that no font here has, since it would show as an empty box."""
    return "".join(x if x.isascii() or _can_show(x) else ascii(x)[1:-1] for x in printable(text))


@cache
def _fonts() -> dict[str, str]:
    """Returns the files of the FONTS that are installed, by name."""
    from matplotlib.font_manager import fontManager

    installed = {font.name: font.fname for font in fontManager.ttflist if font.weight == 400}
    return {name: installed[name] for name in FONTS if name in installed}


@cache
def _can_show(character: str) -> bool:
    from matplotlib.font_manager import get_font

    return any(get_font(path).get_char_index(ord(character)) for path in _fonts().values())
