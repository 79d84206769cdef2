"""The pairs of markers that show a population best, and its neighbours in each."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift._util.sampling import subsample_rows
from cytosift.data.sample import Sample
from cytosift.plot.axis import Plane
from cytosift.prepare.preparation import Preparation

_CUTS = np.array([0.01, 0.06, 0.25, 0.75, 0.94, 0.99])
_STEPS = len(_CUTS) + 1
_PLANES, _CANDIDATES = 2, 8
# However odd a sample is, this share of its other events is drawn.
_LEAST_NEIGHBORS = 0.25
Kinds = NDArray[np.uint8]
_BACKGROUND, _PER_KIND = 20_000, 4_800
_TAIL_SCORE, _NEAR_SCORE = 1e-3, 0.05


class Kind(IntEnum):
    """What an event is to a population. 0 stands for one that is not drawn."""

    OTHER = 1
    NEAR = 2
    CALLED = 3


@dataclass(frozen=True, eq=False)
class ScoredEvents:
    """Prepared events, and the kind of each."""

    events: Floats
    kinds: Kinds

    @classmethod
    def of(cls, preparation: Preparation, sample: Sample, scores: Floats) -> "ScoredEvents":
        """A random draw, and more of the gate and of the tail that leads to it."""
        kinds = np.zeros(len(scores), np.uint8)
        background = subsample_rows(len(scores), 0, _BACKGROUND)
        kinds[background] = np.where(scores[background] > 0.5, 0, Kind.OTHER)
        for kind, low, high, most in (
            (Kind.OTHER, _TAIL_SCORE, _NEAR_SCORE, _PER_KIND // 6),
            (Kind.NEAR, _NEAR_SCORE, 0.5, _PER_KIND),
            (Kind.CALLED, 0.5, np.inf, _PER_KIND),
        ):
            rows = np.flatnonzero((scores > low) & (scores <= high))
            kinds[rows[subsample_rows(len(rows), 1, most)]] = kind
        rows = np.flatnonzero(kinds)
        return cls(preparation.apply(sample, rows), kinds[rows])


@dataclass(frozen=True, eq=False)
class PopulationView:
    """How a population is drawn. Its events lie within `middle` ± `reach`."""

    planes: list[Plane]
    middle: Doubles
    reach: Doubles

    @classmethod
    def of(cls, preparation: Preparation, scored: ScoredEvents) -> "PopulationView":
        """Each plane best parts the population from the events that earlier planes leave in it."""
        # A population that is empty everywhere is stood in for by the events nearest to it.
        least = min(scored.kinds.max(), Kind.CALLED)
        members, others = scored.events[scored.kinds >= least], scored.events[scored.kinds < least]
        cuts = np.quantile(members, _CUTS, axis=0)
        pairs = _best_pairs(_steps(members, cuts), _steps(others, cuts))
        spread = scored.events.std(axis=0, dtype=np.float64)
        reach = (cuts[-1] - cuts[0]) / 2 + 0.3 * spread + 1e-9
        chosen = [Plane.around(preparation, *pair, members, others) for pair in pairs]
        return cls(chosen, (cuts[0] + cuts[-1]) / 2, reach)

    def among_neighbors(self, scored: ScoredEvents, plane: Plane) -> ScoredEvents:
        """Without the other events that differ from the population in markers out of sight."""
        gaps = np.abs(scored.events - self.middle) / self.reach
        gaps[:, [plane.x.column, plane.y.column]] = 0
        gap, other = gaps.max(axis=1), scored.kinds == Kind.OTHER
        nearest = np.sort(gap[other])[int(other.sum() * _LEAST_NEIGHBORS) :][:1]
        kept = ~other | (gap <= nearest.max(initial=1))
        return ScoredEvents(scored.events[kept], scored.kinds[kept])


def _steps(events: Floats, cuts: Doubles) -> Indices:
    """(markers, events): where each value lies among the population's quantiles."""
    below = (events >= cuts[:3, None]).sum(axis=0) + (events > cuts[3:, None]).sum(axis=0)
    return np.ascontiguousarray(below.T)


def _best_pairs(members: Indices, others: Indices) -> list[tuple[int, int]]:
    weights, left = np.ones(others.shape[1]), list(range(len(members)))
    pairs: list[tuple[int, int]] = []

    def confusion(columns: tuple[int, ...]) -> tuple[float, Doubles]:
        """How far the two mix in these markers, and each other event's chance to pass as one."""
        shape = (_STEPS,) * len(columns)
        ours, theirs = (np.ravel_multi_index(s[list(columns)], shape) for s in (members, others))
        inside = np.bincount(ours, minlength=_STEPS**2) / ours.size
        outside = np.bincount(theirs, weights, _STEPS**2) / max(weights.sum(), 1e-9)
        chance = inside / (inside + outside + 1e-12)
        return float((chance * outside).sum()), chance[theirs]

    while len(left) > 1 and len(pairs) < _PLANES:
        telling = sorted(left, key=lambda j: confusion((j,))[0])[:_CANDIDATES]
        x, y = min(combinations(telling, 2), key=lambda pair: confusion(pair)[0])
        weights = weights * (confusion((x, y))[1] + 1e-3)
        pairs.append((x, y))
        left = [j for j in left if j not in (x, y)]
    if left and len(pairs) < _PLANES:
        pairs.append((left[0], pairs[0][0] if pairs else left[0]))
    return pairs
