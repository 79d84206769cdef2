"""XML: parsed without entities or the network, read by local names, and written as text."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from lxml import etree

from cytosift._util.files import open_binary, reading, size_of
from cytosift.errors import FileError

MAX_BYTES = 2 << 30
# How plots and tables look takes up most of a workspace, and says nothing of its gates.
_LOOKS = ("Graph", "LayoutEditor", "TableEditor", "worksheet_element")

_FORBIDDEN = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_ILLEGAL, _SPECIAL = re.compile(f"[{_FORBIDDEN}]"), re.compile(f'[{_FORBIDDEN}&<>"\t\n\r]')
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_ENTITIES |= {space: f"&#{ord(space)};" for space in "\t\n\r"}

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
NAMESPACES = (
    'xmlns:gating="http://www.isac-net.org/std/Gating-ML/v2.0/gating" '
    'xmlns:transforms="http://www.isac-net.org/std/Gating-ML/v2.0/transformations" '
    'xmlns:data-type="http://www.isac-net.org/std/Gating-ML/v2.0/datatypes"'
)

Element = etree._Element


def parse_xml(path: Path, kind: str) -> Element:
    """The root element.

    A file that declares a document type is refused: that is where entities are defined, and no
    cytometry program writes one.
    """
    with reading(path, kind, etree.LxmlError, LookupError, ValueError), open_binary(path) as file:
        if size_of(path) > MAX_BYTES:
            raise FileError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Export one group.")
        parser = etree.iterparse(
            file,
            tag=_LOOKS,
            resolve_entities=False,
            no_network=True,
            huge_tree=True,
            remove_comments=True,
            remove_pis=True,
            remove_blank_text=True,
        )
        for _, element in parser:
            element.clear()
    root: Element = parser.root
    if root.getroottree().docinfo.doctype:  # type: ignore[attr-defined]
        raise FileError(f"{path} declares XML entities, which are never expanded. Export it again.")
    return root


def tag(element: Element) -> str:
    return _local(str(element.tag))


def attributes(element: Element | None) -> dict[str, str]:
    """By their names without a namespace, since programs differ in which they give one."""
    pairs = () if element is None else element.items()
    return {_local(key): value for key, value in pairs}  # type: ignore[misc]


def attribute(element: Element, name: str) -> str:
    """As `attributes(element)[name]`, and quicker."""
    for key, value in element.items():
        if _local(key) == name:
            return str(value)
    raise KeyError(name)


@lru_cache(1024)
def _local(name: str) -> str:
    return name.rpartition("}")[2]


def children(element: Element, path: str) -> Iterator[Element]:
    """The elements at a path such as "edge/vertex", in whatever namespace."""
    step, _, rest = path.partition("/")
    found = element.iterchildren(f"{{*}}{step}")
    return (below for one in found for below in children(one, rest)) if rest else found


def child(element: Element, path: str) -> Element | None:
    return next(children(element, path), None)


def text(element: Element, path: str) -> str:
    found = child(element, path)
    return "" if found is None else (found.text or "").strip()


def finite(value: str) -> float:
    """Raises ValueError, as `float` does, for NaN and infinity too."""
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{value!r} is no finite number")
    return number


def values(element: Element) -> tuple[float, ...]:
    """The `value` of each child: the coordinates of a vertex, or a row of a matrix."""
    return tuple([finite(attribute(entry, "value")) for entry in element])


def bounds(dimension: Element) -> tuple[float, float]:
    """Those of one side of a rectangle, which is open where it gives none."""
    given = attributes(dimension)
    return float(given.get("min", "-inf")), float(given.get("max", "inf"))


def legal(name: str) -> str:
    """With a mark in the place of each character that XML cannot hold."""
    return _ILLEGAL.sub("\ufffd", name)


def escaped(name: str) -> str:
    """For an attribute in double quotes, or for an element's text."""
    return _SPECIAL.sub(_entity, name)


def _entity(special: re.Match[str]) -> str:
    return _ENTITIES.get(special[0], "\ufffd")
