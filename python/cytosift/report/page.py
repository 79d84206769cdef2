"""A page's parts, and how they become one HTML file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from cytosift._core import __version__
from cytosift._util.names import listing
from cytosift._util.writing import atomic_path
from cytosift.report.gallery import Galleries
from cytosift.report.sample_plots import drawing_data, script_json

_DATA = "<!-- data -->"


class Link(NamedTuple):
    text: str
    address: str


@dataclass(frozen=True)
class Section:
    """`blocks` are paragraphs, links, tables, galleries, flags, and lists of charts and tiles."""

    title: str
    blocks: Sequence[Any]


@dataclass(frozen=True)
class About:
    """What repeats a run, why it skipped some samples, and the samples that each note is about."""

    settings: Mapping[str, Any]
    failures: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    """`facts` are the headline figures, by what they count."""

    title: str
    facts: Mapping[str, int | str]
    summary: Sequence[Any]
    flagged: Sequence[Any]
    sections: Sequence[Section]
    galleries: Galleries | None = None


def write_page(path: Path, page: Page, about: About) -> None:
    drawn = page.galleries
    render(
        path,
        "page.html",
        ["tables.js", *(("plot.js", "labels.js", "report.js") if drawn else ())],
        drawn and drawing_data(drawn.scales),
        drawn.pieces if drawn else {},
        page=page,
        failures=about.failures,
        notes={text: listing(samples, 12) for text, samples in about.notes.items()},
        settings={**about.settings, "version": f"cytosift {__version__}"},
    )


def render(
    path: Path,
    template: str,
    scripts: Sequence[str],
    study: object,
    pieces: Mapping[str, bytes],
    **values: object,
) -> None:
    """Write a page. Its `scripts` read `study`, and the JSON `pieces` by their elements' ids."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cytosift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    folder = files("cytosift.report") / "templates"
    script = '"use strict";\n' + "\n".join((folder / name).read_text("utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    html = environment.get_template(template).render(values, script=script, script_hash=digest)
    before, after = html.split(_DATA)
    data = {"study": script_json(study), **pieces} if study else {}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(before.encode(errors="replace"))
        for name, content in data.items():
            start = f'<script type="application/json" id="{name}">'.encode()
            file.writelines([start, content, b"</script>\n"])
        file.write(after.encode())
