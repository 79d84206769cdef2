"""`predict` with a gating model: each sample's own gates, and the tables of the whole study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from cytosift._util.names import listing
from cytosift.assay.design import Design
from cytosift.assay.rows import RESPONSE_COLUMNS, detection_limits, response_rows
from cytosift.assay.subsets import gate_names, subset_gates
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.entry import Entry
from cytosift.errors import CytosiftError, GateError, keep_notes, note, recording_notes
from cytosift.gates.shapes import GatePath
from cytosift.gating.ensemble import GateEnsemble
from cytosift.io.flowjo.writer import WorkspacePart, join_workspace
from cytosift.runs.corrections.applied import Applied
from cytosift.runs.corrections.given import Corrections, as_paths, read_given
from cytosift.runs.gate_sample import GATING_ML, OwnGates, gate_sample
from cytosift.runs.inputs import Inputs
from cytosift.runs.labelling import SUMMARIES, RunResult, gather, metadata_of, write_tables
from cytosift.runs.reporting import GATES_PAGE, PLOTS
from cytosift.runs.store.resume import Run
from cytosift.runs.together import shared_gates

WORKSPACE, RESPONSES = "workspace.wsp", "responses.csv"
GATING_OUTPUTS = (GATING_ML, PLOTS)
GATING_SUMMARIES = (*SUMMARIES, WORKSPACE, RESPONSES, GATES_PAGE)


@dataclass(frozen=True)
class GatingOptions:
    """The options of `predict` for gates, checked before anything is written.

    Attributes
    ----------
    corrections
        Each file that was given, and what it corrects.
    labelled
        The training samples among the inputs that come with their gates.
    """

    corrections: dict[Path, dict[Entry, Corrections]]
    design: Design
    together: bool
    controlled: bool
    combine: list[list[str]]
    labelled: set[Entry]
    notes: list[str]

    @classmethod
    def of(
        cls,
        model: GateEnsemble,
        inputs: Inputs,
        corrections: PathLike | Sequence[PathLike] | None,
        together: str | None,
        control: str | None,
        combine: str | Sequence[str] | Sequence[Sequence[str]] | None,
    ) -> "GatingOptions":
        entries, trained_on = inputs.cohort.entries, set(model.training_samples_)
        design = Design.of(metadata_of(entries), together, control)
        subsets = _subsets(combine or ())
        for names in subsets:
            _check_subsets(model, names, entries)
        with recording_notes() as notes:
            for message in design.notes:
                note(message)
            given = {path: read_given(path, model, entries) for path in as_paths(corrections)}
        labelled = {entry for entry in entries if entry.name in trained_on}
        return cls(given, design, bool(together), bool(control), subsets, labelled, notes)


def gate_files(run: Run, model: GateEnsemble, options: GatingOptions) -> RunResult:
    """Gate each sample that needs it, and then write the workspace and the tables."""
    keep_notes(options.notes)
    applied = Applied(run)
    for path, given in options.corrections.items():
        applied.add(path, given)
        run.folder.take_as_corrections(path)
    corrected = applied.by_sample()
    shared = shared_gates(run, model, options.design) if options.together else {}
    own = {
        entry: OwnGates(corrected.get(entry, ()), shared.get(entry), entry in options.labelled)
        for entry in run.entries
    }
    run.do(partial(gate_sample, model, options.combine), "Predicting", own=own)
    # Before the workspace is replaced, which may be where the corrections came from.
    applied.save()
    placed = {e.name: run.result(e, _Gated).corrected for e in run.finished if e in corrected}
    run.provenance["corrections"] = applied.provenance(placed)
    if run.finished:
        with run.folder.publishing(WORKSPACE) as staged:
            join_workspace(staged, (_workspace_part(run, entry) for entry in run.finished))
    result = gather(run)
    if options.controlled:
        result = _with_responses(run, result, options.design)
    return write_tables(run, result)


class _Gated(msgspec.Struct):
    """The part of a sample's record that holds its gates."""

    workspace: WorkspacePart
    corrected: list[GatePath]


class _Unshared(msgspec.Struct):
    """The part of a sample's record that tells where it left its group's gates."""

    unshared: dict[str, str]


def _workspace_part(run: Run, entry: Entry) -> WorkspacePart:
    """A record holds no path, since the study may move."""
    part: WorkspacePart = run.result(entry, _Gated).workspace
    path = entry.sample.path if entry.sample else entry.path
    return msgspec.structs.replace(part, path=str(path.absolute()) if path else "")


def _with_responses(run: Run, result: RunResult, design: Design) -> RunResult:
    limits = detection_limits(result.count_rows, design)
    counts = [dict(row) for row in result.count_rows]
    for row in counts:
        if (key := (row["sample"], row["population"])) in limits:
            row["detection_limit"] = limits[key]
    metadata = metadata_of(run.entries)
    responses, notes = response_rows(counts, design, metadata)
    for message in notes:
        note(message)
    _flag_unlike_gates(run, responses, design)
    run.write_rows(RESPONSES, responses, RESPONSE_COLUMNS)
    return replace(result, count_rows=counts, response_rows=responses)


def _flag_unlike_gates(run: Run, responses: Sequence[dict[str, Any]], design: Design) -> None:
    """A person's gate holds in one tube alone, and so can make or hide a response."""
    gates = {entry.name: run.result(entry, _Unshared).unshared for entry in run.finished}
    controls = {name: group.controls for group in design.groups for name in group.samples}
    for row in responses if any(gates.values()) else ():
        sample, population = row["sample"], row["population"]
        own = gates[sample].get(population)
        if unlike := [
            c for c in controls[sample] if c in gates and gates[c].get(population) != own
        ]:
            reason = f"gated by hand, and not as in the control {listing(unlike)}"
            row["review"] = "; ".join(filter(None, [row["review"], reason]))


def _subsets(combine: str | Sequence[str] | Sequence[Sequence[str]]) -> list[list[str]]:
    """One set of names or several, each as a list or with commas."""
    if not combine:
        return []
    names = [name for name in combine if isinstance(name, str) and "," not in name]
    if isinstance(combine, str) or len(names) == len(combine):
        return [gate_names(combine if isinstance(combine, str) else names)]
    return [gate_names(one_set) for one_set in combine]


def _check_subsets(model: GateEnsemble, names: Sequence[str], entries: Sequence[Entry]) -> None:
    """Raise if no sample can have these subsets, as after a slip of the keyboard."""
    refusal = None
    for entry in entries:
        try:
            with recording_notes():
                tree = model.tree_for(entry.header(gates=False))
        except CytosiftError:
            continue
        try:
            subset_gates(tree, names)
        except GateError as error:
            refusal = refusal or error
        else:
            return
    if refusal:
        raise refusal
