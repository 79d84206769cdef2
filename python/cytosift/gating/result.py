"""The populations found in one sample."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from cytosift._util.arrays import Floats, Mask
from cytosift._util.properties import cached_per_sample
from cytosift._util.sampling import fingerprint
from cytosift.assay.statistics import percent_interval
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate_changes
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import GatePath
from cytosift.gates.tree import GateTree
from cytosift.io.tables.results import count_row, with_metadata
from cytosift.qc.flags import Flag, review_text

if TYPE_CHECKING:
    import pandas as pd


_HALF = np.float32(0.5)
ABOVE_HALF = np.nextafter(_HALF, np.float32(1))


class Estimate(Protocol):
    """How sure a model is of one population in one sample. Each part may be computed on demand."""

    @property
    def flags(self) -> Sequence[Flag]:
        """The reasons why a person should look."""

    def scores(self) -> Floats:
        """Per event, its chance of being in a person's gate."""

    def interval(self) -> tuple[float, float]:
        """A 90% interval for the count of a person's gate; NaN where there is none."""

    def detection_limit(self) -> float:
        """The count that background alone may reach; NaN where it is not known."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The sample that a result's estimates will read, and how to predict it `again`.

    Its events are the user's array, which is too large to copy. Their `fingerprint` shows a change.
    """

    sample: Sample
    fingerprint: str
    again: "Callable[[], GatingResult]"

    @classmethod
    def of(cls, sample: Sample, again: "Callable[[], GatingResult]") -> "Snapshot":
        return cls(sample, fingerprint(sample.events), again)

    def require_unchanged(self) -> None:
        if fingerprint(self.sample.events) != self.fingerprint:
            raise DataError(
                f"{self.sample.source}: the events were changed after `predict`, and its counts, "
                "scores and flags need them. Ask for those first, or predict on a copy."
            )


