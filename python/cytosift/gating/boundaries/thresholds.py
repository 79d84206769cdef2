"""Predicts where a person would cut each edge in a new sample.

A cut is a Gaussian process over samples: it moves with the cells on either side of it, and is
alike in samples that are alike. The training cuts decide how much of each, edge by edge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytosift._util.arrays import Doubles, Indices, Mask
from cytosift.gating.boundaries.boundary import Cuts, Outline
from cytosift.gating.boundaries.reference import Atlas, Position

# The share of the drift of the cells above and below a cut that it is expected to follow.
FOLLOWS, FOLLOWS_DOUBT = np.array([0.3, 0.25]), 0.4
MIDDLE_VARIANCE = 4.0
SCATTERS = np.array([0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.6, 1.1])
USUAL_SCATTER, SCATTER_DOUBT = 0.08, 1.2
# How the scatter may divide: a sample's own, shared by Hellinger distance, shared by staining.
DIVISIONS = np.array([[1, 0, 0], [0.4, 0.6, 0], [0.05, 0.95, 0], [0.4, 0, 0.6], [0.05, 0, 0.95]])


@dataclass(frozen=True, eq=False)
class Placement:
    """The process of each edge. Arrays have an edge per row, unless they are per sample.

    Attributes
    ----------
    samples
        The training samples whose cuts are known.
    offsets, noise
        Those cuts less `middles`, and the variances with which they were measured.
    witnesses
        (edges, 2, cell types): how much each cell type tells of drift above and below the cut.
    drifts
        (edges, samples, 2): those two drifts in the training samples.
    ranges, likeness
        The two typical distances between samples, and the likeness of each pair by each.
    variances
        The three parts of the scatter.
    """

    samples: Indices
    middles: Doubles
    offsets: Doubles
    noise: Doubles
    witnesses: Doubles
    drifts: Doubles
    ranges: Doubles
    likeness: Doubles
    variances: Doubles

    @classmethod
    def fit(
        cls,
        atlas: Atlas,
        outline: Outline,
        cuts: Cuts,
        samples: Indices,
        distances: Doubles,
        groups: Indices | None,
    ) -> "Placement":
        """`distances` are those of `Atlas.distances` between every two of the `samples`."""
        known, middles = atlas.select(samples), cuts.fitted.mean(0)
        pairs = distances[:, *np.triu_indices(len(samples), 1)]
        ranges = np.maximum(np.median(pairs, axis=1), 1e-3) if pairs.size else np.ones(2)
        same = None if groups is None else groups[samples, None] == groups[samples]
        likeness = _likeness(distances / ranges[:, None, None], same)
        witnesses = _witnesses(atlas, outline, middles)
        drifts = _drifts(atlas, outline, witnesses, known).swapaxes(0, 1)
        offsets, noise = (cuts.measured - middles).T, 1 / cuts.precisions.T
        variances = [_scatter(*edge, likeness) for edge in zip(offsets, noise, drifts, strict=True)]
        return cls(
            samples,
            middles,
            offsets,
            noise,
            witnesses,
            drifts,
            ranges,
            likeness,
            np.reshape(variances, (-1, 3)),
        )

    def predict(
        self,
        atlas: Atlas,
        outline: Outline,
        position: Position,
        distances: Doubles,
        eligible: Mask | None,
    ) -> tuple[Doubles, Doubles]:
        """The mean and variance of each cut in a sample at these `distances` from the known."""
        same = None if eligible is None else eligible[self.samples]
        likeness = _likeness(distances[:, self.samples] / self.ranges[:, None], same)
        drift = _drifts(atlas, outline, self.witnesses, position)
        # Cuts that stay put within a batch say nothing of how they move to a farther one.
        familiar = drift.clip(self.drifts.min(1), self.drifts.max(1))
        beyond = ((drift - familiar) * FOLLOWS_DOUBT) ** 2
        spread = familiar * FOLLOWS_DOUBT**2
        links = np.einsum("esk,ek->es", self.drifts, spread) + self.variances[:, 1:] @ likeness
        links += MIDDLE_VARIANCE
        inverse, pulls = self._solved
        prior = MIDDLE_VARIANCE + (familiar * spread + beyond).sum(1) + self.variances.sum(1)
        explained = ((inverse @ links[..., None])[..., 0] * links).sum(1)
        return self.middles + drift @ FOLLOWS + (links * pulls).sum(1), prior - explained

    def rehearse(self) -> tuple[Doubles, Doubles]:
        """`predict` for each known sample from the others alone, as (samples, edges)."""
        inverse, pulls = self._solved
        firmness = np.diagonal(inverse, axis1=1, axis2=2)
        means = self.middles[:, None] + self.offsets - pulls / firmness
        return means.T, np.maximum(1 / firmness - self.noise, self.variances[:, :1]).T

    @cached_property
    def _solved(self) -> tuple[Doubles, Doubles]:
        edges = zip(self.variances, self.noise, self.drifts, strict=True)
        covariances = [_covariance(*edge, self.likeness) for edge in edges]
        inverse = np.linalg.inv(np.reshape(covariances, (-1, *self.likeness.shape[1:])))
        surprises = self.offsets - self.drifts @ FOLLOWS
        return inverse, np.einsum("est,et->es", inverse, surprises)


def _likeness(distances: Doubles, same_group: Mask | None) -> Doubles:
    """A shared value of the match column takes the place of Hellinger nearness."""
    likeness: Doubles = np.exp(-distances)
    return likeness if same_group is None else np.stack([same_group, same_group * likeness[1]])


def _witnesses(atlas: Atlas, outline: Outline, middles: Doubles) -> Doubles:
    """Cell types count by their share, if they pass the other edges and lie clear of this one."""
    frame, scaling = atlas.frame, atlas.frame.landmarks
    margins = (outline.along(atlas.usual_means / scaling.gain + scaling.mean) - middles).T
    in_pair = outline.or_previous | np.roll(outline.or_previous, -1)
    log_passes = np.where(in_pair[:, None], 0, -np.logaddexp(0, -2 * margins))
    log_others = log_passes.sum(0) - log_passes
    present = frame.shares * np.exp(log_others - log_others.max(1, keepdims=True))
    first = outline.markers[:, 0]
    above = margins * np.sign(outline.weights[:, :1]) / np.sqrt(frame.variances.T[first])
    clear = 0.5 + 0.5 * np.tanh(0.85 * (np.stack([above, -above], axis=1) - 1))
    witnesses: Doubles = clear * (present / present.sum(1, keepdims=True))[:, None]
    return witnesses


def _drifts(atlas: Atlas, outline: Outline, witnesses: Doubles, position: Position) -> Doubles:
    """(..., edges, 2): how far the cells above and below each cut lie from their usual place."""
    moves = outline.along((position.means - atlas.usual_means) / atlas.frame.landmarks.gain)
    voices = witnesses * position.trust[..., None, None, :]
    # Without witnesses, the drift fades to none.
    drifts: Doubles = (voices * moves.swapaxes(-1, -2)[..., None, :]).sum(-1)
    drifts /= voices.sum(-1) + 0.02
    return drifts


def _covariance(variances: Doubles, noise: Doubles, drifts: Doubles, likeness: Doubles) -> Doubles:
    """Between the training samples' cuts of one edge, for each row of three `variances`."""
    own, by_hellinger, by_staining = variances.T[..., None, None]
    following = (drifts * FOLLOWS_DOUBT**2) @ drifts.T
    shared = by_hellinger * likeness[0] + by_staining * likeness[1]
    covariance: Doubles = MIDDLE_VARIANCE + following + shared + np.eye(len(noise)) * (own + noise)
    return covariance


