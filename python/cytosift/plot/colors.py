"""The colours of figures and pages alike."""

import math
from collections.abc import Iterable
from itertools import cycle
from typing import TypeVar

Key = TypeVar("Key")

# The first few follow Okabe and Ito, and stay distinct with any common colour blindness.
BLUE, RED, PALE, GREY = "#0072b2", "#d5440e", "#c5cad1", "#5c6570"
_COLORS = [BLUE, "#e69f00", "#009e73", "#cc79a7", RED, "#56b4e9", "#6a3d9a", "#8c6d31", "#222222"]
_COLORS += ["#a6d854", "#e7298a", "#00ced1", "#ffd92f", "#800020", "#b39ddb", "#1b5e20", "#ffab91"]
_COLORS += ["#000080", "#808000", "#78909c", "#c000ff", "#7fffd4", "#d2b48c", "#ff0000"]

PSEUDOCOLOR = ("#2a2fb8", "#1f6fe0", "#12b5d0", "#2fc46a", "#c8dc28", "#fca51b", "#e3261c")
"""From lone events to the densest place."""
BACKGROUND = (PALE, GREY)
"""The same, for events that lie under others."""
MEMBERS, MISSED, DISC = RED, "#1e90ff", "#f3f4f6"


def palette(keys: Iterable[Key]) -> dict[Key, str]:
    """A colour for each distinct key, in order of appearance."""
    return dict(zip(dict.fromkeys(keys), cycle(_COLORS)))


def opacity(curves: int) -> float:
    """Of each of so many curves that lie on one another."""
    return min(max(4 / math.sqrt(curves), 0.25), 0.9)
