"""The strongest plain rival: 100 boosted trees on the pooled samples, behind a prefilter.

The prefilter adds up, over the markers, the log ratio of the population's share to all events'
share in a bin. It works on drift-corrected values, for which it borrows cytosift's own kernel.
"""

import lightgbm
import numba
import numpy as np
from scipy.ndimage import gaussian_filter1d

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.sampling import subsample_rows
from cytosift.gating.boundaries.reference import ReferenceMixture

BINS, BINS_PER_SD = 128, 8
MOST_MEMBERS = 1_000


def table_sums(events, gain, offset, table):
    sums = np.zeros(len(events), np.float32)
    for i in numba.prange(len(events)):
        total = np.float32(0)
        for j in range(events.shape[1]):
            total += table[j, min(max(int(events[i, j] * gain[j] + offset[j]), 0), BINS - 1)]
        sums[i] = total
    return sums


table_sums = numba.njit(table_sums, fastmath=True, parallel=True)


class BoostedTrees:
    def __init__(self, populations, seed=0, threads=2):
        self.populations, self.seed, self.threads = populations, seed, threads

    def fit(self, samples):
        numba.set_num_threads(self.threads)
        self.mixture = ReferenceMixture.fit(
            [self.subsample(s.events, 10_000) for s in samples], self.seed
        )
        self.gain = self.mixture.landmarks.inverse_sd * BINS_PER_SD
        offsets = [self.offset(sample.events) for sample in samples]
        self.models = {name: self.learn(name, samples, offsets) for name in self.populations}
        return self

    def subsample(self, events, size):
        return events.take(subsample_rows(len(events), self.seed, size), 0)

    def offset(self, events):
        reference = self.mixture
        some, scaling = self.subsample(events, 5_000), reference.landmarks.scaling
        mixture = reference.means, reference.variances, reference.shares
        shift = _core.mixture_drift(job(), mixture, some, scaling)[0]
        return BINS / 2 - reference.landmarks.mean * self.gain - shift * BINS_PER_SD

    def learn(self, name, samples, offsets):
        def binned(parts, size):
            pairs = zip(parts, offsets, strict=True)
            return np.concatenate(
                [self.subsample(x, size) * self.gain + offset for x, offset in pairs]
            )

        def shares(places):
            bins = places.astype(int).clip(0, BINS - 1).T
            counts = np.array([np.bincount(column, minlength=BINS) for column in bins])
            return gaussian_filter1d(counts / len(places), 1.5, axis=1) + 1e-4

        members = binned([sample.events[sample.gates[name]] for sample in samples], 200)
        everyone = binned([sample.events for sample in samples], 2_000)
        table = np.log(shares(members) / shares(everyone)).astype(np.float32)
        own = table_sums(members, np.ones_like(self.gain), np.zeros_like(self.gain), table)
        cut, random, x, y = np.quantile(own, 0.01) - 3, np.random.default_rng(self.seed), [], []
        for sample, offset in zip(samples, offsets, strict=True):
            gate = sample.gates[name]
            rows = np.flatnonzero(table_sums(sample.events, self.gain, offset, table) > cut)
            rows = rows[random.random(len(rows)) * gate.sum() <= MOST_MEMBERS]
            x.append(sample.events[rows])
            y.append(gate[rows])
        # Without the penalty, leaves of a few rare events take huge values.
        settings = {"objective": "binary", "lambda_l2": 1, "seed": self.seed, "verbose": -1}
        data = lightgbm.Dataset(np.concatenate(x), np.concatenate(y))
        return table, cut, lightgbm.train(settings | {"num_threads": self.threads}, data, 100)

    def masks(self, sample):
        events, masks = sample.events, {}
        offset = self.offset(events)
        for name, (table, cut, trees) in self.models.items():
            rows = np.flatnonzero(table_sums(events, self.gain, offset, table) > cut)
            masks[name] = np.zeros(len(events), bool)
            if len(rows):
                masks[name][rows] = trees.predict(events[rows], num_threads=self.threads) > 0.5
        return masks
