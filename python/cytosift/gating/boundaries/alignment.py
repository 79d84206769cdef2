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

# These were tuned on the gain trials of docs/benchmarks/gating.md, and on its unaltered samples.
EVENTS = 5_000
# A sample is stained like a training sample if its median marker has less evidence of drift.
FAMILIAR = 0.02
# A marker's drift is clear with this evidence; an unfamiliar sample needs one with the second.
CLEAR, STRONG = 0.12, 0.3
# Histograms that a warp lays on each other this well hold the same cells.
SAME_FORM = 0.9
# Such a warp is followed in part, since the mixture then finds the rest of the drift.
SLIGHT_SHARE = 0.6
# Clear warps are followed if they cut the divergence from training to this share.
CLOSER = 0.4
# The divergence of two draws from one sample.
CHANCE_GAP = 0.012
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
    alternative
        Set where the cause may as well be other cells: the alignment that follows those markers.
    """

    maps: Mapping[int, tuple[Doubles, Doubles]] = field(default_factory=dict)
    brighter: Mapping[int, bool] = field(default_factory=dict)
    alternative: "Alignment | None" = None

    @classmethod
    def of(cls, reference: ReferenceCohort, subsample: Floats) -> "Alignment":
        """A marker has drifted if its histogram is unlike that of every training sample.

        Drift within the range of training is thus left to the thresholds' own process.
        """
        if reference.histograms is None:
            return cls()
        scaling, events = reference.mixture.landmarks, subsample[:EVENTS]
        new = histograms(events, scaling.low, scaling.high)
        overlap = np.einsum("smb,mb->sm", reference.histogram_roots, np.sqrt(new))
        closest = reference.histograms[overlap.argmax(0), np.arange(len(new))]
        warps = Warps.between(closest.astype(np.float32), new)
        familiar = bool(np.sort(warps.evidence)[(len(new) - 1) // 2] < FAMILIAR)
        slight = {}
        if not familiar:
            # Other cell types change a histogram too, so a slight warp must leave no doubt.
            knots, moves = _knots(reference, warps)
            for j in np.flatnonzero((warps.fit > SAME_FORM) & (warps.trust > 0)).tolist():
                slight[j] = knots[j], knots[j] + SLIGHT_SHARE * warps.trust[j] * moves[j]
        if warps.evidence.max() <= (CLEAR if familiar else STRONG):
            return cls(slight)

        # The sample that is closest in a drifted marker would take a part of the drift for its own.
        clear = warps.evidence > CLEAR
        old = reference.histograms[(overlap @ np.where(clear, 0.01, 1)).argmax()]
        whole = cls(slight)._following(reference, old, new, np.flatnonzero(clear), familiar)
        undone = events.copy()
        whole.undo(undone)
        if familiar and clear.sum() == 1:
            # One marker weighs too little among all, so its own histogram decides.
            j, aligned = int(clear.argmax()), histograms(undone, scaling.low, scaling.high)
            before, after = _apart(old[j], new[j]), _apart(old[j], aligned[j])
        else:
            before, after = (_gap(reference, x) - CHANCE_GAP for x in (events, undone))
        if after < CLOSER * before:
            return whole
        if familiar:
            return cls(slight, whole.brighter)
        strong = {j: up for j, up in whole.brighter.items() if warps.evidence[j] > STRONG}
        return cls(slight, strong, cls(whole.maps, strong))

    def _following(
        self,
        reference: ReferenceCohort,
        old: Indices,
        new: Floats,
        markers: Indices,
        only_gains: bool,
    ) -> "Alignment":
        """With these `markers` taken all the way from the `old` histograms to the `new`."""
        knots, moves = _knots(reference, Warps.between(old.astype(np.float32), new))
        maps, brighter = dict(self.maps), {}
        for j in markers.tolist():
            weights = _knot_weights(old[j], knots.shape[1])
            gain = _as_gain(knots[j], moves[j], weights)
            own = moves[j] if gain is None else gain
            if gain is not None or not only_gains:
                maps[j] = knots[j], knots[j] + own
            brighter[j] = bool((own * np.sign(knots[j])) @ weights > 0)
        return Alignment(maps, brighter)

    def undo(self, events: Floats) -> None:
        """Move a sample's events, in place, to where they would lie in training."""
        for j, (old, new) in self.maps.items():
            events[:, j] += np.interp(events[:, j], new, old - new)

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


def _knots(reference: ReferenceCohort, warps: Warps) -> tuple[Doubles, Doubles]:
    """Per marker, the warp's knots and their moves, as prepared values."""
    scaling = reference.mixture.landmarks
    knots = np.linspace(scaling.low, scaling.high, warps.moves.shape[1], axis=1, dtype=np.float64)
    return knots, np.ptp(knots, axis=1, keepdims=True) * warps.moves


def _gap(reference: ReferenceCohort, events: Floats) -> float:
    """The divergence of some events from the nearest training sample."""
    signature = reference.mixture.signature(events)
    return float(squared_hellinger(signature, reference.known.signature).min())


def _apart(first: Indices, second: Floats) -> float:
    """The squared Hellinger distance of two histograms, in bins wide enough to hide chance."""
    roots = (np.sqrt(h.reshape(-1, 4).sum(1) / h.sum()) for h in (first, second))
    return float(squared_hellinger(*roots))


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
