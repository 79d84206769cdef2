"""Predicts where a person would put each edge in a new sample.

A threshold is a Gaussian process over samples: it moves with the cells on either side of it, and is
alike in samples that are alike. The training thresholds decide how much of each, edge by edge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytosift._util.arrays import Doubles, Indices, Mask
from cytosift.gating.boundaries.boundary import Boundary, Thresholds
from cytosift.gating.boundaries.reference import ReferenceCohort, SampleEmbedding

# The share of the drift of the cells above and below a threshold that it is expected to follow.
FOLLOWS, FOLLOWS_SD = np.array([0.3, 0.25]), 0.4
# Following one side takes up at most this share of the room to the cells on the other.
MOST_ROOM, SOME_CELLS = 0.5, 0.05
# An edge that is so held back is in doubt if cells have come this share of the way toward it.
CLOSING = 0.4
MIDDLE_VARIANCE = 4.0
SPREADS = np.array([0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.6, 1.1])
USUAL_SPREAD, SPREAD_SD = 0.08, 1.2
# How the spread may divide: a sample's own, shared by Hellinger distance, shared by staining.
DIVISIONS = np.array([[1, 0, 0], [0.4, 0.6, 0], [0.05, 0.95, 0], [0.4, 0, 0.6], [0.05, 0, 0.95]])


@dataclass(frozen=True, eq=False)
class ThresholdProcess:
    """The process of each edge. Arrays have an edge per row, unless they are per sample.

    Attributes
    ----------
    samples
        The training samples whose thresholds are known.
    offsets, noise
        Those thresholds less `middles`, and the variances with which they were measured.
    component_weights
        (edges, 2, cell types): what each cell type tells of drift above and below the threshold.
    drifts
        (edges, samples, 2): those two drifts in the training samples.
    ranges, kernel
        The two typical distances between samples, and the kernel of each pair by each.
    variances
        The three parts of the spread.
    """

    samples: Indices
    middles: Doubles
    offsets: Doubles
    noise: Doubles
    component_weights: Doubles
    drifts: Doubles
    ranges: Doubles
    kernel: Doubles
    variances: Doubles

    @classmethod
    def fit(
        cls,
        reference: ReferenceCohort,
        boundary: Boundary,
        thresholds: Thresholds,
        samples: Indices,
        distances: Doubles,
        groups: Indices | None,
        shares: Doubles,
    ) -> "ThresholdProcess":
        """`distances` are between every two `samples`, and `shares` the parent's cell types."""
        known, middles = reference.select(samples), thresholds.fitted.mean(0)
        pairs = distances[:, *np.triu_indices(len(samples), 1)]
        ranges = np.maximum(np.median(pairs, axis=1), 1e-3) if pairs.size else np.ones(2)
        same = None if groups is None else groups[samples, None] == groups[samples]
        kernel = _kernel(distances / ranges[:, None, None], same)
        component_weights = _component_weights(reference, boundary, middles, shares)
        drifts = _drifts(reference, boundary, component_weights, known).swapaxes(0, 1)
        offsets, noise = (thresholds.measured - middles).T, 1 / thresholds.precisions.T
        variances = [_spread(*edge, kernel) for edge in zip(offsets, noise, drifts, strict=True)]
        return cls(
            samples,
            middles,
            offsets,
            noise,
            component_weights,
            drifts,
            ranges,
            kernel,
            np.reshape(variances, (-1, 3)),
        )

    def predict(
        self,
        reference: ReferenceCohort,
        boundary: Boundary,
        embedding: SampleEmbedding,
        distances: Doubles,
        eligible: Mask | None,
    ) -> tuple[Doubles, Doubles]:
        """Each threshold's mean and variance in a sample at these `distances` from the known."""
        same = None if eligible is None else eligible[self.samples]
        kernel = _kernel(distances[:, self.samples] / self.ranges[:, None], same)
        drift = _drifts(reference, boundary, self.component_weights, embedding)
        # Thresholds that stay put within a batch say nothing of how they move to a farther one.
        familiar = drift.clip(self.drifts.min(1), self.drifts.max(1))
        beyond = ((drift - familiar) * FOLLOWS_SD) ** 2
        spread = familiar * FOLLOWS_SD**2
        links = np.einsum("esk,ek->es", self.drifts, spread) + self.variances[:, 1:] @ kernel
        links += MIDDLE_VARIANCE
        inverse, gradient = self._solved
        prior = MIDDLE_VARIANCE + (familiar * spread + beyond).sum(1) + self.variances.sum(1)
        explained = ((inverse @ links[..., None])[..., 0] * links).sum(1)
        followed = _within_room(drift, self._room(reference, boundary))
        return self.middles + followed + (links * gradient).sum(1), prior - explained

    def cramped(
        self, reference: ReferenceCohort, boundary: Boundary, embedding: SampleEmbedding
    ) -> Mask:
        """The edges that had no room to follow the cells on one side."""
        drift = _drifts(reference, boundary, self.component_weights, embedding)
        room = self._room(reference, boundary)
        unfamiliar = drift - drift.clip(self.drifts.min(1), self.drifts.max(1))
        closing = -unfamiliar * room > CLOSING * room**2
        cramped: Mask = _within_room(drift, room) != drift @ FOLLOWS
        cramped &= closing.any(1)
        return cramped

    def _room(self, reference: ReferenceCohort, boundary: Boundary) -> Doubles:
        """(edges, 2): the signed distance to the cells on either side; zero where there are few."""
        shares = self.component_weights.sum(-1)
        margins = _margins(reference, boundary, self.middles)
        sums = np.einsum("ekc,ec->ek", self.component_weights, margins)
        return np.where(shares > SOME_CELLS, sums / shares.clip(SOME_CELLS), 0)

    def leave_one_out(self) -> tuple[Doubles, Doubles]:
        """`predict` for each known sample from the others alone, as (samples, edges)."""
        inverse, gradient = self._solved
        precision = np.diagonal(inverse, axis1=1, axis2=2)
        means = self.middles[:, None] + self.offsets - gradient / precision
        return means.T, np.maximum(1 / precision - self.noise, self.variances[:, :1]).T

    @cached_property
    def _solved(self) -> tuple[Doubles, Doubles]:
        edges = zip(self.variances, self.noise, self.drifts, strict=True)
        covariances = [_covariance(*edge, self.kernel) for edge in edges]
        inverse = np.linalg.inv(np.reshape(covariances, (-1, *self.kernel.shape[1:])))
        residuals = self.offsets - self.drifts @ FOLLOWS
        return inverse, np.einsum("est,et->es", inverse, residuals)


