"""Corrected samples as training samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from cytosift._parallel.mapping import map_samples
from cytosift._util.names import listing
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import note
from cytosift.gates.gate import Gate, with_needs
from cytosift.gates.shapes import GatePath
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.io.corrections import read_corrections
from cytosift.runs.corrections.given import is_workspace, read_given
from cytosift.runs.inputs import Inputs, Reading


@dataclass(frozen=True, eq=False)
class CorrectedGates:
    """A sample's corrected gates, and those that they rest on.

    Attributes
    ----------
    drawn
        Whether the model learns from shapes. If not, these give it only labels.
    """

    path: Path
    tree: GateTree
    drawn: bool

    def describe(self, header: Header) -> Header:
        populations = tuple(dict.fromkeys([*header.populations, *self.tree]))
        return replace(header, populations=populations, gate_tree=self._with_own(header))

    def attach(self, sample: Sample) -> None:
        sample.gate_tree = self._with_own(sample.header)
        sample.gates |= (sample.gate_tree if self.drawn else self.tree).apply(sample)

    def _with_own(self, header: Header) -> GateTree | None:
        if not self.drawn:
            return header.gate_tree
        gates = {gate.path: gate for gate in (header.gate_tree.gates if header.gate_tree else ())}
        for gate in self.tree.gates:
            if not gate.from_template or gate.path not in gates:
                gates[gate.path] = gate
        return GateTree(gates.values())


def with_corrections(model: GateEnsemble, inputs: Inputs, files: Sequence[Path]) -> Cohort:
    """The `inputs` that `model` was fitted to, and the samples that the `files` correct."""
    cohort, candidates = inputs.cohort, _candidates(inputs, files)
    corrected: dict[Entry, dict[GatePath, Gate]] = {}
    for path in files:
        for entry, own in read_given(path, model, candidates).items():
            corrected.setdefault(entry, {}).update((g.path, g) for g in (*own.earlier, *own.gates))
    drawn = any(header.gate_tree for header in cohort.headers())
    trees = map_samples(partial(_corrected_tree, model), corrected.items(), "Correcting")
    entries = {entry: entry for entry in cohort.entries}
    for entry, tree in zip(corrected, trees, strict=True):
        entries[entry] = replace(
            entry, gates=(*entry.gates, CorrectedGates(files[-1], tree, drawn))
        )
    if corrected:
        note(f"Also learning from the corrections of {listing(e.name for e in corrected)}.")
    return Cohort(entries.values())


def _candidates(inputs: Inputs, files: Sequence[Path]) -> list[Entry]:
    """The inputs, and the further samples that the corrections name, where those say they are."""
    entries = {entry.name: entry for entry in inputs.cohort.entries}
    given = inputs.reading
    options = Reading(compensation=given.get("compensation"), rename=given.get("rename"))
    options["metadata"] = given.get("metadata")
    for path in files:
        if is_workspace(path):
            named = Cohort.open(path, **options).entries
        else:
            saved = read_corrections(path).items()
            places = {n: s.file for n, s in saved if s.gates and s.file and n not in entries}
            named = Cohort.open(places, **options).entries if places else []
        entries = {entry.name: replace(entry, gates=()) for entry in named} | entries
    return list(entries.values())


def _corrected_tree(model: GateEnsemble, item: tuple[Entry, Mapping[GatePath, Gate]]) -> GateTree:
    """The gates above a corrected one are the model's own, and so count as unchecked."""
    entry, corrected = item
    tree = model.predict(entry.load(gates=False), corrections=corrected.values()).gate_tree
    # The person saw the other gates of a plot too, and they may share an edge with theirs.
    plots = {(gate.parent, gate.markers) for gate in corrected.values() if gate.markers}
    needed = {*corrected, *(g.path for g in tree.values() if (g.parent, g.markers) in plots)}
    for gate in tree.gates:
        # A population of a model that learned from labels lies below its helper gates.
        if gate.parent in needed and tree[gate.parent].helper:
            needed.add(gate.path)
    checked, needed = needed, with_needs(tree.gates, needed)
    return GateTree(
        msgspec.structs.replace(gate, from_template=gate.path not in checked)
        for gate in tree.gates
        if gate.path in needed
    )
