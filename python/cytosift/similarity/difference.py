"""Where two sets of events differ: in which regions, markers and pairs of markers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift._util.sampling import evenly_spaced
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks

_STEPS = 12
_NEIGHBORHOODS = 100
# A change is clear if a landmark's few nearest differ together by this many standard deviations.
_CLEAR_DEVIATIONS, _REACHES = 4.0, (16, 4, 1)
# The mean of (√a - √b)² when n events fall on the two sides by chance. It settles at one half.
_CHANCE = np.array(
    [
        sum(math.comb(n, a) * (a**0.5 - (n - a) ** 0.5) ** 2 for a in range(n + 1)) / 2**n
        for n in range(64)
    ]
    + [0.5]
)


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """The result of `Comparison.difference`.

    Each figure is a squared Hellinger distance, less what counting noise alone would give.

    Attributes
    ----------
    names
        The two sides. A gain is what the first has more of.
    distance
        In all markers together.
    markers
        A row per marker, the most telling first. `alone` is the distance in its histogram,
        `given_others` what it adds among events that are alike in all other markers, and `score`
        the mean of the two.
    pairs
        A row per pair of markers, `x` and `y`, with the `distance` in their plane; largest first.
    regions
        A row per landmark, the most telling first: its part of the `distance`, `change` ("gain",
        "loss", or empty if within noise), the percent of each side's events there, and its place
        in the instrument's units.
    events
        The prepared events behind all this: some of the first side's, then as many of the second's.
    preparation, landmarks
        How the events were prepared, and the points about which they are counted.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(d, "SEB", events=500).sample for d in (1, 2, 3)]
    >>> cs.compare(tubes).difference("D01_SEB").names
    ('D01_SEB', 'the rest')
    """

    names: tuple[str, str]
    events: Floats
    preparation: Preparation
    landmarks: Landmarks

    @property
    def distance(self) -> float:
        return _distance(self._regions)

    @cached_property
    def markers(self) -> pd.DataFrame:
        # Centres at random events give each population cells in proportion to its size.
        centres = self._standard[evenly_spaced(len(self.events), _NEIGHBORHOODS)]
        rows = []
        for j, (marker, steps) in enumerate(
            zip(self.preparation.markers, self._steps, strict=True)
        ):
            # Centres that all have one value in a marker are blind to it.
            blind = np.where(np.arange(centres.shape[1]) == j, np.float32(0), centres)
            cells = replace(self.landmarks, points=blind).nearest(self.events)
            added = max(0.0, _distance(cells * _STEPS + steps) - _distance(cells))
            alone = _distance(steps)
            rows.append((marker, (alone + added) / 2, alone, added))
        return _ranked(pd.DataFrame(rows, columns=["marker", "score", "alone", "given_others"]))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        steps = dict(zip(self.preparation.markers, self._steps, strict=True))
        rows = [
            (x, y, _distance(steps[x] * _STEPS + steps[y]))
            for x, y in combinations(self.markers["marker"], 2)
        ]
        return _ranked(pd.DataFrame(rows, columns=["x", "y", "distance"]), "distance")

    @cached_property
    def regions(self) -> pd.DataFrame:
        marks = self.landmarks
        first, second = _tally(self._regions, len(marks.points))
        change = self._change
        table = pd.DataFrame(
            {
                "distance": _parts(first, second),
                "change": np.select([change > 0, change < 0], ["gain", "loss"], ""),
                "percent_first": 100 * first / first.sum(),
                "percent_second": 100 * second / second.sum(),
            }
        )
        places = (marks.points / marks.inverse_sd + marks.mean).T
        values = np.transpose([self.preparation.to_instrument(j, v) for j, v in enumerate(places)])
        names = [f"marker_{name}" if name in table else name for name in self.preparation.markers]
        return _ranked(pd.concat([table, pd.DataFrame(values, columns=names)], axis=1), "distance")

    def surplus(self) -> Doubles:
        """Per event, the share of its side's events in its region that the other side lacks.

        @private
        """
        share = self._change[self._regions]
        signed: Doubles = share * np.repeat([1, -1], len(share) // 2)
        return signed.clip(0)

    def __repr__(self) -> str:
        return f"{self.names[0]} against {self.names[1]}: {self.distance:.3f}\n{self.markers}"

    @cached_property
    def _standard(self) -> Floats:
        return self.landmarks.standardised(self.events)

    @cached_property
    def _regions(self) -> Indices:
        return self.landmarks.nearest(self.events)

    @cached_property
    def _change(self) -> Doubles:
        """Per landmark, from -1 (only the second side is there) to 1; 0 if within noise."""
        points = self.landmarks.points
        first, second = _tally(self._regions, len(points))
        nearest = np.argsort(cdist(points, points), axis=1, kind="stable")
        change = np.zeros(len(points))
        # A small population is spread over landmarks that each hold too few events to tell.
        for reach in _REACHES:
            a, b = (side[nearest[:, :reach]].sum(axis=1) for side in (first, second))
            clear = (a - b) ** 2 > _CLEAR_DEVIATIONS**2 * (a + b)
            change = np.where(clear, (a - b) / np.maximum(a, b).clip(1), change)
        return np.where(change * (first - second) > 0, change, 0)

    @cached_property
    def _steps(self) -> Indices:
        """(markers, events): each value's place among equal steps over all but the outliers."""
        low, high = np.quantile(self._standard[::4], [0.002, 0.998], axis=0).astype(np.float32)
        steps = (self._standard - low) * (_STEPS / np.maximum(high - low, np.float32(1e-3)))
        return np.ascontiguousarray(steps.clip(0, _STEPS - 1).T, np.int64)


def _tally(cells: Indices, size: int = 0) -> tuple[Indices, Indices]:
    """The first and the second side's events in each cell."""
    half, size = len(cells) // 2, size or int(cells.max()) + 1
    return np.bincount(cells[:half], minlength=size), np.bincount(cells[half:], minlength=size)


def _parts(first: Indices, second: Indices) -> Doubles:
    gaps = (np.sqrt(first) - np.sqrt(second)) ** 2 - _CHANCE.take(first + second, mode="clip")
    parts: Doubles = gaps / (2 * first.sum())
    return parts


def _distance(cells: Indices) -> float:
    return max(0.0, float(_parts(*_tally(cells)).sum()))


def _ranked(table: pd.DataFrame, by: str = "score") -> pd.DataFrame:
    return table.sort_values(by, ascending=False, kind="stable", ignore_index=True)
