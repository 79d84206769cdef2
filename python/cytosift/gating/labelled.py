"""The populations that are learned from labels: their hierarchy, their models and their gates."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cytosift._util.names import listing
from cytosift.cohort.cohort import Cohort
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import GateError, note
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import Membership
from cytosift.gates.tree import GateTree
from cytosift.gating import populations as choice
from cytosift.gating.boundaries.method import BoundaryMethod
from cytosift.gating.method import Calls, Memo, ScoredEstimate, TrainingSet
from cytosift.gating.panel_model import METHODS, PanelModel, matched_value
from cytosift.gating.result import Estimate
from cytosift.gating.review import Review
from cytosift.gating.training_set import first_pass
from cytosift.prepare.panel import check_widths, lacking
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag
from cytosift.qc.value_range import ValueRange


class Settings(NamedTuple):
    """As `GateEnsemble` has them."""

    method: str
    markers: Sequence[str] | None
    transform: str | float | None
    match: str | None
    parent: str | None
    seed: int


class Placement(NamedTuple):
    """A sample's tree with its masks, what is known of each new gate, and the nearest samples."""

    tree: GateTree
    masks: PackedMasks
    estimates: dict[str, Estimate]
    nearest: dict[str, float]


@dataclass(frozen=True, eq=False)
class LabelledModel:
    """`populations` are counted. `groups` also hold their `parents`, except the drawn ones."""

    settings: Settings
    populations: list[str]
    parents: dict[str, str]
    groups: list[PanelModel]

    @classmethod
    def fit(
        cls,
        cohort: Cohort,
        headers: Sequence[Header],
        wanted: Sequence[str],
        settings: Settings,
        memo: Memo | None = None,
        drawn: Collection[str] = (),
        named: bool = False,
    ) -> "LabelledModel":
        """Learn the `wanted` populations.

        Those in `drawn` come from another model, and may serve as parents. An empty population
        is an error if the user `named` the populations, and is left out otherwise.
        """
        parents = _parents(wanted, headers, settings)
        learned = [n for n in dict.fromkeys([*wanted, *parents.values()]) if n not in drawn]
        trainings = [
            _first_pass(cohort, headers, names, parents, settings, memo)
            for names in choice.by_markers(learned, headers, settings.markers)
        ]
        held = _held(trainings, named, bool(drawn))
        by_name = {header.name: header for header in headers}
        groups = [
            _learn(t.only(held), by_name, settings) for t in trainings if held & {*t.populations}
        ]
        parents = {n: p for n, p in parents.items() if n in held and (p in held or p in drawn)}
        return cls(settings, [name for name in wanted if name in held], parents, groups)

    @property
    def markers(self) -> dict[str, tuple[str, ...]]:
        """The markers that each population needs."""
        return {name: g.preparation.markers for g in self.groups for name in g.populations}

    def rules(self) -> list[tuple[str, str]]:
        """Each population, and its boundary in words. The published method has none."""
        return [
            row
            for group in self.groups
            if isinstance(group.method, BoundaryMethod)
            for row in zip(group.populations, group.method.rules(group.preparation), strict=True)
        ]

    def countable(self, header: Header) -> list[str]:
        """Where training's panels differed, no one panel need serve every population."""
        if len(self.groups) == 1:
            return self.populations
        lacks = {
            p: lacking(g.preparation.features, header) for g in self.groups for p in g.populations
        }
        return choice.countable(self.populations, self.parents, lacks)

    def place(
        self,
        sample: Sample,
        wanted: Sequence[str],
        above: Iterable[Gate] = (),
        corrections: Iterable[Gate] = (),
        shared: GateTree | None = None,
    ) -> Placement:
        """Add the `wanted` populations and their ancestors to the gates `above`.

        A gate among the `corrections`, or else in `shared`, replaces the one at its path.
        """
        if self.settings.markers is None:
            check_widths([sample.markers, *(group.preparation.markers for group in self.groups)])
        needed = [old for name in wanted for old in choice.lineage(name, self.parents)[::-1]]
        calls: dict[str, Calls] = {}
        flags: dict[str, list[Flag]] = {}
        nearest: dict[str, float] = {}
        for group in self.groups:
            if {*group.populations} & {*needed}:
                prediction, raised = group.predict(sample, self.settings.match, self.settings.seed)
                calls.update(zip(group.populations, prediction.calls, strict=True))
                flags.update(zip(group.populations, raised, strict=True))
                names = (group.samples[i] for i in prediction.neighbors)
                nearest = nearest or dict(zip(names, prediction.divergences.tolist(), strict=True))
        gates = list(above)
        paths = {gate.name: gate.path for gate in gates if not gate.helper}
        fixed = {gate.path: gate for gate in (*(shared.gates if shared else ()), *corrections)}
        own = [name for name in dict.fromkeys(needed) if name in calls]
        for name in own:
            parent = self.parents.get(name)
            path = paths[name] = (*(paths[parent] if parent else ()), name)
            mask = np.zeros(len(sample.events), bool)
            mask[calls[name].called] = True
            gates.append(fixed.get(path) or Gate(name, path, (), Membership.of(mask)))
            if parent in calls:
                calls[name] = calls[name].within(calls[parent])
        tree = GateTree(gates)
        masks = evaluate(tree.gates, sample.header, sample.events)[0]
        estimates: dict[str, Estimate] = {
            name: ScoredEstimate(calls[name], masks.events, flags[name]) for name in own
        }
        return Placement(tree, masks, estimates, nearest)

    def state(self) -> dict[str, Any]:
        groups = [group.state() for group in self.groups]
        return {"populations": self.populations, "parents": self.parents, "groups": groups}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], settings: Settings) -> "LabelledModel":
        """`populations` and `parents` may also list those of another model."""
        groups = [PanelModel.from_state(group, settings.method) for group in state["groups"]]
        own = {name for group in groups for name in group.populations}
        parents = {name: parent for name, parent in state["parents"].items() if name in own}
        return cls(
            settings, [name for name in state["populations"] if name in own], parents, groups
        )


