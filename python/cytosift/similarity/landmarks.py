"""A sample as its shares of events at fixed landmarks, which makes Hellinger distance a product."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Indices
from cytosift.similarity.downsample import faithful_downsample

POOL_EVENTS = 20_000
LANDMARKS = 1_000


def pool_parts(subsamples: Sequence[Floats]) -> list[Floats]:
    """Equal shares of the subsamples, about 20,000 events together."""
    return [subsample[: -(-POOL_EVENTS // len(subsamples))] for subsample in subsamples]


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points that cover a cohort's events, in units of each marker's standard deviation.

    Attributes
    ----------
    low, high
        Values beyond these are outliers, and are moved onto them.
    """

    low: Floats
    high: Floats
    mean: Floats
    inverse_sd: Floats
    points: Floats

    @classmethod
    def of(cls, subsamples: Sequence[Floats], seed: int, count: int = LANDMARKS) -> "Landmarks":
        """From some events of each sample, in random order."""
        pool = np.concatenate(pool_parts(subsamples))
        ordered, outliers = np.sort(pool.T, axis=1), len(pool) // 1000
        # A marker that is flat but for a few events is told by those very events.
        flat = ordered[:, outliers] == ordered[:, -1 - outliers]
        low = np.where(flat, ordered[:, 0], ordered[:, outliers])
        high = np.where(flat, ordered[:, -1], ordered[:, -1 - outliers])
        clipped = ordered.clip(low[:, None], high[:, None]).astype(np.float64)
        mean, deviation = clipped.mean(1), np.where(high > low, clipped.std(1), 1.0)
        # A sample from another batch may lie wholly beyond the pool, and must not be flattened.
        scaling = [low - deviation, high + deviation, mean, 1 / deviation.clip(1e-12)]
        low, high, mean, inverse_sd = np.array(scaling, np.float32)
        bare = cls(low, high, mean, inverse_sd, pool[:0])
        standard = bare.standardised(pool)
        chosen = faithful_downsample(standard, n=count, random_state=seed).indices
        return replace(bare, points=standard[chosen])

    @property
    def scaling(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What a kernel needs to standardise events."""
        return self.low, self.high, self.mean, self.inverse_sd

    def standardised(self, events: Floats) -> Floats:
        return _core.standardise(job(), events, self.scaling)

    def nearest(self, events: Floats) -> Indices:
        """The landmark of each prepared event."""
        return _core.nearest_landmarks(job(), events, self.scaling, self.points).astype(np.int64)

    def signature(self, events: Floats) -> Floats:
        """The root of the share of these prepared events at each landmark."""
        counts = np.bincount(self.nearest(events), minlength=len(self.points))
        return np.sqrt(counts / len(events)).astype(np.float32)


def squared_hellinger(signatures: Floats, others: Floats) -> Floats:
    """From 0 to 1, for each row of `signatures` against each row of `others`."""
    overlap = signatures.astype(np.float64) @ others.T.astype(np.float64)
    return np.clip(1 - overlap, 0, 1).astype(np.float32)
