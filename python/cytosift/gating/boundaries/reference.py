"""Where a sample stands among the training samples, judged without any gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift.similarity.landmarks import Landmarks, pool_parts, squared_hellinger

LANDMARKS, SIGNATURE_EVENTS = 160, 4_000
COMPONENTS = 16
MOST_MIXTURE_SAMPLES = 60


@dataclass(frozen=True, eq=False)
class SampleEmbedding:
    """One sample's summary, or those of several along a first axis. Values are standardised.

    Attributes
    ----------
    signature
        Its shares at the landmarks.
    shift
        Per marker, how far it lies above the cohort.
    means, trust
        Per cell type of the mixture: where those cells lie, and how far to believe it (0 to 1).
    """

    signature: Floats
    shift: Floats
    means: Floats
    trust: Floats

    @classmethod
    def stack(cls, embeddings: Sequence["SampleEmbedding"]) -> "SampleEmbedding":
        return cls(*map(np.stack, zip(*(vars(p).values() for p in embeddings), strict=True)))


@dataclass(frozen=True, eq=False)
class ReferenceMixture:
    """A cohort's landmarks, and a Gaussian mixture of its main cell types.

    A sample's signature is counted on `signature_events` of its events.
    """

    landmarks: Landmarks
    means: Floats
    variances: Floats
    shares: Floats
    signature_events: int

    @classmethod
    def fit(cls, subsamples: Sequence[Floats], seed: int) -> "ReferenceMixture":
        landmarks = Landmarks.of(subsamples, seed, LANDMARKS)
        some = subsamples[:: -(-len(subsamples) // MOST_MIXTURE_SAMPLES)]
        parts = pool_parts(some)
        # Started on a pool of batches, the mixture would learn the batches as cell types.
        signatures = np.stack([landmarks.signature(part) for part in parts])
        central = int(np.median(squared_hellinger(signatures, signatures), axis=1).argmin())
        start = landmarks.standardised(some[central][:5000])
        count = min(COMPONENTS, max(1, len(start) // 20))
        means = start[kmeans_plus_plus(start, count, seed)]
        mixture = means, np.full_like(means, 0.3), np.full(count, 1 / count, np.float32)
        mixture = _core.refit_mixture(job(), mixture, start, 25)
        for _ in range(2):
            aligned = [
                landmarks.standardised(part)
                - _core.mixture_drift(job(), mixture, part, landmarks.scaling)[0]
                for part in parts
            ]
            mixture = _core.refit_mixture(job(), mixture, np.concatenate(aligned), 15)
        return cls(landmarks, *mixture, SIGNATURE_EVENTS)

    def locate(self, subsample: Floats) -> SampleEmbedding:
        mixture = self.means, self.variances, self.shares
        drift = _core.mixture_drift(job(), mixture, subsample, self.landmarks.scaling)
        return SampleEmbedding(self.signature(subsample), *drift)

    def signature(self, subsample: Floats) -> Floats:
        return self.landmarks.signature(subsample[: self.signature_events])

    def shares_of(self, standard: Floats, weights: Floats) -> Doubles:
        """How standardised events divide among the cell types."""
        squares = ((standard[:, None] - self.means) ** 2 / self.variances).sum(2)
        types = (squares + np.log(self.variances).sum(1) - 2 * np.log(self.shares)).argmin(1)
        counts = np.bincount(types, weights, len(self.shares))
        shares: Doubles = (counts + 1e-6) / (counts.sum() + 1e-6)
        return shares


@dataclass(frozen=True, eq=False)
class ReferenceCohort:
    """The training samples' embeddings in the reference mixture, and their markers' histograms.

    A model of format 1 has no histograms.
    """

    mixture: ReferenceMixture
    known: SampleEmbedding
    histograms: Indices | None

    @cached_property
    def usual_means(self) -> Floats:
        """Where each cell type lies in the average training sample."""
        trust = self.known.trust[..., None] + np.float32(1e-6)
        usual: Floats = (self.known.means * trust).sum(0) / trust.sum(0)
        return usual

    @cached_property
    def histogram_roots(self) -> Floats:
        """The roots of the histograms' shares, which make their overlap a product."""
        assert self.histograms is not None
        return np.asarray(np.sqrt(self.histograms / self.histograms.sum(2)[..., None]), np.float32)

    def distances(
        self, embedding: SampleEmbedding, among: slice | Indices = slice(None)
    ) -> Doubles:
        """Two squared distances to each training sample, along the first axis.

        Hellinger's sees composition too; the other sees only where each cell type lies.
        """
        ours, theirs = self._staining(embedding), self._known_staining[among]
        staining = (ours**2).sum(-1)[..., None] + (theirs**2).sum(-1) - 2 * ours @ theirs.T
        hellinger = squared_hellinger(embedding.signature, self.known.signature[among])
        return np.stack([hellinger, np.maximum(staining, 0)])

    def select(self, samples: Indices) -> SampleEmbedding:
        return SampleEmbedding(*(values[samples] for values in vars(self.known).values()))

    @cached_property
    def _known_staining(self) -> Doubles:
        return self._staining(self.known)

    def _staining(self, embedding: SampleEmbedding) -> Doubles:
        importance = np.sqrt(self.mixture.shares[:, None] / self.mixture.variances)
        offsets = (embedding.means - self.usual_means) * embedding.trust[..., None] * importance
        flat: Doubles = offsets.reshape(*offsets.shape[:-2], -1).astype(np.float64)
        return flat


def kmeans_plus_plus(events: Floats, count: int, seed: int) -> Indices:
    """Greedy k-means++. scikit-learn has it too, but importing that outlasts most trainings."""
    # The legacy generator, so that a seed gives the rows that scikit-learn's does.
    random, points = np.random.RandomState(seed % 2**32), events.astype(np.float64)
    lengths = np.einsum("ij,ij->i", points, points)

    def squared_distances(rows: Indices) -> Doubles:
        products = np.einsum("ik,jk->ij", points[rows], points)
        squares: Doubles = lengths[rows, None] - 2 * products + lengths
        return squares.clip(0)

    chosen = [int(random.uniform() * len(points))]
    gaps = squared_distances(np.array(chosen))[0]
    while len(chosen) < count:
        draws = random.uniform(size=2 + int(np.log(count))) * gaps.sum()
        trials = np.searchsorted(gaps.cumsum(), draws).clip(max=len(points) - 1)
        outcomes = np.minimum(gaps, squared_distances(trials))
        best = outcomes.sum(axis=1).argmin()
        chosen.append(trials[best])
        gaps = outcomes[best]
    return np.array(chosen)
