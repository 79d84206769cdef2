"""One set of gates for the tubes of a group, such as a donor's."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cytosift._parallel.mapping import map_samples
from cytosift.assay.design import Design
from cytosift.cohort.entry import Entry
from cytosift.errors import CytosiftError, recording_notes
from cytosift.gates.stored import StoredGates
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.study import Tubes
from cytosift.runs.store.outputs import PRIVATE
from cytosift.runs.store.records import Record, digest, pack
from cytosift.runs.store.resume import Run


class _Group(NamedTuple):
    name: str
    tubes: Sequence[Entry]
    controls: Sequence[str]


def shared_gates(run: Run, model: GateEnsemble, design: Design) -> dict[Entry, StoredGates]:
    """Each sample's group's gates. A group is done again only if one of its tubes has changed."""
    by_name = {entry.name: entry for entry in run.entries}
    groups = [
        _Group(group.name, [by_name[name] for name in group.samples], group.controls)
        for group in design.groups
        if len(group.samples) > 1
    ]
    run.folder.checksums.of(f for group in groups for e in group.tubes for f in run.files_of(e))
    names = {group.name: f"{PRIVATE}/groups/{digest(group.name)}" for group in groups}
    keys = {group.name: run.key_of(group.tubes) for group in groups}
    records = {}
    for name, key in keys.items():
        if (record := Record.read(run.folder.path / names[name])) and record.key == key:
            records[name] = record
    pending = [group for group in groups if group.name not in records]
    found = map_samples(partial(_gate_group, model), pending, "Sharing gates")
    for group, gates in zip(pending, found, strict=True):
        records[group.name] = Record(keys[group.name], pack(gates))
        with run.folder.replacing(names[group.name]) as staged:
            records[group.name].write(staged)
    stored = ((group, records[group.name].result(StoredGates)) for group in groups)
    return {entry: gates for group, gates in stored for entry in group.tubes}


def _gate_group(model: GateEnsemble, group: _Group) -> StoredGates:
    # Each tube's notes, or its failure, are recorded when its own turn comes.
    with recording_notes():
        try:
            return StoredGates.of(_common_tree(model, group.tubes, group.controls).gates)
        except CytosiftError:
            usable = [entry for entry in group.tubes if _can_be_gated(model, entry)]
            return StoredGates.of(
                _common_tree(model, usable, group.controls).gates if usable else ()
            )


def _common_tree(model: GateEnsemble, tubes: Sequence[Entry], controls: Sequence[str]) -> GateTree:
    return model.shared_gates(
        Tubes([entry for entry in tubes if entry.name not in controls]),
        Tubes([entry for entry in tubes if entry.name in controls]),
    )


def _can_be_gated(model: GateEnsemble, entry: Entry) -> bool:
    with suppress(CytosiftError):
        model.predict(entry.load(gates=False))
        return True
    return False
