"""The Gating-ML elements that a FlowJo workspace uses too.

They are written as text, which is several times as fast as building a document.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

from cytosift.io import xml


@lru_cache(1024)
def channel(name: str) -> str:
    return f'<data-type:fcs-dimension data-type:name="{xml.escaped(name)}"/>'


def bounds(low: float, high: float) -> str:
    """The attributes of a rectangle's dimension."""
    least = f' gating:min="{float(low)!r}"' if math.isfinite(low) else ""
    return f'{least} gating:max="{float(high)!r}"' if math.isfinite(high) else least


def vertices(points: Iterable[Iterable[float]]) -> str:
    return "".join(
        f'<gating:vertex><gating:coordinate data-type:value="{float(x)!r}"/>'
        f'<gating:coordinate data-type:value="{float(y)!r}"/></gating:vertex>\n'
        for x, y in points
    )
