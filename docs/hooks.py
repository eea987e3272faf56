"""MkDocs hooks that make a self-contained site of pages that were written for GitHub.

A link that leaves docs/ gets a page that shows its file. Equations are drawn as SVG, since a
browser would need a script from another host to typeset them.
"""

import html
import re
from pathlib import Path

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
CHANGELOG = "CHANGELOG.md"
OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)")
EQUATION = re.compile(r'(?<=class="arithmatex">)\\[(\[](.*?)\\[)\]](?=</)', re.S)
FONT = FontProperties(size=100, math_fontfamily="cm")
UNITS_PER_EM = 88  # under the font's size, since its letters are smaller than the page's
SVG_COMMANDS = {1: "M", 2: "L", 3: "Q", 4: "C", 79: "Z"}  # by Matplotlib's path code


def page_for(path):
    return path if path == CHANGELOG else f"repository/{path}.md"


def on_files(files, config):
    """Add the changelog, and a page for each file outside docs/ that a page links to."""
    pages = files.documentation_pages()
    linked = {path for page in pages for path in OUTSIDE_LINK.findall(page.content_string)}
    for path in sorted(linked | {CHANGELOG}):
        if not (file := ROOT / path).is_file():
            continue  # MkDocs then reports the broken link
        text = file.read_text("utf-8")
        if path == CHANGELOG:
            text = text.replace("](docs/", "](")
        else:
            header = f"---\nsearch: {{exclude: true}}\n---\n# `{path}`"
            text = f"{header}\n\n````{file.suffix[1:]}\n{text}````\n"
        files.append(File.generated(config, page_for(path), content=text))
    return files


def on_page_markdown(markdown, **_):
    return OUTSIDE_LINK.sub(lambda link: f"]({page_for(link[1])}", markdown)


def on_page_content(content, **_):
    return EQUATION.sub(lambda equation: as_svg(html.unescape(equation[1])), content)


def as_svg(tex):
    """Draw an equation in the colour of the text, and on its baseline."""
    path = TextPath((0, 0), f"${' '.join(tex.split())}$", prop=FONT)
    left, bottom, width, height = path.get_extents().padded(3).bounds
    outline = "".join(
        SVG_COMMANDS[code] + " ".join(f"{x:.1f}" for x in points if code != path.CLOSEPOLY)
        for points, code in path.iter_segments()
    )
    style = f"width:{width / UNITS_PER_EM:.2f}em;vertical-align:{bottom / UNITS_PER_EM:.2f}em"
    box = f"{left:.1f} {-bottom - height:.1f} {width:.1f} {height:.1f}"
    return (
        f'<svg role="img" aria-label="{html.escape(tex)}" viewBox="{box}" style="{style}">'
        f'<path transform="scale(1,-1)" d="{outline}"/></svg>'
    )