@dataclass(frozen=True, eq=False, repr=False)
class GatingResult:
    """What `GateEnsemble.predict` found in one sample.

    Counts, scores and flags are computed from the sample's array of events when first asked for.
    Do not change the values in that array before then.

    Attributes
    ----------
    sample, metadata, events
        The sample's name, its metadata, and how many events it has.
    populations
        Those that were counted.
    left_out
        Those that this sample's panel does not allow, each with the cause.
    gate_tree
        This sample's gates. Applied to the sample, they give `masks`.
    masks, scores
        Per population and parent, an entry per event in file order: whether it is called, and
        its chance of being in a person's gate. Called events are those that score above 0.5.
    packed
        The masks, kept as a bit per event.
    counts
        A row per population, with the columns of `counts.csv`.
    parents, within
        The parent of each population that has one; and those that the `parent` setting gave.
    flags, estimates
        Per population, the reasons why a person should look; and all that is known of its error.
    sources, corrected
        Per population, whether its gate was "predicted" or "corrected"; and the paths of those.
    neighbors, nearest
        The training samples that are most like this one, nearest first, as a table and by name.

    Examples
    --------
    >>> gated, new = (cs.datasets.cytokine_tube(n, "SEB", events=5_000).sample for n in (1, 2))
    >>> result = cs.GateEnsemble().fit([gated]).predict(new)
    >>> result.gate_tree["CD4"].kind
    'polygon'
    >>> bool((result.gate_tree.apply(new)["CD4"] == (result.scores_of("CD4") > 0.5)).all())
    True
    >>> result.count_rows()[0]["source"]
    'predicted'
    >>> subsets = cs.assay.subset_gates(result.gate_tree, "IFNg,IL2")
    >>> len(result.with_gates(subsets, new).populations) - len(result.populations)
    10
    """

    sample: str
    metadata: Mapping[str, Any]
    populations: Sequence[str]
    gate_tree: GateTree
    packed: PackedMasks
    estimates: Mapping[str, Estimate]
    nearest: Mapping[str, float]
    corrected: frozenset[GatePath] = frozenset()
    within: Mapping[str, str] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    _snapshot: Snapshot | None = None

    @property
    def events(self) -> int:
        return self.packed.events

    @cached_per_sample
    def parents(self) -> Mapping[str, str]:
        tree = self.gate_tree
        return tree.parents | {n: p for n, p in self.within.items() if n in tree and p in tree}

    @cached_per_sample
    def masks(self) -> dict[str, Mask]:
        return {name: self.packed[name] for name in self._names}

    @cached_per_sample
    def scores(self) -> dict[str, Floats]:
        return {name: self.scores_of(name) for name in self._names}

    def scores_of(self, name: str) -> Floats:
        """The scores of the population `name`, without computing the others'.

        Returns
        -------
        ndarray
            An entry per event.
        """
        mask = self.packed[name]
        if name not in self.estimates or self.sources[name] == "corrected":
            return mask.astype(np.float32)
        self._require_events()
        return on_side(self.estimates[name].scores(), mask)

    @cached_per_sample
    def flags(self) -> dict[str, list[Flag]]:
        self._require_events()
        known = self.estimates
        flags: dict[GatePath, list[Flag]] = {}
        for gate in self.gate_tree.gates:
            if not gate.helper and gate.name in known:
                flags[gate.path] = list(known[gate.name].flags)
            else:
                # A Boolean subset is as doubtful as the gates that it combines.
                flags[gate.path] = [
                    *dict.fromkeys(f for path in gate.operands for f in flags[path])
                ]
        return {name: flags[self.gate_tree[name].path] for name in self._names}

    @cached_per_sample
    def sources(self) -> dict[str, str]:
        return {
            name: "corrected" if self.corrected and self._is_corrected(gate) else "predicted"
            for name, gate in self.gate_tree.items()
        }

    def with_gates(self, gates: Iterable[Gate], sample: Sample) -> "GatingResult":
        """Count more `gates`, such as Boolean ones, in the same `sample`.

        Returns
        -------
        GatingResult
            With the old populations and the new.
        """
        added = list(gates)
        tree = GateTree([*self.gate_tree.gates, *added])
        paths = [gate.path for gate in added]
        packed = evaluate_changes(tree.gates, paths, self.packed, sample.header, sample.events)
        populations = [*self.populations, *(gate.name for gate in added if not gate.helper)]
        return replace(self, populations=populations, gate_tree=tree, packed=packed)

    @cached_per_sample
    def counts(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.count_rows())

    def count_rows(self) -> list[dict[str, Any]]:
        """The rows of `counts`, which are far quicker to make than the DataFrame.

        Returns
        -------
        list of dict
            One per population.
        """
        self._require_events()
        return [self._row(name) for name in self.populations]

    @cached_per_sample
    def neighbors(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(self.sample, name, divergence) for name, divergence in self.nearest.items()]
        return pd.DataFrame(rows, columns=["sample", "neighbor", "divergence"])

    def __getstate__(self) -> dict[str, Any]:
        # Estimates that are still to be computed hold objects of the core, which do not pickle.
        return vars(settled(self, self._snapshot.again) if self._snapshot else self)

    def __repr__(self) -> str:
        found = ", ".join(f"{name}: {self._count(name):,}" for name in self.populations)
        return f"GatingResult({self.sample!r}, {self.events:,} events; {found})"

    @property
    def _names(self) -> list[str]:
        """The populations that were asked for, then their ancestors."""
        return list(dict.fromkeys([*self.populations, *self.gate_tree]))

    @cached_per_sample
    def _paths(self) -> dict[str, str]:
        """Each population's path through the populations above it, without the helper gates."""
        tree, paths = self.gate_tree, dict[str, str]()
        for gate in (gate for gate in tree.gates if not gate.helper):
            above = f"{paths[parent]}/" if (parent := tree.parents.get(gate.name)) else ""
            paths[gate.name] = above + gate.path[-1]
        return paths

    @cached_per_sample
    def _nested(self) -> bool:
        return any(name in self.parents for name in self.populations)

    def _is_corrected(self, gate: Gate) -> bool:
        """Whether it was, or one of the helper gates that it is made of."""
        helpers = (self.gate_tree[path] for path in gate.needs if self.gate_tree[path].helper)
        return gate.path in self.corrected or any(map(self._is_corrected, helpers))

    def _require_events(self) -> None:
        if self._snapshot:
            self._snapshot.require_unchanged()

    def _count(self, name: str) -> int:
        return self.packed.counts[name]

    def _row(self, name: str) -> dict[str, Any]:
        count = self._count(name)
        # A population at the top of a hierarchy lies within all events.
        whole = self._count(self.parents[name]) if name in self.parents else self.events
        low = high = limit = math.nan
        if estimate := self.estimates.get(name):
            low, high = (count, count) if self.sources[name] == "corrected" else estimate.interval()
            limit = estimate.detection_limit()
        row = count_row(self.sample, name, count, self.events)
        if self._nested:
            row["parent"], row["parent_count"] = self.parents.get(name, ""), whole
            row["percent_of_parent"] = 100 * count / whole if whole else math.nan
        row |= {"low": low, "high": high, "detection_limit": limit}
        row["review"] = review_text(self.flags[name])
        if self._nested:
            percents = percent_interval(count, whole, low, high)
            row["percent_of_parent_low"], row["percent_of_parent_high"] = percents
        row["path"] = self._paths[name]
        row["source"] = self.sources[name]
        return with_metadata(row, self.metadata)


@dataclass(frozen=True)
class _Settled:
    """An `Estimate` that holds no events. Asking for its scores reads the sample again."""

    flags: Sequence[Flag]
    bounds: tuple[float, float]
    limit: float
    name: str
    again: Callable[[], GatingResult]

    def scores(self) -> Floats:
        return self.again().scores_of(self.name)

    def interval(self) -> tuple[float, float]:
        return self.bounds

    def detection_limit(self) -> float:
        return self.limit


def settled(result: GatingResult, again: Callable[[], GatingResult]) -> GatingResult:
    """The same result, with its intervals and flags computed, and no hold on the events."""
    result._require_events()
    estimates = {
        name: _Settled(own.flags, own.interval(), own.detection_limit(), name, again)
        for name, own in result.estimates.items()
    }
    return replace(result, estimates=estimates, _snapshot=None)


def on_side(scores: Floats, inside: Mask) -> Floats:
    """Near a corner, an event that passes every edge may have less than an even chance."""
    wrong = np.flatnonzero((scores > _HALF) != inside)
    scores = scores.copy()
    scores[wrong] = np.where(inside[wrong], ABOVE_HALF, _HALF)
    return scores
