"""The published method in plain NumPy and scikit-learn: the speed baseline, and the tests' oracle.

Events are prepared already, and a gate is a boolean mask.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.svm import SVC

NEIGHBORS, KEPT_EVENTS = 50, 20_000


def squared_distances(a, b):
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0, out=squares)


def cover(events, sigma, limit):
    """The first uncovered event claims all uncovered ones within sigma, and so on."""
    points, counts = [], []
    while len(events) and len(points) < limit:
        offsets = events - events[0]
        far = np.einsum("ij,ij->i", offsets, offsets) > sigma * sigma
        points.append(events[0].copy())
        counts.append(len(events) - np.count_nonzero(far))
        events = events[far]
    return np.array(points, float), np.array(counts) / np.sum(counts)


@dataclass
class Summary:
    points: np.ndarray
    weights: np.ndarray
    sigma: float

    def __post_init__(self):
        self.own = self.density(squared_distances(self.points, self.points))

    def density(self, squares):
        """Equation 3, from squared distances of shape (queries, representatives)."""
        normaliser = (2 * np.pi * self.sigma**2) ** (self.points.shape[1] / 2)
        return np.exp(squares / (-2 * self.sigma**2)) @ self.weights / normaliser


def summarize(events, size=1000, seed=0):
    """A secant search on log count against log sigma: on 10,000 events, and then on all."""
    events = events[np.random.default_rng(seed).permutation(len(events))]
    size = min(size, max(1, len(events) // 2))
    sigma, slope = 0.3 * np.sqrt(events[:10_000].var(0).sum()), -4.0
    for part in events[:10_000], events:
        last = None
        for trial in range(12):
            points, weights = cover(part, sigma, limit=5 * size)
            miss = np.log(len(points) / size)
            if abs(miss) <= 0.05 or trial == 11:
                break
            if last is not None:
                slope = np.clip((miss - last[1]) / np.log(sigma / last[0]), -20, -1)
            last, sigma = (sigma, miss), sigma * np.exp(np.clip(-miss / slope, -0.5, 0.5))
    return Summary(points, weights, float(sigma))


def divergence(p, q):
    """Equation 5."""
    squares = squared_distances(p.points, q.points)
    at_p = (np.sqrt(p.own) - np.sqrt(q.density(squares))) ** 2
    at_q = (np.sqrt(q.own) - np.sqrt(p.density(squares.T))) ** 2
    return p.weights @ at_p + q.weights @ at_q


def prefilter(events, rare, sigma):
    """The rows at which the density of the rare events is highest."""
    if len(events) <= KEPT_EVENTS:
        return np.arange(len(events))
    logs = np.empty(len(events), np.float32)
    step = max(256, 200_000 // len(rare))  # blocks that stay in the cache
    for i in range(0, len(events), step):
        exponents = squared_distances(rare, events[i : i + step]) * np.float32(-0.5 / sigma**2)
        top = exponents.max(0)  # so that far events do not all tie at zero
        logs[i : i + step] = top + np.log(np.exp(np.maximum(exponents - top, -80)).sum(0))
    return np.argpartition(-logs, KEPT_EVENTS)[:KEPT_EVENTS]


@dataclass
class Member:
    rare: np.ndarray
    sigma: float
    coefficients: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, events, gate, sigma):
        kept = prefilter(events, events[gate], sigma)
        svm = SVC(kernel="linear").fit(events[kept], gate[kept])
        return cls(events[gate], sigma, svm.coef_[0], svm.intercept_[0])

    def calls(self, events):
        kept = prefilter(events, self.rare, self.sigma)
        return kept[events[kept] @ self.coefficients + self.intercept > 0]


def nearest(summary, training):
    return np.argsort([divergence(summary, other) for other in training])[:NEIGHBORS]


def vote(events, members):
    """The events that more than half of the members call."""
    votes = np.zeros(len(events), int)
    for member in members:
        votes[member.calls(events)] += 1
    return 2 * votes > len(members)
