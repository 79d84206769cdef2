"""Lays each sample's markers on those of its cohort, as far as there is evidence of drift."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Mask
from cytosift.similarity.warp import BINS, Warps, histograms

_SUBSAMPLE_EVENTS, _FEWEST_EVENTS = 8_192, 200
_TAIL = 0.002
# Tuned for the least spread of gated populations between the files of three real cohorts: an
# axis's length over that of its events, the power that flattens counts, and widths in bins.
_AXIS, _POWER, _SMOOTHING, _SPIKE_WIDTH = 2.0, 0.6, 2.5, 6.0
# A sample that no warp makes match this well is not the cohort's kind: beads must not become cells.
_LEAST_FIT = 0.8
# Two peaks have a dip between them of this share of the higher.
_DIP = 0.04
# A response moves a marker this many times as far as the median marker, and as any with two peaks.
_OVER_MEDIAN, _OVER_TWO_PEAKS = 3.0, 2.1


def subsample(blocks: Iterable[Floats], n_events: int) -> Floats:
    """Some of the `n_events` in `blocks`, the same whatever the order of the rows."""
    chance = _SUBSAMPLE_EVENTS / max(n_events, 1)
    return np.concatenate([block[_core.uniform_rows(job(), block, chance)] for block in blocks])


@dataclass(frozen=True, eq=False)
class Reference:
    """The histogram of each marker that samples are warped to.

    Attributes
    ----------
    low, high
        The ends of each marker's axis, in prepared values.
    counts
        (markers, bins): the mean of the aligned samples' histograms.
    """

    low: Floats
    high: Floats
    counts: Floats

    @classmethod
    def of(cls, subsamples: Sequence[Floats]) -> "Reference | None":
        """From a `subsample` of several samples; None unless two are large enough to align."""
        subsamples = [events for events in subsamples if len(events) >= _FEWEST_EVENTS]
        if len(subsamples) < 2:
            return None
        low, high = _axes(subsamples)
        counts = np.array([_histograms(events, low, high) for events in subsamples])
        # A mean of unaligned batches would have a peak for each, so the most central starts.
        roots = np.sqrt(_smoothed(counts, 2) / counts.sum(axis=2, keepdims=True))
        central = cls(low, high, counts[np.einsum("sjb,jb->s", roots, roots.sum(0)).argmax()])
        aligned = np.array([_moved(own, central._moves(own)) for own in counts])
        mean = (aligned / aligned.sum(axis=2, keepdims=True)).mean(axis=0) * _SUBSAMPLE_EVENTS
        return replace(central, counts=mean.astype(np.float32))

    def moves(self, events: Floats) -> Floats:
        """(markers, knots): how far a sample's values are to move, given its `subsample`."""
        if len(events) < _FEWEST_EVENTS:
            return np.zeros((len(self.low), 2), np.float32)
        shares = self._moves(_histograms(events, self.low, self.high))
        return (shares * (self.high - self.low)[:, None]).astype(np.float32)

    def warp(self, events: Floats, moves: Floats) -> Floats:
        """`events`, moved in place."""
        _core.warp_events(job(), events, self.low, self.high, moves)
        return events

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_markers: int) -> "Reference":
        low, high = (np.asarray_chkfinite(state[end]).reshape(n_markers) for end in ("low", "high"))
        counts = np.asarray_chkfinite(state["counts"]).reshape(n_markers, BINS)
        if (low >= high).any() or counts.min() < 0:
            raise ValueError("its reference is no histogram")
        return cls(low, high, counts)

    def _moves(self, counts: Floats) -> Doubles:
        """In lengths of each axis."""
        own, reference = _flattened(counts), _flattened(self.counts)
        warps = Warps.between(own, reference)
        if np.median(warps.fit) < _LEAST_FIT:
            return np.zeros(warps.moves.shape)
        # A warp's corners would leave ripples in the density, which pass for valleys.
        moves = _smoothed(warps.moves * warps.trust[:, None], 1)
        moves[_responses(counts, moves, _has_two_peaks(own) & _has_two_peaks(reference))] = 0
        return moves


def _axes(subsamples: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Ends that suit most samples, with room to move in."""
    tails = ((np.sort(events.T.copy()), int(_TAIL * len(events))) for events in subsamples)
    ends = np.array([values[:, [tail, -1 - tail]] for values, tail in tails], np.float64)
    low = np.quantile(ends[..., 0], 0.2, axis=0, method="lower")
    high = np.quantile(ends[..., 1], 0.8, axis=0, method="higher")
    # A marker with one narrow peak drifts as far as the others that are in the same unit.
    spans = np.maximum(high - low, 1e-3 * np.abs(high) + 1e-6)
    widest = np.where(spans <= 10 * spans[:, None], spans, 0).max(axis=1)
    room = (np.maximum(_AXIS * spans, widest) - (high - low)) / 2
    return (low - room).astype(np.float32), (high + room).astype(np.float32)


def _histograms(events: Floats, low: Floats, high: Floats) -> Floats:
    """With the spikes of tied values, such as zero counts, spread out into peaks."""
    counts = histograms(events, low, high)
    padded = np.pad(counts, [(0, 0), (2, 2)])
    usual = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1))[..., 2]
    spikes = (counts - 1.5 * usual).clip(0)
    return np.asarray(counts - spikes + _smoothed(spikes, _SPIKE_WIDTH), np.float32)


def _flattened(counts: Floats) -> Floats:
    """Roots of the counts, so that a small positive peak is matched as well as the large one."""
    roots = _smoothed(counts, _SMOOTHING) ** _POWER + 1e-9
    return np.asarray(roots * (counts.sum(axis=1) / roots.sum(axis=1))[:, None], np.float32)


def _has_two_peaks(roots: Floats) -> Mask:
    heights = _smoothed(roots, 2)
    left = np.maximum.accumulate(heights, axis=1)
    right = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    dips: Doubles = (np.minimum(left, right) - heights).max(axis=1) / heights.max(axis=1)
    return dips > _DIP


def _responses(counts: Floats, moves: Doubles, two_peaks: Mask) -> Mask:
    """The markers whose one peak moves far more than the other markers do: no drift does that."""
    per_knot = counts.reshape(len(counts), moves.shape[1] - 1, -1).sum(axis=2)
    sizes = (per_knot * np.abs(moves[:, 1:] + moves[:, :-1]) / 2).sum(axis=1) / counts.sum(axis=1)
    drift = max(_OVER_MEDIAN * np.median(sizes), _OVER_TWO_PEAKS * sizes[two_peaks].max(initial=0))
    responses: Mask = ~two_peaks & (sizes > drift + 0.01)
    return responses


def _moved(counts: Floats, moves: Doubles) -> Doubles:
    """The histograms of the moved events."""
    edges, knots = np.linspace(0, 1, BINS + 1), np.linspace(0, 1, moves.shape[1])
    below = np.pad(counts.cumsum(axis=1), [(0, 0), (1, 0)])
    rows = zip(below, moves, strict=True)
    return np.diff([np.interp(edges, edges + np.interp(edges, knots, m), b) for b, m in rows])


def _smoothed(rows: Floats | Doubles, width: float) -> Doubles:
    """Along the last axis, by a Gaussian."""
    smoothed: Doubles = rows @ _kernel(rows.shape[-1], width)
    return smoothed


@cache
def _kernel(size: int, width: float) -> Doubles:
    places = np.arange(size)
    weights = np.exp(-0.5 * ((places[:, None] - places) / width).clip(-10, 10) ** 2)
    kernel: Doubles = weights / weights.sum(axis=0)
    return kernel