def _scatter(offsets: Doubles, noise: Doubles, drifts: Doubles, likeness: Doubles) -> Doubles:
    """The three variances of one edge, averaged over a grid by their evidence."""
    count = len(offsets)
    # The root of a covariance that is bordered by the surprises ends with their whitened values.
    bordered = np.full((len(DIVISIONS), count + 1, count + 1), 1e30)
    bordered[:, -1, :-1] = bordered[:, :-1, -1] = offsets - drifts @ FOLLOWS
    evidence = np.empty((len(SCATTERS), len(DIVISIONS)))
    for row, scatter in zip(evidence, SCATTERS, strict=True):
        bordered[:, :-1, :-1] = _covariance(scatter**2 * DIVISIONS, noise, drifts, likeness)
        roots = np.linalg.cholesky(bordered)
        volumes = np.log(roots.diagonal(axis1=1, axis2=2)[:, :-1]).sum(1)
        row[:] = -0.5 * (roots[:, -1, :-1] ** 2).sum(1) - volumes
    evidence -= 0.5 * (np.log(SCATTERS / USUAL_SCATTER)[:, None] / SCATTER_DOUBT) ** 2
    belief = np.exp(evidence - evidence.max())
    belief /= belief.sum()
    found: Doubles = (belief.sum(1) @ SCATTERS) ** 2 * (belief.sum(0) @ DIVISIONS)
    # Rounding hides the last bits, which may depend on the linear algebra library's threads.
    return found.astype(np.float32).astype(np.float64)