def _within_room(drift: Doubles, room: Doubles) -> Doubles:
    """How far each threshold follows `drift`.

    On a linear scale, a gain moves bright cells by far more than the room below their edge.
    """
    limits = drift + MOST_ROOM * room
    low = np.where(room < 0, limits, -np.inf).max(1).clip(max=0)
    high = np.where(room > 0, limits, np.inf).min(1).clip(min=0)
    followed: Doubles = (drift @ FOLLOWS).clip(low, high)
    return followed


def _kernel(distances: Doubles, same_group: Mask | None) -> Doubles:
    """A shared value of the match column takes the place of Hellinger nearness."""
    kernel: Doubles = np.exp(-distances)
    return kernel if same_group is None else np.stack([same_group, same_group * kernel[1]])


def _margins(reference: ReferenceCohort, boundary: Boundary, middles: Doubles) -> Doubles:
    """(edges, cell types): how far within each edge the cell types usually lie."""
    scaling = reference.mixture.landmarks
    return (boundary.along(reference.usual_means / scaling.inverse_sd + scaling.mean) - middles).T


def _component_weights(
    reference: ReferenceCohort, boundary: Boundary, middles: Doubles, shares: Doubles
) -> Doubles:
    """Cell types count by their share, if they pass the other edges and lie clear of this one."""
    mixture, margins = reference.mixture, _margins(reference, boundary, middles)
    in_pair = boundary.or_previous | np.roll(boundary.or_previous, -1)
    log_passes = np.where(in_pair[:, None], 0, -np.logaddexp(0, -2 * margins))
    log_others = log_passes.sum(0) - log_passes
    present = shares * np.exp(log_others - log_others.max(1, keepdims=True))
    first = boundary.markers[:, 0]
    above = margins * np.sign(boundary.weights[:, :1]) / np.sqrt(mixture.variances.T[first])
    clear = 0.5 + 0.5 * np.tanh(0.85 * (np.stack([above, -above], axis=1) - 1))
    component_weights: Doubles = clear * (present / present.sum(1, keepdims=True))[:, None]
    return component_weights


def _drifts(
    reference: ReferenceCohort,
    boundary: Boundary,
    component_weights: Doubles,
    embedding: SampleEmbedding,
) -> Doubles:
    """(..., edges, 2): the drift of the cells above and below each threshold."""
    moves = boundary.along(
        (embedding.means - reference.usual_means) / reference.mixture.landmarks.inverse_sd
    )
    weights = component_weights * embedding.trust[..., None, None, :]
    # With no component on one side, the drift fades to none.
    drifts: Doubles = (weights * moves.swapaxes(-1, -2)[..., None, :]).sum(-1)
    drifts /= weights.sum(-1) + 0.02
    return drifts


def _covariance(variances: Doubles, noise: Doubles, drifts: Doubles, kernel: Doubles) -> Doubles:
    """Between the training samples' thresholds of one edge, for each row of three `variances`."""
    own, by_hellinger, by_staining = variances.T[..., None, None]
    following = (drifts * FOLLOWS_SD**2) @ drifts.T
    shared = by_hellinger * kernel[0] + by_staining * kernel[1]
    covariance: Doubles = MIDDLE_VARIANCE + following + shared + np.eye(len(noise)) * (own + noise)
    return covariance


def _spread(offsets: Doubles, noise: Doubles, drifts: Doubles, kernel: Doubles) -> Doubles:
    """The three variances of one edge, averaged over a grid by their evidence."""
    residuals = offsets - drifts @ FOLLOWS
    evidence = np.empty((len(SPREADS), len(DIVISIONS)))
    for row, spread in zip(evidence, SPREADS, strict=True):
        # log N(r; 0, C) = -(r' C⁻¹ r + log det C) / 2, but for a constant.
        covariances = _covariance(spread**2 * DIVISIONS, noise, drifts, kernel)
        solved = np.linalg.solve(covariances, residuals[None, :, None])[..., 0]
        row[:] = -0.5 * (solved @ residuals + np.linalg.slogdet(covariances)[1])
    evidence -= 0.5 * (np.log(SPREADS / USUAL_SPREAD)[:, None] / SPREAD_SD) ** 2
    posterior = np.exp(evidence - evidence.max())
    posterior /= posterior.sum()
    found: Doubles = (posterior.sum(1) @ SPREADS) ** 2 * (posterior.sum(0) @ DIVISIONS)
    # Rounding hides the last bits, which may depend on the linear algebra library's threads.
    return found.astype(np.float32).astype(np.float64)
