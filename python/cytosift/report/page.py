"""A page's parts, and how they become one HTML file."""

import base64
import hashlib
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytosift._core import __version__
from cytosift._util.files import atomic_path

_PIXELS_PER_INCH = 88
_STYLE = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.edgecolor": "#5c6570",
    "xtick.color": "#5c6570",
    "ytick.color": "#5c6570",
    "xtick.labelcolor": "#22272e",
    "ytick.labelcolor": "#22272e",
    # Text stays text, which the browser can show in any script; and equal runs give equal bytes.
    "svg.fonttype": "none",
    "svg.hashsalt": "cytosift",
}


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    height: int
    description: str


@dataclass(frozen=True)
class Section:
    """`blocks` are paragraphs, lists of pictures, tables, galleries and lists of flags."""

    title: str
    blocks: Sequence[Any]


@dataclass(frozen=True)
class About:
    """What is needed to repeat a run, and why each sample that it skipped was skipped."""

    settings: Mapping[str, Any]
    failures: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    """`facts` are the headline figures, by what they count."""

    title: str
    facts: Mapping[str, int | str]
    summary: Sequence[Any]
    flagged: Sequence[Any]
    sections: Sequence[Section]


def picture(
    draw: Callable[..., object], description: str, size: tuple[float, float] = (4.1, 3.2)
) -> Picture:
    """What `draw(ax=...)` draws on a figure of `size` inches."""
    buffer = io.BytesIO()
    with _own_style():
        figure = Figure(size, layout="constrained")
        ax: Axes = figure.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax=ax)
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    width, height = (round(side * _PIXELS_PER_INCH) for side in size)
    return Picture(data_address("image/svg+xml", buffer.getvalue()), width, height, description)


@contextmanager
def _own_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says, and without complaints about users' names."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not|constrained_layout")
        yield


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, page: Page, about: About) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cytosift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    script = files("cytosift.report").joinpath("templates", "tables.js").read_text("utf-8")
    html = environment.get_template("page.html").render(
        page=page,
        failures=about.failures,
        settings={**about.settings, "version": f"cytosift {__version__}"},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(html.encode(errors="replace"))
