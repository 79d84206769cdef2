"""Drift that no training sample had, such as a changed gain, and how to undo it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift._util.names import listing
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.reference import ReferenceCohort
from cytosift.qc.flags import Flag
from cytosift.similarity.landmarks import squared_hellinger
from cytosift.similarity.warp import Warps, histograms

# These were tuned on the gain trials of docs/benchmarks/gating.md, and on its sound samples.
EVENTS = 5_000
# A warp with less evidence is ignored, and one with more is plain.
EVIDENCE, PLAIN_EVIDENCE = 0.05, 0.12
# By the median marker's evidence, a sample is otherwise familiar, or has drifted as a whole.
FAMILIAR, ALL_DRIFTED = 0.02, 0.3
# The warps are followed if they bring the divergence from the nearest sample down to this share.
CLOSER = 0.4
# A warp is taken for one of these gains if that leaves less than this share of it unexplained.
GAINS, UNEXPLAINED = np.geomspace(1 / 6, 6, 121)[:, None], 0.5


@dataclass(frozen=True, eq=False)
class Alignment:
    """How a sample's markers differ from those of every training sample.

    Attributes
    ----------
    maps
        Per marker that is followed: some values in training, and where they lie in the sample.
    brighter
        Per marker that has drifted, followed or not: whether it is brighter or dimmer.
    """

    maps: Mapping[int, tuple[Doubles, Doubles]] = field(default_factory=dict)
    brighter: Mapping[int, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, reference: ReferenceCohort, subsample: Floats) -> "Alignment":
        """A marker has drifted if its histogram is unlike that of every training sample.

        Drift within the range of training is thus left to the thresholds' own process.
        """
        if reference.histograms is None:
            return cls()
        scaling, events = reference.mixture.landmarks, subsample[:EVENTS]
        new = histograms(events, scaling.low, scaling.high)
        likeness = np.einsum("smb,mb->sm", reference.histogram_roots, np.sqrt(new))
        closest = reference.histograms[likeness.argmax(0), np.arange(len(new))]
        evidence = Warps.between(closest.astype(np.float32), new).evidence
        if not (drifted := evidence > EVIDENCE).any():
            return cls()
        # The sample that is closest in a drifted marker would take a part of the drift for its own.
        old = reference.histograms[(likeness @ np.where(drifted, 0.01, 1)).argmax()]
        warps = Warps.between(old.astype(np.float32), new)
        maps, brighter, gains = {}, {}, set()
        for j in np.flatnonzero(drifted).tolist():
            knots = np.linspace(float(scaling.low[j]), float(scaling.high[j]), warps.moves.shape[1])
            weights, moves = _knot_weights(old[j], len(knots)), warps.moves[j] * np.ptp(knots)
            if (gain := _as_gain(knots, moves, weights)) is not None:
                moves = gain
                gains.add(j)
            maps[j] = knots, knots + (1 - (EVIDENCE / evidence[j]) ** 2) * moves
            if evidence[j] > PLAIN_EVIDENCE:
                brighter[j] = bool((moves * np.sign(knots)) @ weights > 0)
        whole = cls(maps, brighter)
        # Other cell types change a histogram too, but no map of single markers undoes that.
        if not maps or _gap(reference, whole.undo(events)) < CLOSER * _gap(reference, events):
            return whole
        usual = np.sort(evidence)[(len(new) - 1) // 2]
        if usual < FAMILIAR and len(brighter) == 1:
            return cls({j: maps[j] for j in gains & brighter.keys()}, brighter)
        return cls({}, brighter if usual < FAMILIAR or usual > ALL_DRIFTED else {})

    def undo(self, events: Floats) -> Floats:
        """A sample's events as they would lie in training."""
        if not self.maps:
            return events
        undone = events.copy()
        for j, (old, new) in self.maps.items():
            undone[:, j] += np.interp(events[:, j], new, old - new)
        return undone

    def moves(self, boundary: Boundary, thresholds: Doubles) -> Doubles:
        """How far each threshold moves. A sloped edge goes by where it passes the centre."""
        points = boundary.centre[boundary.markers].astype(np.float64)
        own, other = boundary.weights.T
        points[:, 0] = (thresholds - other * points[:, 1]) / own
        moves = np.zeros_like(points)
        for j, (old, new) in self.maps.items():
            on = boundary.markers == j
            moves[on] = np.interp(points[on], old, new - old)
        along: Doubles = (moves * boundary.weights).sum(1)
        return along

    def flags(self, used: Iterable[int], names: Sequence[str]) -> list[Flag]:
        """A reason to review a gate, if a marker that is `used` by it has drifted."""
        if not (drifted := sorted(self.brighter.keys() & used)):
            return []
        changes = listing(
            f"{names[j]} is {'brighter' if self.brighter[j] else 'dimmer'}" for j in drifted
        )
        followed = self.maps.keys() >= {*drifted}
        outcome = "the gate was moved with it" if followed else "the gate may lag behind"
        return [Flag("drift", f"{changes} than in training, as with another gain: {outcome}")]


def _gap(reference: ReferenceCohort, events: Floats) -> float:
    """The divergence of some events from the nearest training sample."""
    landmarks = reference.mixture.landmarks
    signature = landmarks.signature(landmarks.standardised(events))
    return float(squared_hellinger(signature, reference.known.signature).min())


def _knot_weights(counts: Indices, knots: int) -> Doubles:
    """The events on either side of each knot."""
    between = counts.reshape(knots - 1, -1).sum(1, dtype=np.float64)
    return np.convolve(between, [1.0, 1.0])


def _as_gain(knots: Doubles, moves: Doubles, weights: Doubles) -> Doubles | None:
    """The moves of a gain on arcsinh or linear values, if one explains most of these `moves`.

    A warp knows little of a thin tail, where many thresholds lie. A gain holds there too.
    """
    curved = np.arcsinh(GAINS * np.sinh(knots.clip(-30, 30)))
    trials = np.concatenate([curved, GAINS * knots]) - knots
    misses = np.abs(trials - moves) @ weights
    best: Doubles = trials[misses.argmin()]
    return best if misses.min() < UNEXPLAINED * (np.abs(moves) @ weights) else None
