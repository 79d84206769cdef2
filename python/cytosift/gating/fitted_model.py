"""A fitted model's two parts, moved gates and learned boundaries, as one tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from cytosift._util.names import listing
from cytosift.assay.subsets import subset_gates
from cytosift.cohort.cohort import Cohort
from cytosift.data.conversion import as_sample
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import GateError, MarkerError, note
from cytosift.gates.gate import Gate
from cytosift.gates.tree import GateTree
from cytosift.gating import populations as choice
from cytosift.gating.drawn import together
from cytosift.gating.drawn.model import DrawnModel
from cytosift.gating.drawn.placement import Placement
from cytosift.gating.drawn.training import drawn_populations, shaped_populations, train
from cytosift.gating.drawn.trimming import may_overlap
from cytosift.gating.labelled.model import LabelledModel, Summary
from cytosift.gating.result import Estimate, GatingResult, Snapshot
from cytosift.gating.training import Memo, Settings
from cytosift.prepare.panel import panel_of
from cytosift.prepare.preparation import Preparation


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`populations` are counted. They were `named` by the user, or else are all that were gated."""

    populations: list[str]
    parents: dict[str, str]
    named: bool
    drawn: DrawnModel | None
    labelled: LabelledModel

    @classmethod
    def fit(
        cls, cohort: Cohort, asked: Sequence[str] | None, settings: Settings, memo: Memo | None
    ) -> "FittedModel":
        headers = cohort.headers()
        known = choice.known_populations(headers)
        wanted = choice.chosen(asked, known)
        by_file = shaped_populations(cohort.entries, headers, settings, memo)
        shaped = drawn_populations(headers, by_file, known)
        rest = [name for name in wanted if name not in shaped]
        if rest and settings.method == "copy":
            raise GateError(
                f"There is no shape to copy for {listing(rest, 10)}, which came as labels. Give a "
                "workspace or a gate file with shapes, or use the default method."
            )
        labelled = LabelledModel(settings, [], {}, [])
        if rest:
            named = asked is not None
            labelled = LabelledModel.fit(cohort, headers, rest, settings, memo, shaped, named)
        needed = [name for name in shaped if name in wanted or name in labelled.parents.values()]
        drawn = train(cohort.entries, headers, by_file, needed, settings, memo) if needed else None
        parents = dict(drawn.usual_tree.parents) if drawn else {}
        if drawn and settings.parent is not None:
            parent = choice.resolve(settings.parent, known)
            parents = {n: parent for n in needed if parent in choice.lineage(n, parents)[1:]}
        counted = [name for name in wanted if name in needed or name in labelled.populations]
        return cls(counted, parents | labelled.parents, asked is not None, drawn, labelled)

    def predict(
        self,
        sample: Sample,
        asked: Sequence[str] | None = None,
        corrections: Sequence[Gate] = (),
        shared: GateTree | None = None,
        combine: str | Sequence[str] | None = None,
    ) -> GatingResult:
        """As `GateEnsemble.predict`, for one sample."""
        # Estimates are computed later, when the user may have given the sample other events.
        sample = copy(sample)
        sample.markers, sample.channels = list(sample.markers), list(sample.channels)
        again = partial(self.predict, sample, asked, corrections, shared, combine)
        moved, learned, left_out = self.countable(sample.header, asked)
        wanted = [name for name in self._wanted(asked) if name in moved or name in learned]
        if left_out and (asked is not None or not wanted):
            raise MarkerError(
                f"{sample.source} lacks a marker. {_causes(left_out)} It has "
                f"{listing(panel_of(sample.header), 100)}. Rename a channel that is that marker."
            )
        if left_out:
            note(f"Not counted in samples that lack a marker. {_causes(left_out)}")
        above: list[Gate] = []
        estimates: dict[str, Estimate] = {}
        nearest: dict[str, float] = {}
        if self.drawn and moved:
            found, own = self.drawn.predict(sample, moved, corrections, shared)
            above, masks = found.placement.gates, found.masks
            nearest = self.drawn.nearest(found.placement)
            estimates |= own
        if learned:
            tree, masks, more, others = self.labelled.place(
                sample, learned, above, corrections, shared
            )
            estimates, nearest = estimates | more, nearest or others
        else:
            tree = GateTree(above)
        corrected = frozenset(gate.path for gate in corrections)
        within = self.parents if self.labelled.settings.parent is not None else {}
        result = GatingResult(
            sample.name,
            sample.metadata,
            wanted,
            tree,
            masks,
            estimates,
            nearest,
            corrected,
            within,
            left_out,
            Snapshot.of(sample, again),
        )
        return result.with_gates(subset_gates(tree, combine), sample) if combine else result

    def countable(
        self, header: Header, asked: Sequence[str] | None = None
    ) -> tuple[list[str], list[str], dict[str, str]]:
        """The drawn and the labelled populations to place, and why any other is left out."""
        wanted = self._wanted(asked)
        learned = [name for name in wanted if name in self.labelled.populations]
        if learned and asked is None and not self.named:
            learned = self.labelled.countable(header)
        if not self.drawn:
            return [], learned, {}
        lines = {name: choice.lineage(name, self.labelled.parents) for name in learned}
        needed = dict.fromkeys([*wanted, *(line[-1] for line in lines.values())])
        moved = [name for name in needed if name in self.drawn.populations]
        left_out = dict(self.drawn.panel_tree(header, moved).left_out)
        for name, line in lines.items():
            if line[-1] in left_out:
                left_out[name] = f"it lies within {line[-1]}"
        moved, learned = (
            [name for name in own if name not in left_out] for own in (moved, learned)
        )
        return moved, learned, left_out

    def shared_gates(self, samples: Iterable[Sample], controls: Iterable[Sample]) -> GateTree:
        """As `GateEnsemble.shared_gates`."""
        # A second pass would find a generator empty, and leave exclusive gates overlapping.
        samples, controls = (list(t) if isinstance(t, Iterator) else t for t in (samples, controls))
        groups: tuple[list[Placement], list[Placement]] = [], []
        summaries: tuple[list[Summary], list[Summary]] = [], []
        for placed, outlines, tubes in zip(groups, summaries, (samples, controls), strict=True):
            for tube in map(as_sample, tubes):
                moved, learned, _ = self.countable(tube.header)
                above = []
                if self.drawn and moved:
                    placed.append(self.drawn.place(tube, moved, is_control=tubes is controls))
                    above = placed[-1].gates
                if learned:
                    outlines.append(self.labelled.summarize(tube, above))
        drawn = together.shared_gates(*groups) if any(groups) else []
        common = GateTree(drawn)
        if any(may_overlap(tube.sharing(common)) for tube in chain(*groups)):
            for tube in map(as_sample, chain(samples, controls)):
                if self.drawn and (moved := self.countable(tube.header)[0]):
                    drawn = self.drawn.trimmed(tube, moved, drawn)
        return GateTree([*drawn, *self.labelled.shared_gates(*summaries, drawn)])

    def tree_for(self, header: Header) -> GateTree:
        moved, learned, _ = self.countable(header)
        gates = []
        if self.drawn and moved:
            gates = [own.choices[0] for own in self.drawn.panel_tree(header, moved).gates]
        return GateTree([*gates, *self.labelled.gates_for(header, learned, gates)])

    def preparation_for(self, header: Header) -> Preparation:
        if self.drawn:
            return self.drawn.checks.preparation_for(header)
        return self.labelled.preparation_for(header)

    @property
    def markers(self) -> dict[str, tuple[str, ...]]:
        return (self.drawn.markers if self.drawn else {}) | self.labelled.markers

    @property
    def training_samples(self) -> list[str]:
        drawn = [file.name for file in self.drawn.files] if self.drawn else []
        return list(dict.fromkeys([*drawn, *(s for g in self.labelled.groups for s in g.samples)]))

    def rules(self) -> list[tuple[str, str]]:
        return (self.drawn.rules() if self.drawn else []) + self.labelled.rules()

    def state(self) -> dict[str, Any]:
        own = {"populations": self.populations, "parents": self.parents}
        return self.labelled.state() | own | {"drawn": self.drawn and self.drawn.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], settings: Settings, named: bool) -> "FittedModel":
        moving = settings.method != "copy"
        drawn = state["drawn"] and DrawnModel.from_state(state["drawn"], moving, settings.match)
        labelled = LabelledModel.from_state(state, settings)
        return cls(list(state["populations"]), dict(state["parents"]), named, drawn, labelled)

    def _wanted(self, asked: Sequence[str] | None) -> list[str]:
        if asked is None:
            return self.populations
        return choice.chosen(asked, self.populations)


def _causes(left_out: Mapping[str, str]) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, cause in left_out.items():
        by_cause.setdefault(cause, []).append(name)
    return " ".join(f"{listing(names, 10)}: {cause}." for cause, names in by_cause.items())
