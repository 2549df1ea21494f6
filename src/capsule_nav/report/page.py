"""One self-contained HTML page from sections of tiles, notices, tables and plots. All text stays text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import jinja2
import numpy as np
from markupsafe import Markup, escape

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, INK = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2530",
)  # fmt: skip
UNKNOWN = "–"

Trace = dict[str, Any]


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Literal["plain", "good", "warning", "bad"] = "plain"
    kind: ClassVar = "notice"


@dataclass(frozen=True)
class Tiles:
    """Headline figures, by their labels."""

    figures: Mapping[str, str]
    kind: ClassVar = "tiles"


@dataclass(frozen=True)
class Table:
    """Rows with the same keys, which head the columns. Floats show three digits; pass text for any other format."""

    title: str
    rows: Sequence[Mapping[str, object]]
    note: str = ""
    flagged: Sequence[int] = ()  # rows to highlight
    wide: bool = False
    kind: ClassVar = "table"


@dataclass(frozen=True)
class Plot:
    """Traces and layout as plotly.js takes them, with NumPy arrays allowed. Users' text goes through `label`."""

    title: str
    traces: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    wide: bool = False
    height: int = 320
    kind: ClassVar = "plot"


@dataclass(frozen=True)
class Pictures:
    """JPEG files' contents, by their captions."""

    title: str
    images: Mapping[str, bytes]
    note: str = ""
    kind: ClassVar = "pictures"


Block = Notice | Tiles | Table | Plot | Pictures


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def label(text: str) -> str:
    """plotly.js reads tags and links in the text of a plot."""
    return str(escape(text))


def line(name: str, x: Any, y: Any, **style: Any) -> Trace:
    return {"type": "scatter", "mode": "lines", "name": label(name), "x": x, "y": y, "line": style}


def axes(x_title: str, y_title: str, **y_axis: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}, **y_axis}}


def cell(value: object) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, 3, fractional=False, trim="-") if abs(value) < 1e3 else f"{value:.0f}"
    return UNKNOWN if value is None else str(value)


def write_page(path: Path, title: str, subtitle: str, sections: Sequence[Section]) -> None:
    from plotly.offline import get_plotlyjs

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    pages.filters["cell"] = cell
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    pages.policies["json.dumps_kwargs"] = {"default": _typed_array}
    page = pages.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections, colours=COLOURS, plotly=Markup(get_plotlyjs())
    )
    # A file's name need not be valid Unicode.
    path.write_text(page, encoding="utf-8", errors="replace")


def _typed_array(values: np.ndarray) -> dict[str, str]:
    """plotly.js's binary form of a vector, which is quick to write and keeps NaN as a gap."""
    dtype = "i4" if values.dtype.kind == "i" else "f4"
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}
