"""Each cluster's marker levels, and the few markers that set it apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        levels = self._levels(np.sqrt(sizes + 1))
        # A sign holds for three quarters of a cluster.
        signs = (levels[0] > 0.5).astype(np.int64) - (levels[2] < 0.5)
        words = self._words(levels[1], preparation)
        chosen = [_defining_markers(signs, sizes, k) for k in range(len(sizes))]
        plain = np.where((words == "dim") & (signs < 0), "-", words)
        plain = np.where(np.isin(words, ("dim", "++")) & (signs > 0), "+", plain)
        terms = [{j: str(plain[k, j]) for j in own} for k, own in enumerate(chosen)]
        self._tell_apart(terms, words, preparation)
        names = preparation.markers
        return [" ".join(_term(names[j], word) for j, word in own.items()) for own in terms]

    def _tell_apart(
        self, terms: list[dict[int, str]], words: NDArray[np.str_], preparation: Preparation
    ) -> None:
        """Clusters that read the same get the marker that differs most: as a word, or a median."""
        low, middle, high = self.quartiles.astype(np.float64)
        standard = middle / (np.median(high - low, axis=0) + 0.05 * np.ptp(middle, axis=0) + 1e-30)
        for same in _same_terms(terms):
            gaps = np.ptp(standard[same], axis=0) * (words[same] != words[same[0]]).any(axis=0)
            for k in same if gaps.any() else ():
                terms[k][int(gaps.argmax())] = str(words[k, gaps.argmax()])
        for same in _same_terms(terms):
            j = int(np.ptp(standard[same], axis=0).argmax())
            for k, median in zip(same, preparation.to_instrument(j, middle[same, j]), strict=True):
                terms[k][j] = f"~{float(f'{median:.2g}'):g}"

    def _levels(self, weights: Doubles) -> Doubles:
        """The quartiles, with 0 at a marker's low level and 1 at its high; NaN if it has one."""
        low, middle, high = self.quartiles.astype(np.float64)
        # Otsu's two classes, among the clusters' medians.
        order = np.argsort(middle, axis=0)
        values, shares = np.take_along_axis(middle, order, 0), weights[order] / weights.sum()
        below, sums = shares.cumsum(axis=0)[:-1], (shares * values).cumsum(axis=0)
        lower = sums[:-1] / below
        gaps = (sums[-1] - sums[:-1]) / (1 - below) - lower
        best = (below * (1 - below) * gaps**2).argmax(axis=0), np.arange(gaps.shape[1])
        apart = gaps[best] > _LEAST_GAP * np.median(high - low, axis=0) + 1e-9
        levels: Doubles = (self.quartiles - lower[best]) / np.where(apart, gaps[best], np.nan)
        return levels

    def _words(self, levels: Doubles, preparation: Preparation) -> NDArray[np.str_]:
        """What each cluster's median is called."""
        words = np.select([levels > 1.35, levels > 0.7, levels > 0.3], ["++", "+", "dim"], "-")
        bright = np.array(preparation.curved) & (self.quartiles[1] > _NEGATIVE)
        words = np.where(bright & (levels < 0.5), "lo", words)
        scatter = [is_scatter(marker) for marker in preparation.markers]
        return np.where(scatter, np.where(levels > 0.5, "hi", "lo"), words)


def _same_terms(terms: list[dict[int, str]]) -> list[list[int]]:
    """The groups of clusters that have the same terms."""
    groups: dict[frozenset[tuple[int, str]], list[int]] = {}
    for k, own in enumerate(terms):
        groups.setdefault(frozenset(own.items()), []).append(k)
    return [group for group in groups.values() if len(group) > 1]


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


def _defining_markers(signs: Indices, sizes: Doubles, cluster: int) -> list[int]:
    """The markers that rule out the other clusters soonest: positive and widely shared first."""
    own, chosen, weights = signs[cluster], list[int](), np.sqrt(sizes + 1)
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
    # A lineage marker may rule out nothing more, and is still expected; one on all cells is not.
    shared = sizes @ (signs > 0) / max(sizes.sum(), 1)
    lineage = [int(j) for j in np.argsort(-shared) if own[j] > 0 and shared[j] < 0.9]
    room = min(_USUAL_MARKERS - int((own[chosen] > 0).sum()), _MOST_MARKERS - len(chosen))
    chosen += [j for j in lineage if j not in chosen][: max(room, 0)]
    return sorted(chosen, key=lambda j: (-own[j], -shared[j], j))


def _term(marker: str, level: str) -> str:
    return f"{marker}({level})" if level.isalpha() and not marker[-1:].isdigit() else marker + level
