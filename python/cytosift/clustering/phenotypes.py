"""Each cluster's marker levels, and the few markers that set it apart."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Labels
from cytosift.clustering.bins import Bins
from cytosift.data.channels import is_scatter
from cytosift.prepare.preparation import Preparation

_DRAWS = 255
_USUAL_MARKERS, _MOST_MARKERS = 3, 6
# A marker's two levels lie this many times the usual interquartile range apart, or it has one.
_LEAST_GAP = 1.5
# After arcsinh, values above this are ten cofactors from zero: dim, maybe, but not negative.
_NEGATIVE = 3.0


@dataclass(frozen=True, eq=False)
class Profiles:
    """Prepared values, by cluster and marker.

    Attributes
    ----------
    quartiles
        (3, clusters, markers), after aligning.
    medians
        (clusters, markers), as measured.
    """

    quartiles: Floats
    medians: Floats

    @classmethod
    def of(cls, events: Floats, measured: Floats, rows: Indices) -> "Profiles":
        """From a row of equally likely `rows` per cluster."""

        def quartiles(values: Floats) -> Floats:
            ordered = np.sort(values[rows].transpose(0, 2, 1).copy())
            return np.moveaxis(ordered[..., np.arange(1, 4) * rows.shape[1] // 4], 2, 0).copy()

        aligned = quartiles(events)
        return cls(aligned, (aligned if measured is events else quartiles(measured))[1])

    @classmethod
    def of_bins(cls, centres: Floats, bins: Bins) -> "Profiles":
        """For a model that kept none."""
        rows = resampled(np.arange(len(centres)), bins.counts + 1e-3, bins.labels)
        return cls.of(centres, centres, rows)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any], shape: tuple[int, int]) -> "Profiles":
        quartiles, medians = (np.asarray_chkfinite(state[key]) for key in ("quartiles", "medians"))
        return cls(quartiles.reshape(3, *shape), medians.reshape(shape))

    def phenotypes(self, sizes: Doubles, preparation: Preparation) -> list[str]:
        """Such as "CD3+ CD4+ CD45RA-", for clusters of these `sizes`."""
        if len(sizes) < 2:
            return [""] * len(sizes)
        weights = np.sqrt(sizes + 1)
        signs = self._signs(weights)
        terms = [
            {j: self._level(k, j, signs[k, j], preparation) for j in _telling(signs, weights, k)}
            for k in range(len(sizes))
        ]
        self._tell_apart(terms)
        names = preparation.markers
        return [" ".join(_term(names[j], level) for j, level in own.items()) for own in terms]

    def _spreads(self) -> Doubles:
        """Each marker's usual interquartile range within a cluster."""
        low, middle, high = self.quartiles.astype(np.float64)
        spreads: Doubles = np.maximum(np.median(high - low, axis=0), 0.05 * np.ptp(middle, axis=0))
        return spreads + 1e-30

    def _signs(self, weights: Doubles) -> Indices:
        """1 or -1 where three quarters of a cluster are above or below a marker's threshold."""
        low, middle, high = self.quartiles.astype(np.float64)
        # Otsu's threshold, among the clusters' medians.
        order = np.argsort(middle, axis=0)
        values, shares = np.take_along_axis(middle, order, 0), weights[order] / weights.sum()
        below, sums = shares.cumsum(axis=0), (shares * values).cumsum(axis=0)
        lower, upper = sums[:-1] / below[:-1], (sums[-1] - sums[:-1]) / (1 - below[:-1])
        gaps = upper - lower
        best = (below[:-1] * (1 - below[:-1]) * gaps**2).argmax(axis=0), np.arange(gaps.shape[1])
        threshold = (lower[best] + upper[best]) / 2
        signs: Indices = (low > threshold).astype(np.int64) - (high < threshold)
        signs[:, gaps[best] <= _LEAST_GAP * self._spreads()] = 0
        return signs

    def _level(self, cluster: int, j: int, sign: int, preparation: Preparation) -> str:
        if is_scatter(preparation.markers[j]):
            return "hi" if sign > 0 else "lo"
        if sign > 0:
            return "+"
        return "lo" if preparation.curved[j] and self.quartiles[1, cluster, j] > _NEGATIVE else "-"

    def _tell_apart(self, terms: list[dict[int, str]]) -> None:
        """Clusters with the same terms get one more, for the marker in which they differ most."""
        middle = self.quartiles[1] / self._spreads()
        for _ in range(2):
            keys = [frozenset(own.items()) for own in terms]
            for key in (key for key, count in Counter(keys).items() if count > 1):
                twins = [k for k, other in enumerate(keys) if other == key]
                j = int(np.ptp(middle[twins], axis=0).argmax())
                values = middle[twins, j]
                for k, value in zip(twins, values, strict=True):
                    terms[k][j] = "hi" if 2 * value > values.min() + values.max() else "lo"


def resampled(rows: Indices, weights: Floats | Doubles, labels: Labels) -> Indices:
    """(clusters, draws): of each cluster's `rows`, as many again in proportion to their weights."""
    order = np.argsort(labels.astype(np.int16) if labels.max() < 2**15 else labels, kind="stable")
    cumulative = np.append(0, weights[order].cumsum(dtype=np.float64))
    ends = cumulative[np.searchsorted(labels[order], np.arange(labels.max() + 2))]
    # Thousands of clusters get fewer draws, to keep the memory small.
    draws = min(_DRAWS, max(3, 2**16 // len(ends)))
    places = ends[:-1, None] + np.diff(ends)[:, None] * (np.arange(draws) + 0.5) / draws
    found: Indices = rows[order[(np.searchsorted(cumulative, places) - 1).clip(0)]]
    return found


def _telling(signs: Indices, weights: Doubles, cluster: int) -> list[int]:
    """The markers that rule out the other clusters soonest: positive and widely shared first."""
    own, chosen = signs[cluster], list[int]()
    differs = np.where(signs == -own, 1.0, np.where(signs == 0, 0.3, 0.0)) * (own != 0)
    left = np.where(np.arange(len(signs)) == cluster, 0.0, weights)
    while len(chosen) < _MOST_MARKERS:
        # What a cell has says more than what it lacks.
        gains = left @ differs * np.where(own > 0, 2, 1)
        gains[chosen] = 0
        j = int(gains.argmax())
        if not (left @ (differs[:, j] == 1) * gains[j] > 0):
            break
        chosen.append(j)
        left = left * (1 - differs[:, j])
        if len(chosen) >= _USUAL_MARKERS and left.sum() < 0.3 * weights[cluster]:
            break
    shared = weights @ (signs > 0)
    positive = [int(j) for j in np.argsort(-shared, kind="stable") if own[j] > 0]
    chosen += [j for j in positive if j not in chosen][: max(_USUAL_MARKERS - len(chosen), 0)]
    return sorted(chosen, key=lambda j: (-own[j], -shared[j], j))


def _term(marker: str, level: str) -> str:
    return marker + level if level in "+-" or marker[-1:].isdigit() else f"{marker}({level})"
