"""One file of `predict` with a gating model, from its events to its outputs."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from cytosift._util.names import listing
from cytosift._util.writing import atomic_path
from cytosift.assay.subsets import subset_gates
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.errors import GateError, keep_notes, note
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import GatePath, Membership
from cytosift.gates.stored import StoredGates
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.result import GatingResult
from cytosift.io.flowjo.writer import WorkspacePart, workspace_part
from cytosift.io.gatingml.writer import GatingMLPlan
from cytosift.qc.flags import review_text
from cytosift.runs.corrections.given import with_gates_as_written
from cytosift.runs.labelling import write_labels
from cytosift.runs.reporting import record_plots
from cytosift.runs.store.records import digest
from cytosift.runs.store.resume import Task

GATING_ML = "gates/{}.xml"


class OwnGates(msgspec.Struct, frozen=True):
    """What one sample gets in place of the model's gates.

    Attributes
    ----------
    shared
        Its group's gates.
    labelled
        It is a training sample, and its gate files are to be read.
    """

    corrections: Sequence[Gate] = ()
    shared: StoredGates | None = None
    labelled: bool = False


def gate_sample(
    model: GateEnsemble, combine: Sequence[Sequence[str]], task: Task
) -> dict[str, Any]:
    """Write one sample's outputs, and return what the summaries need of it."""
    own: OwnGates = task.own
    sample = task.entry.load(gates=False)
    manual = _manual_gates(model, sample, task.entry if own.labelled else None)
    personal = manual | {gate.path: gate for gate in own.corrections}
    shared = GateTree(own.shared.restored()) if own.shared else None
    result = model.predict(sample, corrections=personal.values(), shared=shared)
    paths = {gate.path for gate in result.gate_tree.gates}
    corrected = frozenset(gate.path for gate in own.corrections) & paths
    if unused := [gate.name for gate in own.corrections if gate.path not in paths]:
        note(f"{sample.source}: the model no longer has the corrected gates {listing(unused)}.")
    learned = set(result.gate_tree)
    for names in combine:
        result = _with_subsets(result, names, sample)
    rows = result.count_rows()
    sources = replace(result, corrected=corrected).sources
    tree, by_hand = result.gate_tree, manual.keys() - corrected
    for row in rows:
        name = row["population"]
        # A Boolean subset of manual gates is as manual as they are.
        is_subset = by_hand and name not in learned
        parts = _made_of(tree[name], tree) if is_subset else []
        drawn = {part.path for part in parts if not part.operands}
        if row["source"] != sources[name] or (drawn and drawn <= by_hand):
            row["source"] = "manual"
    preparation = model.preparation_for(sample.header)
    record = write_labels(task, sample, result.packed, rows, result.flags, preparation)
    record["plots"] = record_plots(task, sample, result)
    record["workspace"] = _export(task, sample, result, corrected)
    record["corrected"] = sorted(corrected)
    record["unshared"] = _unshared(tree, personal, shared) if shared and personal else {}
    return record


def _made_of(gate: Gate, tree: GateTree) -> list[Gate]:
    """The gate, the gates that it combines, and its helpers; but not the populations above it."""
    paths = [path for path in gate.needs if path in gate.operands or tree[path].helper]
    return [gate, *(part for path in paths for part in _made_of(tree[path], tree))]


def _unshared(tree: GateTree, personal: Container[GatePath], shared: GateTree) -> dict[str, str]:
    """The populations in which a person's gates are not the group's, with a digest of those."""
    common = {gate.path: gate.shape for gate in shared.gates}
    own = {gate.path: gate.shape for gate in tree.gates if gate.path in personal}
    apart = {path: digest(shape) for path, shape in own.items() if shape != common.get(path)}
    found = {
        name: [apart[part.path] for part in _made_of(gate, tree) if part.path in apart]
        for name, gate in tree.items()
    }
    return {name: digest(shapes) for name, shapes in found.items() if shapes}


def _manual_gates(model: GateEnsemble, sample: Sample, entry: Entry | None) -> dict[GatePath, Gate]:
    """A training sample's. The model keeps those that were drawn, but no event's label."""
    drawn = model.manual_gates(sample)
    manual = {gate.path: gate for gate in (drawn.gates if drawn else ())}
    if entry is None:
        return manual
    tree = model.tree_for(sample.header)
    if all(gate.path in manual for gate in tree.values()):
        return manual
    labelled = entry.load()
    for name, gate in tree.items():
        if gate.path not in manual and labelled.gated(name):
            manual[gate.path] = Gate(name, gate.path, (), Membership.of(labelled.gate(name)))
    return manual


def _with_subsets(result: GatingResult, names: Sequence[str], sample: Sample) -> GatingResult:
    try:
        return result.with_gates(subset_gates(result.gate_tree, names), sample)
    except GateError:
        note(f"The subsets of {listing(names)} are not counted in a file that lacks one of them.")
        return result


def _export(
    task: Task, sample: Sample, result: GatingResult, corrected: Iterable[GatePath]
) -> WorkspacePart:
    """Write the sample's Gating-ML, and return its part of the workspace."""
    tree = result.gate_tree
    with atomic_path(task.path(GATING_ML)) as temporary:
        temporary.write_bytes(GatingMLPlan(tree, sample.header).text().encode())
    review = {name: review_text(flags) for name, flags in result.flags.items()}
    header = with_gates_as_written(replace(sample.header, path=None), tree, corrected)
    part = workspace_part(header, tree, result.packed.counts, review)
    if part.left_out:
        keep_notes([f"FlowJo has no shape for {listing(part.left_out, 10)}; give it labels/."])
    return part
