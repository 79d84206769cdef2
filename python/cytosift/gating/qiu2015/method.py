"""The published method: Qiu 2015, "Computational prediction of manually gated rare cells".

Each training sample gives one linear SVM per population, fitted on the events where that
population is densest. The SVMs of the samples nearest to a new one vote on its events.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift.cohort.entry import Entry
from cytosift.errors import note
from cytosift.gates.masks import Words
from cytosift.gating.labelled.method import Block, Prepared
from cytosift.gating.labelled.training_set import TrainingSet
from cytosift.gating.qiu2015.linear_svm import fit_linear_svm
from cytosift.gating.training import map_memoized
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag
from cytosift.similarity.paper_divergence import Density, Summary

NEIGHBORS = 50
KEPT_EVENTS = 20_000

# The range from the 1st to the 99th percentile that arcsinh values have: least, usual and most.
_NARROWEST, _USUAL_WIDTH, _WIDEST = 1.5, 4.5, 12.0
_POOLED_EVENTS = 20_000


@dataclass(frozen=True, eq=False)
class Member:
    """One training sample's prefilter and SVM, for one population."""

    rare: Density
    coefficients: Doubles
    intercept: float

    def state(self) -> dict[str, Any]:
        return {**vars(self), "rare": dict(vars(self.rare))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Density(**state["rare"]), state["coefficients"], state["intercept"])


@dataclass(frozen=True, eq=False)
class PaperMethod:
    """The fitted method.

    Attributes
    ----------
    members
        Per sample and population; None where the gate is empty or was never drawn.
    gated
        (samples, populations): whether the gate was drawn.
    """

    summaries: list[Summary]
    members: list[list[Member | None]]
    gated: Mask
    seed: int

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        for name, most in zip(training.populations, training.counts.max(axis=0), strict=True):
            if most > KEPT_EVENTS:
                note(
                    f"{name} has up to {most:,} events in a sample, but the paper method is for "
                    f"rare cells and counts about {KEPT_EVENTS:,} at most. Use the default method."
                )
        scale = common_scale(training.subsamples)
        setting = training.preparation, training.populations, scale, training.seed
        work = partial(_learn_entry, *setting)
        learned = map_memoized(work, training.entries, "Fitting SVMs", training.memo, setting)
        summaries, members = [s for s, _ in learned], [m for _, m in learned]
        return cls(summaries, members, training.counts >= 0, training.seed)

    def predict(self, prepared: Prepared, eligible: Mask | None) -> "Votes":
        """Every `eligible` sample votes, as in the paper's phase two; else the nearest do."""
        events = prepared.preparation.apply(prepared.sample)
        summary = Summary.of(events, self.seed)
        allowed = np.ones(len(self.summaries), bool) if eligible is None else eligible
        count = NEIGHBORS if eligible is None else len(allowed)
        pools = [allowed, *(allowed & gated for gated in self.gated.T)]
        distinct = {pool.tobytes(): pool for pool in pools}
        found = {key: self._nearest(summary, pool, count) for key, pool in distinct.items()}
        ensembles = [
            [member for i in found[pool.tobytes()][0] if (member := self.members[i][p])]
            for p, pool in enumerate(pools[1:])
        ]
        return Votes(vote(events, ensembles), *found[allowed.tobytes()])

    def rivals(self, number: int) -> Sequence[int]:
        return ()

    def _nearest(self, summary: Summary, pool: Mask, count: int) -> tuple[Indices, Doubles]:
        indices = np.flatnonzero(pool)
        candidates = [self.summaries[i] for i in indices]
        places, divergences = _core.least_divergent(job(), summary, candidates, count)
        return indices[places], np.array(divergences)

    def state(self) -> dict[str, Any]:
        return {
            "kind": "paper",
            "summaries": [summary.state() for summary in self.summaries],
            "members": [[member and member.state() for member in row] for row in self.members],
            "gated": self.gated.tolist(),
            "seed": self.seed,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            [Summary.from_state(summary) for summary in state["summaries"]],
            [[member and Member.from_state(member) for member in row] for row in state["members"]],
            np.array(state["gated"], bool),
            state["seed"],
        )


