"""Whether a sample is stained like the training samples, judged without any gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift.qc.flags import Flag

EVENTS = 2_000
MOST_REFERENCES, MOST_LEFT_OUT = 256, 20
# A profile grows with the square of the markers, so past 40 of them fewer references are kept.
MOST_LINKS, LEAST_REFERENCES = 256 * 40**2, 4
LEVELS = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.995])
# How much good samples are expected to differ, in a marker's range or in Fisher's z. This counts
# as much as three training samples, and so rules when there are few.
USUAL_LEVEL, USUAL_SHAPE, USUAL_CORRELATION, USUAL_FLOOR, USUAL_SAMPLES = 0.08, 0.06, 0.15, 0.08, 3
# Neighbouring quantiles tell much the same, and so do floors and correlations.
SHAPE_WEIGHT, FLOOR_WEIGHT = 0.5, 0.3
# With this many events, chance adds as much variance as there is between samples.
NOISY_EVENTS = 300
# A misfit this small is as good as none, and so is this much more, shared among the training
# samples: with few of them, two like markers often seem to have drifted past each other.
SLIGHT, UNSURE = 2.0, 80.0
# The same goes for a new batch: this much for each unit by which its median marker's misfit per
# feature exceeds a replicate's.
UNFAMILIAR, REPLICATE_MISFIT = 25.0, 0.1
# Few training samples show little drift. Two markers that fit them within this misfit per feature
# are accepted, even if they fit better when exchanged, as two negative markers with other gains do.
# Set on the simulated assay; on four real cohorts it hides no swap that was planted.
USUAL_MISFIT = 1.75
# Per sign: its least limit, and the margin over the second strongest in training (one may be bad).
LEAST_LIMITS, MARGINS = np.array([1.25, 0.85, 3.0]), np.array([1.1, 1.3, 1.15])
# Few training samples know little of many markers: this many per sample double the least limits.
UNKNOWN_MARKERS = 50

_OWN = 1 + len(LEVELS)
# A wide panel is worked through a few markers at a time, since its arrays outgrow the file.
_VALUES_AT_ONCE, _MOST_KEPT_MARKERS = 1 << 16, 64


def profile(subsample: Floats) -> Floats:
    """A row per marker: its level and shape, then three blocks of links to every marker.

    The links are the correlation, overall and among this marker's brightest twentieth; how far the
    other's floor rises among those events; and the reverse.
    """
    values = subsample[:EVENTS].T.copy()
    markers, events = values.shape
    ordered = np.sort(values, axis=1)
    quantiles = ordered.take((LEVELS * events).astype(int), axis=1)
    level = quantiles.mean(1, keepdims=True)

    few = -(-events // 20)
    rows = [is_bright.nonzero()[0][:few] for is_bright in values >= ordered[:, -few, None]]
    del ordered
    step = max(_VALUES_AT_ONCE // (few * markers), 1)
    parts = [_among_bright(subsample, rows[j : j + step], j) for j in range(0, markers, step)]
    floors, fisher = (np.concatenate(part) for part in zip(*parts, strict=True))
    floors -= quantiles[:, 1]

    overall = _centred(values.clip(quantiles[:, :1], quantiles[:, -1:], out=values))
    # A matrix product would wake BLAS's threads, which then spin on the cores that kernels need.
    products = np.einsum("ik,jk->ij", overall, overall)
    del values, overall
    squares, own = products.diagonal(), np.arange(markers)
    fisher += _fisher(products, squares[:, None] * squares)
    links = np.array([fisher / 2, floors, floors.T])
    links[:, own, own] = 0
    return np.concatenate([level, quantiles - level, *links], axis=1, dtype=np.float32)


def _among_bright(subsample: Floats, rows: Sequence[Indices], first: int) -> tuple[Floats, Doubles]:
    """Among each marker's brightest `rows`, from the `first` on: all floors and correlations."""
    values = subsample.take(rows, axis=0).swapaxes(1, 2).copy()
    floors = np.sort(values, axis=2)[..., values.shape[2] // 10].copy()
    centred, own = _centred(values), np.arange(len(rows))
    squares = np.einsum("ijk,ijk->ij", centred, centred)
    products = (centred @ centred[own, first + own, :, None])[..., 0]
    return floors, _fisher(products, squares[own, first + own, None] * squares)


def _centred(values: Floats) -> Doubles:
    centred: Doubles = values.astype(np.float64)
    centred -= centred.sum(-1, keepdims=True) / centred.shape[-1]
    return centred


def _fisher(products: Doubles, squares: Doubles) -> Doubles:
    """Correlations as Fisher's z, which is bounded here, and zero for a constant marker."""
    return np.arctanh(np.minimum(np.maximum(products / np.sqrt(squares + 1e-200), -0.97), 0.97))


class Sign(NamedTuple):
    """How strongly a sample shows one fault, and in which markers."""

    strength: float
    first: int
    second: int

    @classmethod
    def strongest(cls, pairs: Doubles) -> "Sign":
        return cls(float(pairs.max()), *divmod(int(pairs.argmax()), len(pairs)))


@dataclass(frozen=True, eq=False)
class Staining:
    """The training samples' `profiles`, and the `limits` of the three signs that `signs` gives."""

    profiles: Floats
    limits: Doubles

    @classmethod
    def of(cls, subsamples: Sequence[Floats]) -> "Staining":
        """From some prepared events of each training sample, in random order."""
        room = max(MOST_LINKS // subsamples[0].shape[1] ** 2, LEAST_REFERENCES)
        subsamples = subsamples[:: -(-len(subsamples) // min(room, MOST_REFERENCES))]
        profiles = np.stack([profile(subsample) for subsample in subsamples])
        limits = LEAST_LIMITS * (1 + profiles.shape[1] / len(subsamples) / UNKNOWN_MARKERS)
        if len(subsamples) > 1:
            left_out = [
                cls(np.delete(profiles, i, 0), limits).signs(profiles[i], len(subsamples[i]))
                for i in range(0, len(subsamples), -(-len(subsamples) // MOST_LEFT_OUT))
            ]
            usual = np.sort(np.array(left_out)[..., 0], axis=0)[-2]
            limits = np.maximum(limits, MARGINS * usual)
        # Rounding hides the last bits, which may depend on the linear algebra library's threads.
        return cls(profiles, limits.round(3))

    def flags(self, subsample: Floats, markers: Sequence[str]) -> list[Flag]:
        """The most specific reason, if any, to doubt the sample that `subsample` is drawn from."""
        signs = self.signs(profile(subsample), len(subsample))
        swapped, spilt, far = (
            [markers[sign.first], markers[sign.second]] if sign.strength > limit else None
            for sign, limit in zip(signs, self.limits, strict=True)
        )
        if swapped and spilt:
            # Each fault can mimic the other, but only a swap is cured by an exchange.
            order, pair = np.arange(len(markers)), [signs[0].first, signs[0].second]
            order[pair] = pair[::-1]
            _, left, _ = self.signs(profile(subsample[:EVENTS, order]), len(subsample))
            swapped = swapped if left.strength <= self.limits[1] else None
        if swapped:
            text = "{} and {} may be swapped: exchanged, they fit training better".format(*swapped)
            return [Flag("swapped_markers", text, tuple(swapped))]
        if spilt:
            text = "{1} rises with {0} far more than in training: check compensation".format(*spilt)
            return [Flag("spillover", text, tuple(spilt))]
        if far:
            text = f"far from every training sample, most of all in {far[0]}"
            return [Flag("far", text, (far[0],))]
        return []

    def signs(self, new: Floats, events: int) -> tuple[Sign, Sign, Sign]:
        """Of two markers exchanged, of spillover from one into another, and of sheer distance."""
        markers, noise = len(new), 1 + NOISY_EVENTS / min(events, EVENTS)
        (misfits, spillover), features = self._compared(new), _importance(markers, slice(1)).sum()
        own = misfits.diagonal().T.clip(0)
        nearest = own[:, own.sum(0).argmin()] / (noise * features)
        novelty = max(sorted(nearest)[(markers - 1) // 2] - REPLICATE_MISFIT, 0)
        slight = noise * (SLIGHT + UNSURE / (len(self.profiles) + 1) + UNFAMILIAR * novelty)
        as_named = (own[:, None] + own).min(2)
        exchanged = (misfits + misfits.swapaxes(0, 1)).min(2).clip(0)
        assumed = USUAL_SAMPLES / (len(self.profiles) - 1 + USUAL_SAMPLES)
        fits = as_named <= 2 * features * noise * assumed * USUAL_MISFIT
        exchange = Sign.strongest(np.where(fits, 1, (as_named + slight) / (exchanged + slight)))

        by_chance = math.sqrt(noise) * (math.sqrt(4 * math.log(markers)) + 1)
        spill = Sign.strongest(spillover / by_chance)

        worst = int(nearest.argmax())
        return exchange, spill, Sign(math.sqrt(nearest[worst]), worst, worst)

    def _compared(self, new: Floats) -> tuple[Doubles, Doubles]:
        """The `misfits` and the `spillover` of `_Spread`, for all markers."""
        markers, profile = len(new), new.astype(np.float64)
        if markers <= _MOST_KEPT_MARKERS:
            return self._spread.misfits(profile), self._spread.spillover(profile)
        misfits = np.empty((markers, markers, len(self.profiles)))
        spillover = np.empty((markers, markers))
        step = max(_VALUES_AT_ONCE // self.profiles[:, 0].size, 1)
        for rows in (slice(start, start + step) for start in range(0, markers, step)):
            spread = _Spread.of(self.profiles, rows)
            misfits[rows], spillover[rows] = spread.misfits(profile), spread.spillover(profile)
        return misfits, spillover

    @cached_property
    def _spread(self) -> "_Spread":
        return _Spread.of(self.profiles, slice(None))


class _Spread(NamedTuple):
    """How some `rows` of the training profiles vary.

    `weights`, `cross` and `squares` are the parts of a weighted squared distance, laid out to make
    it one matrix product.
    """

    rows: slice
    mean: Doubles
    deviations: Doubles
    weights: Doubles
    cross: Doubles
    squares: Doubles

    @classmethod
    def of(cls, profiles: Floats, rows: slice) -> "_Spread":
        samples, markers, _ = profiles.shape
        ranges = profiles[..., _OWN - 1].mean(0, np.float64) - profiles[..., 1].mean(0, np.float64)
        ranges = np.where(ranges > 0, ranges, 1)
        own, pairs = ranges[rows, None], np.ones((len(ranges[rows]), markers))
        usual = np.hstack(
            [
                own * [USUAL_LEVEL, *[USUAL_SHAPE] * len(LEVELS)],
                USUAL_CORRELATION * pairs,
                USUAL_FLOOR * ranges * pairs,
                USUAL_FLOOR * own * pairs,
            ]
        )
        mean = profiles[:, rows].mean(0, np.float64)
        scatter = ((profiles[:, rows] - mean) ** 2).sum(0) + USUAL_SAMPLES * usual**2
        variances = scatter / (samples - 1 + USUAL_SAMPLES)
        weights = _importance(markers, rows) / variances
        known = np.ascontiguousarray(profiles[:, rows].transpose(1, 2, 0), np.float64)
        weighted = weights[..., None] * known
        squares = (weighted * known).sum(1)
        return cls(rows, mean, np.sqrt(variances), weights, -2 * weighted, squares)

    def misfits(self, new: Doubles) -> Doubles:
        """(i, j, samples): how badly the new sample's marker j fits each known one's marker i."""
        own = self.weights @ new.T**2
        misfits: Doubles = new @ self.cross + (own[..., None] + self.squares[:, None])
        # In an exchange, the link from i to j is played by the one from j to i.
        for start in range(_OWN, new.shape[1], len(new)):
            block = slice(start, start + len(new))
            links = new[:, block].T[self.rows, :, None]
            misfits += links * (self.cross[:, block] + links * self.weights[:, block, None])
        return misfits

    def spillover(self, new: Doubles) -> Doubles:
        """(i, j): in deviations, how far marker j rises with marker i beyond what is usual.

        Spillover raises a correlation and a floor together; a change in cell types seldom does.
        """
        excess = ((new[self.rows] - self.mean) / self.deviations)[:, _OWN:]
        return np.minimum(excess[:, : len(new)], excess[:, len(new) : -len(new)])


def _importance(markers: int, rows: slice) -> Doubles:
    """The weight of each feature in these rows of a profile. A link to itself has none."""
    others = np.arange(markers)[rows, None] != np.arange(markers)
    own = np.tile([1, *[SHAPE_WEIGHT] * len(LEVELS)], (len(others), 1))
    return np.hstack([own, others, FLOOR_WEIGHT * others, FLOOR_WEIGHT * others])
