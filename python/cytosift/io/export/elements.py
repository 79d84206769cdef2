"""The Gating-ML elements that a FlowJo workspace uses too.

They are written as text, which is several times as fast as building a document.
"""

import math
from collections.abc import Iterable

from cytosift.io import xml


def channel(name: str) -> str:
    return f'<data-type:fcs-dimension data-type:name="{xml.escaped(name)}"/>'


def bounds(low: float, high: float) -> str:
    """The attributes of a rectangle's dimension."""
    ends = ("min", low), ("max", high)
    return "".join(f' gating:{end}="{float(at)!r}"' for end, at in ends if math.isfinite(at))


def vertices(points: Iterable[Iterable[float]]) -> str:
    return "".join(
        f'<gating:vertex><gating:coordinate data-type:value="{float(x)!r}"/>'
        f'<gating:coordinate data-type:value="{float(y)!r}"/></gating:vertex>\n'
        for x, y in points
    )
