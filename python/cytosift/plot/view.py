"""The pairs of markers that show a population best, and its neighbours in each."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift.plot.axis import Plane
from cytosift.plot.scene import Kind, Scene
from cytosift.prepare.preparation import Preparation

_CUTS = np.array([0.01, 0.06, 0.25, 0.75, 0.94, 0.99])
_STEPS = len(_CUTS) + 1
_CANDIDATES = 8
# However odd a sample is, this share of its other events is drawn.
_LEAST_NEIGHBORS = 0.25


@dataclass(frozen=True, eq=False)
class View:
    """How a population is drawn in many samples. Its events lie within `middle` ± `reach`."""

    planes: list[Plane]
    middle: Doubles
    reach: Doubles

    @classmethod
    def of(cls, preparation: Preparation, scene: Scene, planes: int = 2) -> "View":
        """Each plane best parts the population from the events that earlier planes leave in it."""
        # A population that is empty everywhere is stood in for by the events nearest to it.
        least = min(scene.kinds.max(), Kind.CALLED)
        members, others = scene.events[scene.kinds >= least], scene.events[scene.kinds < least]
        cuts = np.quantile(members, _CUTS, axis=0)
        pairs = _best_pairs(_steps(members, cuts), _steps(others, cuts), planes)
        spread = scene.events.std(axis=0, dtype=np.float64)
        reach = (cuts[-1] - cuts[0]) / 2 + 0.3 * spread + 1e-9
        chosen = [Plane.around(preparation, *pair, members, others) for pair in pairs]
        return cls(chosen, (cuts[0] + cuts[-1]) / 2, reach)

    def among_neighbors(self, scene: Scene, plane: Plane) -> Scene:
        """Without the other events that differ from the population in markers out of sight."""
        gaps = np.abs(scene.events - self.middle) / self.reach
        gaps[:, [plane.x.column, plane.y.column]] = 0
        gap, other = gaps.max(axis=1), scene.kinds == Kind.OTHER
        nearest = np.sort(gap[other])[int(other.sum() * _LEAST_NEIGHBORS) :][:1]
        return scene.where(~other | (gap <= nearest.max(initial=1)))


def _steps(events: Floats, cuts: Doubles) -> Indices:
    """(markers, events): where each value lies among the population's quantiles."""
    below = (events >= cuts[:3, None]).sum(axis=0) + (events > cuts[3:, None]).sum(axis=0)
    return np.ascontiguousarray(below.T)


def _best_pairs(members: Indices, others: Indices, count: int) -> list[tuple[int, int]]:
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

    while len(left) > 1 and len(pairs) < count:
        telling = sorted(left, key=lambda j: confusion((j,))[0])[:_CANDIDATES]
        x, y = min(combinations(telling, 2), key=lambda pair: confusion(pair)[0])
        weights = weights * (confusion((x, y))[1] + 1e-3)
        pairs.append((x, y))
        left = [j for j in left if j not in (x, y)]
    if left and len(pairs) < count:
        pairs.append((left[0], pairs[0][0] if pairs else left[0]))
    return pairs
