"""An ensemble of SVMs for the shape that straight edges miss: curves, holes, separate islands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift.gating.boundaries.weighted_events import WeightedEvents

MEMBERS = 3
C = 3.0
# A member starts on this many events of each class, then adds as many that it got wrong, twice.
BATCH, MINING_ROUNDS = 400, 2
MOST_EVENTS, LEAST_PER_FOLD = 20_000, 3
VOTES = (0.25, 0.5, 0.75, 0.9)
# The SVMs get a vote only if they cut the squared error of held-out events to this share.
WORTHWHILE = 0.9


@dataclass(frozen=True, eq=False)
class SvmEnsemble:
    """The members' mean decision as one kernel sum, scaled to log-odds, and its vote (0 to 1)."""

    weights: Floats
    support: Floats
    coefficients: Floats
    bias: float
    vote: float

    @classmethod
    def fit(
        cls, pool: WeightedEvents, chances: Floats, owners: Indices, seed: int
    ) -> "SvmEnsemble | None":
        """From a pool of features, and each event's chance by the boundary and its sample.

        None unless SVMs improve on those chances, in samples that they did not see.
        """
        from sklearn.linear_model import LogisticRegression

        random = np.random.default_rng(seed)
        rows = random.permutation(len(chances))[:MOST_EVENTS]
        features, members, counts = pool.events[rows], pool.members[rows], pool.weights[rows]
        chances, folds = chances[rows], _folds(members, owners[rows])
        if folds is None:
            return None
        weights = np.full(features.shape[1], 1 / features.shape[1], np.float32)
        first = _mined(features * weights, members, chances, folds >= 0, random, 1)
        weights = first.relevance(features * weights)
        points = features * weights
        machines = [
            _mined(points, members, chances, folds != k, random, MINING_ROUNDS)
            for k in range(MEMBERS)
        ]
        unseen = np.empty((len(rows), 1))
        for k, machine in enumerate(machines):
            unseen[folds == k, 0] = machine.decide(points, points[folds == k])
        link = LogisticRegression().fit(unseen, members, sample_weight=counts)
        opinions = link.predict_proba(unseen)[:, 1]
        errors = [
            (counts * (chances + v * (opinions - chances) - members) ** 2).sum()
            for v in (0, *VOTES)
        ]
        if min(errors) > WORTHWHILE * errors[0]:
            return None
        slope, intercept = float(link.coef_[0, 0]), float(link.intercept_[0])
        return cls._merged(
            machines, points, weights, slope, intercept, VOTES[np.argmin(errors[1:])]
        )

    @classmethod
    def _merged(
        cls,
        machines: Sequence["_Machine"],
        points: Floats,
        weights: Floats,
        slope: float,
        intercept: float,
        vote: float,
    ) -> "SvmEnsemble":
        coefficients = np.zeros(len(points), np.float32)
        for machine in machines:
            coefficients[machine.support] += machine.coefficients * (slope / len(machines))
        bias = slope * float(np.mean([machine.bias for machine in machines])) + intercept
        used = np.flatnonzero(coefficients)
        return cls(weights, points[used], coefficients[used], bias, vote)

    def revise(self, features: Floats, chances: Floats) -> Floats:
        """The boundary's `chances`, after the SVMs' vote."""
        points = features * self.weights
        logits = _core.laplacian_decisions(job(), points, self.support, self.coefficients)
        opinions = 0.5 + 0.5 * np.tanh(0.5 * (logits + self.bias))
        return (chances + self.vote * (opinions - chances)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Machine:
    """One SVM, whose `support` are rows of the points that it was fitted among."""

    support: Indices
    coefficients: Floats
    bias: float

    @classmethod
    def fit(cls, points: Floats, members: Mask, rows: Indices) -> "_Machine":
        from sklearn.svm import SVC

        gram: Doubles = _core.laplacian_gram(job(), points[rows]).astype(np.float64)
        svm = SVC(kernel="precomputed", C=C, tol=0.02, shrinking=False).fit(gram, members[rows])
        return cls(rows[svm.support_], svm.dual_coef_[0].astype(np.float32), svm.intercept_[0])

    def decide(self, points: Floats, events: Floats) -> Floats:
        sums = _core.laplacian_decisions(job(), events, points[self.support], self.coefficients)
        return sums + np.float32(self.bias)

    def relevance(self, points: Floats) -> Floats:
        """Feature weights, adding up to 1, by how much shuffling each changes the decisions."""
        some = points[self.support[:: len(self.support) // 200 + 1]]
        before, changes = self.decide(points, some), []
        for j in range(points.shape[1]):
            mixed = some.copy()
            mixed[:, j] = np.roll(some[:, j], len(some) // 2 + 1)
            changes.append(np.abs(self.decide(points, mixed) - before).mean() + 1e-9)
        weights: Floats = (np.array(changes) / np.sum(changes)).astype(np.float32)
        return weights


def _folds(members: Mask, owners: Indices) -> Indices | None:
    """A fold per event: by sample, or by event if too few samples hold both kinds of events."""
    richness = np.argsort(np.argsort(np.bincount(owners, members), kind="stable"))
    for folds in richness[owners] % MEMBERS, np.arange(len(owners)) % MEMBERS:
        if np.bincount(2 * folds + members, minlength=2 * MEMBERS).min() >= LEAST_PER_FOLD:
            return folds
    return None


def _mined(
    points: Floats,
    members: Mask,
    chances: Floats,
    allowed: Mask,
    random: np.random.Generator,
    rounds: int,
) -> _Machine:
    """Fits on a draw that favours the boundary's mistakes, then adds its own mistakes."""
    lots = random.exponential(size=len(members)) / (np.abs(chances - members) + 0.05)
    active = np.zeros(len(members), bool)
    for label in (False, True):
        rows = np.flatnonzero(allowed & (members == label))
        active[rows[np.argsort(lots[rows])[:BATCH]]] = True
    machine = _Machine.fit(points, members, np.flatnonzero(active))
    for _ in range(rounds):
        rest = np.flatnonzero(allowed & ~active)
        margins = machine.decide(points, points[rest]) * np.where(members[rest], 1, -1)
        wrong = rest[margins < 1]
        if not len(wrong):
            break
        active[random.permutation(wrong)[:BATCH]] = True
        machine = _Machine.fit(points, members, np.flatnonzero(active))
    return machine
