"""The drift between two files, as a rising map of each marker's axis."""

from typing import NamedTuple

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats

BINS = _core.WARP_BINS


def histograms(values: Floats, low: Floats, high: Floats) -> Floats:
    """(markers, BINS) counts of (events, markers) values, on axes from `low` to `high`."""
    events = np.require(values, np.float32, ["C", "A"])
    return _core.marker_histograms(job(), events, low.tolist(), high.tolist(), BINS)


class Warps(NamedTuple):
    """Per marker, the map that lays one file's histogram on another's.

    Attributes
    ----------
    moves
        (markers, knots): how far evenly spaced positions from 0 to 1 move; at most a quarter.
    evidence
        What the map adds to the match of the two histograms, which is at most 1.
    fit
        That match, with the map.
    trust
        How far to follow the map, from 0 to 1, by its own evidence and that of all the markers.
    """

    moves: Floats
    evidence: Doubles
    fit: Doubles
    trust: Doubles

    @classmethod
    def between(cls, old: Floats, new: Floats) -> "Warps":
        """From two results of `histograms`, on the same axes."""
        moves, rest = _core.warps(job(), *(np.ascontiguousarray(h, np.float32) for h in (old, new)))
        return cls(moves, *np.array(rest))
