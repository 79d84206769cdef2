"""The straight edges that bound a population, and the chance that an event lies within them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift.gating.boundaries.weighted_events import WeightedEvents
from cytosift.prepare.preparation import Preparation

# A logistic curve of sharpness 1.7 / s is close to a normal one of standard deviation s.
LOGISTIC_WIDTH = 1.7
# The prefilter passes events up to this far outside an edge, or further if the edge is soft.
LEAST_REACH = 1.0
REACH_LOGITS = 7.0
PROFILE_SHARPNESS = 4.0
FARTHEST = 30.0
SLIGHT_SLOPE = 0.1


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Where each training sample has each edge, as (samples, edges).

    `fitted` thresholds are drawn towards each other; `measured` ones rest on one sample alone.
    """

    fitted: Doubles
    measured: Doubles
    precisions: Doubles


@dataclass(frozen=True, eq=False)
class Boundary:
    """A row per edge. An event passes one if `weights` · its two `markers` > the threshold.

    Weights take prepared values to standard deviations of the edge's first marker. An event must
    pass every edge, except that of an `or_previous` edge and the one before it, either will do.
    `centre` is the population's median.
    """

    markers: Indices
    weights: Doubles
    sharpness: Doubles
    or_previous: Mask
    centre: Floats

    @classmethod
    def learn(
        cls, pools: Sequence[WeightedEvents], inverse_sd: Floats, shifts: Floats, seed: int
    ) -> tuple["Boundary", Thresholds]:
        """From some events of each sample, and the samples' standardised `shifts`."""
        pool = WeightedEvents.join(pools)
        members = np.flatnonzero(pool.members)
        origin = np.median(pool.events[members[:: len(members) // 1000 + 1]], axis=0)
        # The joined events are a copy, and in a wide panel a second would be large.
        standard = pool.events
        standard -= origin
        standard *= inverse_sd
        standard.clip(-FARTHEST, FARTHEST, out=standard)
        sizes = [len(part.events) for part in pools]
        learned = _core.learn_boundary(
            job(), standard, pool.members, pool.weights, sizes, shifts - shifts.mean(0), seed
        )
        edges = [side[0] for side in learned]
        markers = np.array([edge[0] for edge in edges], np.int64).reshape(-1, 2)
        boundary = cls(
            markers,
            np.reshape([edge[1] for edge in edges], (-1, 2)) * inverse_sd[markers],
            np.array([edge[2] for edge in edges], np.float64),
            np.array([edge[3] for edge in edges], bool),
            origin,
        )
        fitted, measured, precisions = np.reshape(
            [s[1:] for s in learned], (-1, 3, len(pools))
        ).T.swapaxes(0, 1)
        # An empty gate does not say which of its edges keeps it empty.
        empty = [not part.members.any() for part in pools]
        precisions[empty] = np.minimum(precisions[empty], 1)
        offset = boundary.along(origin)
        return boundary, Thresholds(fitted + offset, measured + offset, precisions)

    def __len__(self) -> int:
        return len(self.markers)

    def along(self, values: NDArray[np.floating[Any]]) -> Doubles:
        """The position along each edge of values whose last axis is the markers."""
        first, second = self.markers.T
        return values[..., first] * self.weights[:, 0] + values[..., second] * self.weights[:, 1]

    def holds(self, events: Floats, thresholds: Doubles) -> Mask:
        """Which events pass every clause."""
        return passes_clauses(self.along(events) > thresholds, self.or_previous)

    def scores(
        self,
        events: Floats,
        thresholds: Doubles,
        variance: Doubles | float = 0.0,
        reach: float = LEAST_REACH,
    ) -> tuple[Indices, Floats]:
        """The rows near enough to matter, and their chances given the thresholds' `variance`."""
        sharpness = 1 / np.sqrt(variance / LOGISTIC_WIDTH**2 + self.sharpness**-2)
        reaches = np.maximum(REACH_LOGITS / sharpness, reach)
        return _core.boundary_scores(
            job(), events, self._edges(sharpness), thresholds.tolist(), reaches.tolist()
        )

    def profiles(
        self, events: Floats, weights: Floats, thresholds: Doubles, middles: Doubles
    ) -> Floats:
        """Per edge, a histogram around its middle of the events that loosely pass the others."""
        edges = self._edges(np.full(len(self), PROFILE_SHARPNESS))
        loose = thresholds - 1 / PROFILE_SHARPNESS
        return _core.boundary_profiles(
            job(), events, weights, edges, loose.tolist(), middles.tolist()
        )

    def agreement(
        self, thresholds: Thresholds, pools: Sequence[WeightedEvents]
    ) -> tuple[float, float]:
        """The share of members among the events within, and the squared error per member."""
        agreed, claimed = 0.0, 1e-3
        for pool, fitted in zip(pools, thresholds.fitted, strict=True):
            rows, chances = self.scores(pool.events, fitted)
            agreed += float(chances[pool.members[rows]].sum())
            claimed += float((pool.weights[rows] * chances**2).sum())
        purity, members = min(1.0, agreed / claimed), sum(pool.members.sum() for pool in pools)
        return purity, 1 + (purity**2 * claimed - 2 * purity * agreed) / members

    def rule(self, thresholds: Doubles, preparation: Preparation) -> str:
        """In words and instrument units. A sloped edge is given where it passes the centre."""
        text = ""
        for (first, second), (own, other), threshold, either in zip(
            self.markers, self.weights, thresholds, self.or_previous, strict=True
        ):
            value = float(
                preparation.to_instrument(first, (threshold - other * self.centre[second]) / own)
            )
            digits = np.format_float_positional(value, 3, fractional=False, trim="-")
            if text:
                text += " or " if either else "; "
            text += f"{preparation.markers[first]} {'>' if own > 0 else '<'} {digits}"
            if abs(other) > SLIGHT_SLOPE * abs(own):
                trend = "falling" if own * other > 0 else "rising"
                text += f" ({trend} with {preparation.markers[second]})"
        return text

    def _edges(self, sharpness: Doubles) -> list[tuple[list[int], list[float], float, bool]]:
        columns = self.markers, self.weights, sharpness, self.or_previous
        return list(zip(*(column.tolist() for column in columns), strict=True))


def passes_clauses(passes: Mask, or_previous: Mask) -> Mask:
    """Which events meet every clause, from which edges they pass as (events, edges)."""
    either = passes | (np.roll(passes, -1, axis=1) & np.roll(or_previous, -1))
    return np.asarray(either[:, ~or_previous].all(1))
