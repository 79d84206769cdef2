"""What programs keep in a gate's `custom_info`, for which the standard has no place."""

import json
from contextlib import suppress
from typing import NamedTuple

from cytosift.io import xml
from cytosift.io.xml import Element

# Floreada spells the element with a hyphen.
_ELEMENTS = ("custom_info", "custom-info")
_KEYS = {
    "name": ("name", "gatename", "label"),
    "parent": ("parent", "parentid", "parentgate"),
    "file": ("fcsfilefilename", "file", "filename", "fcsfile"),
    "number": ("gateid",),
    "helper": ("helper",),
}


class Custom(NamedTuple):
    """A gate's name, parent, and the one file that it is for; each empty if it is not given.

    Cytobank gives a gate and its copies for single files the same `number`.
    """

    name: str
    parent: str
    file: str
    number: str
    helper: str


def read_custom(element: Element) -> Custom:
    """From elements, attributes or JSON. The outermost value of each key counts."""
    found: dict[str, str] = {}
    for info in (part for part in element if xml.tag(part) in _ELEMENTS):
        for part in info.iter():
            content = (part.text or "").strip()
            fields: dict[str, object] = {xml.tag(part): content, **xml.attributes(part)}
            if content.startswith("{") and xml.tag(part) != "name":
                with suppress(ValueError, RecursionError):
                    fields |= json.loads(content)
            for key, value in fields.items():
                if value and isinstance(value, str | int):
                    found.setdefault(key.lower().replace("_", "").replace("-", ""), str(value))
    return Custom(*(next(filter(None, map(found.get, keys)), "") for keys in _KEYS.values()))