@dataclass(frozen=True, eq=False)
class Calls:
    """The `rows` that most members call for one population, and the `shares` of SVMs that do."""

    rows: Indices
    shares: Floats
    outline: None = None
    calibration: None = None

    def scores(self, block: Block) -> tuple[Indices, Floats]:
        rows, shares = self.rows - block.start, np.zeros(block.size, np.float32)
        inside = (rows >= 0) & (rows < block.size)
        shares[rows[inside]] = self.shares[inside]
        shares = shares if block.rows is None else shares[block.rows]
        places = np.flatnonzero(shares > 0)
        return places, shares[places]

    def flags(self, called: Words, parent: Words | None) -> list[Flag]:
        return []


@dataclass(frozen=True)
class Votes:
    """A sample's calls per population, and its nearest training samples."""

    calls: list[Calls]
    neighbors: Indices
    divergences: Doubles

    def find(self, numbers: Sequence[int], parent: Words | None) -> list[Calls]:
        return [self.calls[p] for p in numbers]


def common_scale(subsamples: Sequence[Floats]) -> float:
    """What the SVMs divide every marker by, because C = 1 presumes values of a few units.

    It is a power of two, so that one sample more or less seldom changes it.
    """
    pool = np.concatenate(
        [p[:: len(p) * len(subsamples) // _POOLED_EVENTS + 1] for p in subsamples]
    )
    low, high = np.quantile(pool.astype(np.float64), [0.01, 0.99], axis=0)
    width = np.sqrt(np.mean((high - low) ** 2))
    if width == 0 or _NARROWEST <= width <= _WIDEST:
        return 1.0
    return float(2 ** np.rint(np.log2(width / _USUAL_WIDTH)))


def _learn_entry(
    preparation: Preparation, populations: Sequence[str], scale: float, seed: int, entry: Entry
) -> tuple[Summary, list[Member | None]]:
    sample = entry.load()
    gates = [sample.gate(name) if sample.gated(name) else None for name in populations]
    return learn(preparation.apply(sample), gates, scale, seed)


def learn(
    events: Floats, gates: Sequence[Mask | None], scale: float, seed: int
) -> tuple[Summary, list[Member | None]]:
    """All that one training sample contributes. It depends on no other but through `scale`."""
    summary = Summary.of(events, seed)
    return summary, fit_members(events, gates, summary.density.sigma, scale)


def fit_members(
    events: Floats, gates: Sequence[Mask | None], sigma: float, scale: float
) -> list[Member | None]:
    """A member per gate that holds events."""
    filled = {p: gate for p, gate in enumerate(gates) if gate is not None and gate.any()}
    points = [events[np.flatnonzero(gate)] for gate in filled.values()]
    densities = [Density(rare, np.ones(len(rare), np.float32), sigma) for rare in points]
    kept = _core.densest_events(job(), events, densities, KEPT_EVENTS)
    members = {
        p: Member(rare, *fit_linear_svm(events.take(rows, axis=0), gate[rows], scale))
        for (p, gate), rare, rows in zip(filled.items(), densities, kept, strict=True)
    }
    return [members.get(p) for p in range(len(gates))]


def vote(events: Floats, ensembles: Sequence[Sequence[Member]]) -> list[Calls]:
    """Per ensemble, the events that most members call, scored by the share of accepting SVMs."""
    outcomes = _core.majority_votes(job(), events, ensembles, KEPT_EVENTS)
    calls = []
    for (rows, accepted), members in zip(outcomes, ensembles, strict=True):
        shares = (accepted / len(members)).astype(np.float32)
        calls.append(Calls(rows.astype(np.int64), shares))
    return calls