def _parents(
    wanted: Sequence[str], headers: Sequence[Header], settings: Settings
) -> dict[str, str]:
    if settings.parent is not None:
        parent = choice.resolve(settings.parent, choice.known_populations(headers))
        return {name: parent for name in wanted if name != parent}
    # The published method finds at most 20,000 events a member, too few for most parents.
    return {} if settings.method == "paper" else choice.common_parents(wanted, headers)


def _first_pass(
    cohort: Cohort,
    headers: Sequence[Header],
    names: tuple[str, ...],
    parents: Mapping[str, str],
    settings: Settings,
    memo: Memo | None,
) -> TrainingSet:
    rows = [i for i, header in enumerate(headers) if any(map(header.gated, names))]
    gated = [headers[i] for i in rows]
    required = choice.drawn_on(names, gated)
    paper = settings.method == "paper"
    preparation = Preparation.plan(gated, settings.markers, settings.transform, required, paper)
    groups = None
    if settings.match is not None:
        values = [matched_value(header, settings.match) for header in gated]
        groups = np.unique(values, return_inverse=True)[1]
    entries = [cohort.entries[i] for i in rows]
    return first_pass(entries, preparation, names, parents, groups, settings.seed, memo)


def _held(trainings: Sequence[TrainingSet], named: bool, others: bool) -> set[str]:
    """The populations that have events to learn from."""
    totals = {
        name: counts.max()
        for training in trainings
        for name, counts in zip(training.populations, training.counts.T, strict=True)
    }
    empty = [name for name, most in totals.items() if most == 0]
    if empty:
        cause = f"No training sample has an event in {listing(map(repr, empty))}."
        if named or (len(empty) == len(totals) and not others):
            raise GateError(f"{cause} Add a sample that has, or choose other populations.")
        note(f"{cause} It is left out.")
    return set(totals) - set(empty)


def _learn(training: TrainingSet, headers: Mapping[str, Header], settings: Settings) -> PanelModel:
    samples = tuple(entry.name for entry in training.entries)
    # One sample on another scale would spoil what all the others teach. A dim one is allowed.
    scale = ValueRange.of(training.subsamples)
    for name, subsample in zip(samples, training.subsamples, strict=True):
        scale.check(headers[name], training.preparation, subsample, may_be_dim=True)
    match = settings.match
    return PanelModel(
        training.populations,
        samples,
        tuple(matched_value(headers[name], match) for name in samples if match),
        training.preparation,
        scale,
        Review.of(training),
        METHODS[settings.method].fit(training),
    )
