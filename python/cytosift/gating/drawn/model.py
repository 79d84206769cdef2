"""The model of the gates that have shapes: the gated files, and how well they agree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import msgspec

from cytosift._util.sampling import fingerprint
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate, evaluate_changes
from cytosift.gates.shapes import Boolean, GatePath, Rectangle
from cytosift.gates.stored import StoredGates
from cytosift.gates.tree import GateTree
from cytosift.gating.drawn.assessment import Assessment
from cytosift.gating.drawn.axes import SharedAxis, in_sample
from cytosift.gating.drawn.drawings import Drawings
from cytosift.gating.drawn.estimates import GateReview, MovedEstimate
from cytosift.gating.drawn.gated_file import GatedFile
from cytosift.gating.drawn.panel_gates import panel_gates
from cytosift.gating.drawn.panel_tree import PanelTree
from cytosift.gating.drawn.placement import Placement
from cytosift.gating.drawn.projection import shaped_like
from cytosift.gating.drawn.sample_checks import SampleChecks
from cytosift.gating.drawn.trimming import kept_apart
from cytosift.gating.training import matched_value
from cytosift.prepare.compensation import matrix_for
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag

_NEIGHBORS, _MOST_PANELS, _MOST_TRIMS = 50, 32, 8


@dataclass(frozen=True, eq=False)
class DrawnModel:
    """
    Attributes
    ----------
    populations
        All that it can count, the ancestors of the wanted ones too.
    moving
        If not, it copies the nearest file's gates.
    match
        The metadata column by which gated files are preferred.
    stretches
        Per population, as `uncertainty.stretches` gives them.
    backgrounds
        Per population, the share of events that it holds where it is absent, and the deviation.
    """

    populations: list[str]
    moving: bool
    match: str | None
    axes: list[SharedAxis]
    files: list[GatedFile]
    checks: SampleChecks
    stretches: dict[str, float] = field(default_factory=lambda: {"": 1.0})
    backgrounds: dict[str, list[float]] = field(default_factory=dict)

    @cached_property
    def drawings(self) -> Drawings:
        return Drawings(self.files, self.populations)

    @cached_property
    def _panel_trees(self) -> dict[object, PanelTree]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def panel_tree(
        self, header: Header, wanted: Sequence[str], like: int | None = None
    ) -> PanelTree:
        matrix = matrix_for(header, self.checks.preparation.overrides)[0]
        own = matrix == (header.compensation or header.spillover)
        key = header.channels, header.markers, None if own else matrix, tuple(wanted), like
        if (found := self._panel_trees.get(key)) is None:
            if len(self._panel_trees) >= _MOST_PANELS:
                self._panel_trees.clear()
            axes = in_sample(self.axes, header, matrix)
            gates, left_out = panel_gates(self.drawings, self.axes, axes, wanted, like)
            found = PanelTree(self.files, self.axes, axes, gates, left_out)
            self._panel_trees[key] = found
        return found

    def place(
        self,
        sample: Sample,
        wanted: Sequence[str],
        fixed: Mapping[GatePath, Gate] | None = None,
        without: int | None = None,
        *,
        moving: bool = True,
        is_control: bool = False,
    ) -> Placement:
        """The `wanted` populations that this sample's panel allows, and the gates above them.

        `fixed` gates are used as they are. The gated file `without` is left out where it can be.
        """
        header = sample.header
        if not header.n_events:
            raise DataError(f"{header.source} holds no events. Leave it out.")
        preferred = [True] * len(self.files)
        if self.match is not None:
            value = matched_value(header, self.match)
            preferred = [file.matched == value for file in self.files]
        if without is not None:
            preferred[without] = False
            if not any(preferred):
                preferred = [number != without for number in range(len(self.files))]
        panel_tree = self.panel_tree(header, wanted)
        if fixed and fixed.keys() - {own.choices[0].path for own in panel_tree.gates}:
            # These may be a gated file's own gates, in a tree that is not the usual one.
            whole = [n for n, file in enumerate(self.files) if file.paths <= fixed.keys()]
            if whole:
                like = max(whole, key=lambda n: len(self.files[n].gates))
                panel_tree = self.panel_tree(header, wanted, like)
        return Placement.of(
            panel_tree, sample, fixed or {}, preferred, moving and self.moving, is_control
        )

    def predict(
        self,
        sample: Sample,
        wanted: Sequence[str],
        corrections: Iterable[Gate] = (),
        shared: GateTree | None = None,
    ) -> tuple[Assessment, dict[str, MovedEstimate]]:
        """A gate among the `corrections`, or else in `shared`, replaces the one at its path."""
        corrected = {gate.path: gate for gate in corrections}
        if shared is None:
            placement = self.place(sample, wanted, corrected)
        else:
            given = {(gate.path, gate.markers) for gate in shared.gates}
            usual = (own.choices[0] for own in self.panel_tree(sample.header, wanted).gates)
            moving = any((g.path, g.markers) not in given for g in usual if g.dimensions)
            placement = self.place(sample, wanted, corrected, moving=moving).sharing(shared)
        scale_flags = self.checks.check_scale(sample)
        assessment = self.assess(sample, placement)
        review = GateReview(assessment, partial(self._sample_flags, sample, scale_flags))
        return assessment, {
            gate.name: MovedEstimate(assessment, review, gate, self.backgrounds.get(gate.name))
            for gate in assessment.placement.gates
            if not gate.helper
        }

    def assess(self, sample: Sample, placement: Placement) -> Assessment:
        """Applies the gates to all the events, and trims exclusive gates that share some."""
        binding = placement.panel_tree.binding(placement.header, placement.gates)
        masks, finite = evaluate(placement.gates, placement.header, sample.events, binding)
        if not finite:
            self._refuse_values(sample, placement)
        for _ in range(_MOST_TRIMS):
            if not (trimmed := kept_apart(placement, sample, masks)):
                break
            placement = placement.replacing(trimmed)
            masks = evaluate_changes(placement.gates, trimmed, masks, sample.header, sample.events)
        return Assessment(sample, placement, masks, self.stretches)

    def trimmed(self, sample: Sample, wanted: Sequence[str], shared: list[Gate]) -> list[Gate]:
        """A group's `shared` gates, drawn back where exclusive ones share events in this tube."""
        before = self.place(sample, wanted, moving=False).sharing(GateTree(shared))
        pairs = zip(before.gates, self.assess(sample, before).placement.gates, strict=True)
        changed = {(new.path, new.markers): new for old, new in pairs if new != old}
        return [
            shaped_like(gate, new) if (new := changed.get((gate.path, gate.markers))) else gate
            for gate in shared
        ]

    def nearest(self, placement: Placement) -> dict[str, float]:
        """The gated files with their distances, nearest first."""
        pairs = list(zip(self.files, placement.distances, strict=True))
        if self.match is not None:
            value = matched_value(placement.header, self.match)
            pairs = [pair for pair in pairs if pair[0].matched == value] or pairs
        pairs.sort(key=lambda pair: pair[1])
        return {file.name: distance for file, distance in pairs[:_NEIGHBORS]}

    def manual_gates(self, sample: Sample) -> GateTree | None:
        own = fingerprint(sample.events)
        same = [file for file in self.files if file.fingerprint == own]
        # Two people may have gated one file, under two names.
        same = [file for file in same if file.name == sample.name] or same
        return GateTree(same[0].gates) if same else None

    @cached_property
    def usual_tree(self) -> GateTree:
        """The unmoved gates of a file that has every marker."""
        axes = [axis.spellings[0] for axis in self.axes]
        gates = panel_gates(self.drawings, self.axes, axes, self.populations)[0]
        return GateTree(own.choices[0] for own in gates)

    @cached_property
    def markers(self) -> dict[str, tuple[str, ...]]:
        """Those that each population and its ancestors are drawn on."""
        needs: dict[GatePath, dict[str, None]] = {}
        for gate in self.usual_tree.gates:
            older = (marker for path in gate.needs for marker in needs[path])
            needs[gate.path] = dict.fromkeys([*older, *(d.label for d in gate.dimensions)])
        return {name: tuple(needs[gate.path]) for name, gate in self.usual_tree.items()}

    def rules(self) -> list[tuple[str, str]]:
        """Each population, and its gate in words."""
        tree, rules = self.usual_tree, []
        for name, gate in tree.items():
            drawings = self.drawings[name]
            if -1 in drawings[0].axes:
                rule = "the stretches of time in which the flow is steady"
            elif isinstance(shape := gate.shape, Boolean):
                parts = [tree[path].name for path in shape.operands]
                parts += [f"not {tree[path].name}" for path in shape.complements]
                rule = f" {shape.operator} ".join(parts)
            else:
                rule = f"{gate.kind} on {' and '.join(d.label for d in gate.dimensions)}"
                rule += f", from {len(drawings)} of {len(self.files)} gated files"
            rules.append((name, rule if gate.inside else f"outside: {rule}"))
        return rules

    def state(self) -> dict[str, Any]:
        holders = [Gate("", (), tuple(axis.spellings), Rectangle(())) for axis in self.axes]
        return {
            "populations": self.populations,
            "axes": msgspec.to_builtins(StoredGates.of(holders)),
            "files": [file.state() for file in self.files],
            "screening": self.checks.state(),
            "stretches": self.stretches,
            "backgrounds": self.backgrounds,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], moving: bool, match: str | None) -> "DrawnModel":
        holders = msgspec.convert(state["axes"], StoredGates).restored()
        return cls(
            list(state["populations"]),
            moving,
            match,
            [SharedAxis(list(holder.dimensions)) for holder in holders],
            [GatedFile.from_state(file) for file in state["files"]],
            SampleChecks.from_state(state["screening"]),
            dict(state["stretches"]),
            dict(state["backgrounds"]),
        )

    def _sample_flags(self, sample: Sample, scale_flags: Sequence[Flag]) -> list[Flag]:
        flags, header = [*scale_flags, *self.checks.flags(sample)], sample.header
        if self.match and matched_value(header, self.match) not in {f.matched for f in self.files}:
            text = f"no training sample has {self.match} {header.metadata[self.match]}"
            flags.append(Flag("unmatched", text))
        return flags

    def _refuse_values(self, sample: Sample, placement: Placement) -> None:
        markers = list(dict.fromkeys(axis.detector for axis in placement.panel_tree.axes if axis))
        Preparation.plan([sample.header], markers, "none").apply(sample)
        raise DataError(
            f"{sample.source}: some gated values are NaN or infinite. Remove those events."
        )
