"""The populations that are learned from labels: their hierarchy, their models and their gates."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cytosift._parallel.resources import job
from cytosift.cohort.cohort import Cohort
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.gating import populations as choice
from cytosift.gating.boundaries.method import BoundaryMethod
from cytosift.gating.boundaries.shapes import Outline
from cytosift.gating.labelled.assessment import Assessment, ScoredEstimate
from cytosift.gating.labelled.method import Prediction
from cytosift.gating.labelled.panel_model import PanelModel, SampleReview
from cytosift.gating.labelled.scoring import Scorer
from cytosift.gating.labelled.training import learn
from cytosift.gating.labelled.tree import GrowingTree, as_outline
from cytosift.gating.result import Estimate
from cytosift.gating.training import Memo, Settings
from cytosift.prepare.panel import check_widths, lacking
from cytosift.prepare.preparation import Preparation

Summary = dict[str, Outline]
"""The edges of each population that has a shape, as they lie in one sample."""
Predictions = Mapping[PanelModel, tuple[Prediction, SampleReview]]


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
        return cls(settings, *learn(cohort, headers, wanted, settings, memo, drawn, named))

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

    def preparation_for(self, header: Header) -> Preparation:
        """That of the most populations, among those whose markers a file has."""
        usable = [g for g in self.groups if not lacking(g.preparation.features, header)]
        return max(usable or self.groups, key=lambda group: len(group.populations)).preparation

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
        grown = GrowingTree(sample, above, shared.gates if shared else (), corrections)
        needed = self._with_ancestors(wanted, grown.masks)
        predictions = self._predict(sample, needed)
        reviews = {name: predictions[self._group[name]][1] for name in needed}
        assessment = Assessment(self._grow(grown, predictions, needed), reviews, job().threads)
        estimates: dict[str, Estimate] = {name: ScoredEstimate(assessment, name) for name in needed}
        nearest = {}
        for group, (prediction, _) in list(predictions.items())[:1]:
            names = (group.samples[i] for i in prediction.neighbors)
            nearest = dict(zip(names, prediction.divergences.tolist(), strict=True))
        return Placement(*grown.finish(needed), estimates, nearest)

    def summarize(self, sample: Sample, above: Iterable[Gate] = ()) -> Summary:
        """What `shared_gates` needs of one sample: its own thresholds, and none of its events."""
        grown = GrowingTree(sample, above, (), ())
        needed = self._with_ancestors(self.countable(sample.header), grown.masks)
        found = self._grow(grown, self._predict(sample, needed), needed).found
        return {name: own.outline for name, own in found.items() if own.outline}

    def shared_gates(
        self,
        samples: Sequence[Summary],
        controls: Sequence[Summary] = (),
        above: Iterable[Gate] = (),
    ) -> list[Gate]:
        """One set of gates for several samples, to go below the gates `above`.

        They lie at the mean thresholds of the `controls`, or without any, of the `samples`. A
        population that has no shape is left out with all below it, and is found in each sample.
        """
        outlines = {}
        for name in self._group:
            own = [
                [summary[name] for summary in part if name in summary]
                for part in (controls, samples)
            ]
            if own[0] or own[1]:
                outlines[name] = Outline.mean(own[0] or own[1])
        return self._gates(outlines, above)

    def gates_for(
        self, header: Header, wanted: Sequence[str], above: Iterable[Gate] = ()
    ) -> list[Gate]:
        """Every gate that `place` may add for a file, as it lies in the average training sample.

        A population that has no shape is a mask of no events.
        """
        outlines = {}
        for name in self._with_ancestors(wanted, {*self.parents.values()}):
            group, method = self._group[name], self._group[name].method
            outlines[name] = (
                method.usual_outline(group.numbers[name], group.preparation, header)
                if isinstance(method, BoundaryMethod)
                else None
            )
        gates = self._gates(outlines, above)
        exclusive = {n for name, rivals in self._rivals.items() for r in rivals for n in (name, r)}
        inner = (gate for gate in gates if gate.name in exclusive and outlines[gate.name])
        return gates + [as_outline(gate) for gate in inner]

    def _gates(self, outlines: Mapping[str, Outline | None], above: Iterable[Gate]) -> list[Gate]:
        paths: dict[str | None, GatePath] = {g.name: g.path for g in above if not g.helper}
        paths[None], gates = (), []
        for name in sorted(outlines, key=self._depth):
            if (start := paths.get(self.parents.get(name))) is not None:
                mask = Gate(name, (*start, name), (), Membership(b"", 0))
                gates += outline.gates(name, start) if (outline := outlines[name]) else [mask]
                paths[name] = gates[-1].path
        return gates

    def _predict(self, sample: Sample, names: Sequence[str]) -> Predictions:
        if self.settings.markers is None:
            check_widths([sample.markers, *(group.preparation.markers for group in self.groups)])
        groups = (group for group in self.groups if {*group.populations} & {*names})
        return {g: g.predict(sample, self.settings.match, self.settings.draw_seed) for g in groups}

    def _grow(self, grown: GrowingTree, predictions: Predictions, names: Sequence[str]) -> Scorer:
        """Place the populations, each after its parent and its rivals."""
        families: dict[tuple[str | None, PanelModel], list[str]] = {}
        for name in sorted(_after_rivals(names, self._rivals), key=self._depth):
            families.setdefault((self.parents.get(name), self._group[name]), []).append(name)
        scorer = Scorer(grown.sample, self.parents, grown.masks)
        for (parent, group), siblings in families.items():
            numbers = [group.numbers[name] for name in siblings]
            found = predictions[group][0].find(numbers, grown.masks[parent] if parent else None)
            scorer.found.update(zip(siblings, found, strict=True))
            called = scorer.called([n for n in siblings if scorer.found[n].outline is None])
            shapes = {name: scorer.found[name].outline or called[name] for name in siblings}
            grown.add(shapes, parent, self._rivals)
        return scorer

    def _with_ancestors(self, names: Sequence[str], drawn: Container[str]) -> list[str]:
        """Parents come first. Those below a drawn gate that the tree lacks are left out."""
        lines = (choice.lineage(name, self.parents)[::-1] for name in names)
        rooted = (line for line in lines if line[0] in self._group or line[0] in drawn)
        return list(dict.fromkeys(name for line in rooted for name in line if name in self._group))

    def _depth(self, name: str) -> int:
        return len(choice.lineage(name, self.parents))

    @cached_property
    def _group(self) -> dict[str, PanelModel]:
        return {name: group for group in self.groups for name in group.populations}

    @cached_property
    def _rivals(self) -> dict[str, list[str]]:
        return {name: group.rivals(name) for name, group in self._group.items()}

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


def _after_rivals(names: Iterable[str], rivals: Mapping[str, Sequence[str]]) -> list[str]:
    """The populations and their rivals, each after its own."""
    ordered: dict[str, None] = {}

    def add(name: str) -> None:
        if name not in ordered:
            for rival in rivals[name]:
                add(rival)
            ordered[name] = None

    for name in names:
        add(name)
    return list(ordered)
