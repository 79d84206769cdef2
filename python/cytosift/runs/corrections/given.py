"""The gates that a person changed, in gates.html or in a workspace, checked against the model."""

import base64
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import msgspec

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._util.files import as_path, reading
from cytosift._util.names import listing, name_key
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.edited import EditedSample, read_edited
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import CytosiftError, FileError, GateError, note
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import GatePath, Membership
from cytosift.gates.stored import StoredGates
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.io.corrections import read_corrections
from cytosift.io.gate_files import is_gate_document

# FlowJo keeps a sample's keywords, and a name that starts with # is not read as metadata.
_AS_WRITTEN = "#CYTOSIFT GATES"
_MAX_BYTES = 64 << 20


class _AsWritten(msgspec.Struct):
    """A sample's gates when its workspace was written, and which were corrections even then."""

    gates: StoredGates
    corrected: list[GatePath]


@dataclass
class Corrections:
    """What one file of corrections says of one sample.

    Attributes
    ----------
    gates
        Those that the person changed.
    earlier
        Those that were corrections already when the workspace was written.
    events
        How many the sample had, if that is known.
    broken, unknown
        What is wrong, and the gates that were added in a workspace.
    """

    gates: list[Gate]
    earlier: list[Gate] = field(default_factory=list)
    events: int | None = None
    broken: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def with_gates_as_written(header: Header, tree: GateTree, corrected: Iterable[GatePath]) -> Header:
    """`header` for a workspace, with a keyword that later tells which gates a person changed.

    A new prediction could not tell: it may have moved since, as below a corrected gate.
    """
    gates = (
        msgspec.structs.replace(gate, shape=Membership(b"", 0)) if gate.kind == "mask" else gate
        for gate in tree.gates
    )
    packed = msgspec.msgpack.encode(_AsWritten(StoredGates.of(gates), sorted(corrected)))
    text = base64.b64encode(zlib.compress(packed, 1)).decode()
    return replace(header, keywords={**header.keywords, _AS_WRITTEN: text})


def as_paths(files: PathLike | Sequence[PathLike] | None) -> list[Path]:
    """The option `corrections`, which may name no file, one or several."""
    several = files if isinstance(files, list | tuple) else [files]
    return [as_path(file) for file in several if file is not None]


def is_workspace(path: Path) -> bool:
    """As against the JSON that gates.html saves."""
    with reading(path, "a file of corrections"), path.open("rb") as file:
        if file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return False
    if not is_gate_document(path):
        raise FileError(f"{path} holds no corrections. Give what gates.html saved, or a workspace.")
    return True


def read_given(
    path: Path, model: GateEnsemble, entries: Sequence[Entry]
) -> dict[Entry, Corrections]:
    """The samples that `path` corrects. One error lists all that does not fit the model."""
    found: Mapping[str, Corrections | EditedSample]
    if workspace := is_workspace(path):
        found = {sample.name: sample for sample in read_edited(path)}
    else:
        saved = read_corrections(path).items()
        found = {n: Corrections(s.gates, events=s.events) for n, s in saved if s.gates}
    by_name = {entry.name: entry for entry in entries}
    strangers = [name for name in found if name not in by_name]
    pairs = [(by_name[name], own) for name, own in found.items() if name in by_name]
    outcomes = map_samples(partial(_checked, model), pairs, "Reading corrections", keep_going=True)
    corrections, broken, unused = {}, list[str](), list[str]()
    for (entry, _), own in zip(pairs, outcomes, strict=True):
        if isinstance(own, Failure):
            broken.append(f"{entry.name}: {own.message}")
            continue
        broken += (f"{entry.name}: {problem}" for problem in own.broken)
        unused += (f"{entry.name}: the model has no gate {name!r}" for name in own.unknown)
        if own.gates or own.earlier:
            corrections[entry] = own
    if strangers:
        unused.append(f"no input is called {listing(strangers, 10)}")
    # A workspace may well hold other samples and gates, beside the corrections.
    if broken or (unused and not (workspace and any(c.gates for c in corrections.values()))):
        problems = [*broken, *unused]
        lines = "".join(f"\n  {problem}" for problem in problems[:20])
        raise GateError(
            f"{path} does not fit this model and these inputs, so nothing was changed:{lines}"
            + (f"\n  and {len(problems) - 20} more" if len(problems) > 20 else "")
            + "\nGive the corrections that were made to these results."
        )
    if unused:
        note(f"Part of {path} is not used: {'; '.join(unused[:10])}.")
    if not corrections:
        note(f"{path} changes no gate.")
    return corrections


def _checked(model: GateEnsemble, pair: tuple[Entry, Corrections | EditedSample]) -> Corrections:
    entry, given = pair
    sample = cache(partial(_load, entry, given.events))
    if isinstance(given, EditedSample):
        written, corrected = _as_written(given) or (_tree(model, sample()), ())
        own = _changes(given, written, corrected)
        # In FlowJo a person may draw a gate again on other axes.
        shown = [written[gate.path] for gate in own.gates if gate.path not in corrected]
    else:
        own, shown = given, given.gates
    if not own.gates and not own.earlier:
        return own
    known = {gate.path: gate for gate in _tree(model, sample()).gates}
    for gate in own.gates:
        if gate.path not in known:
            own.broken.append(f"the model has no gate {'/'.join(gate.path)!r}")
    for gate in shown:
        markers = known.get(gate.path, gate).markers
        if markers and {*map(name_key, markers)} != {*map(name_key, gate.markers)}:
            own.broken.append(
                f"{gate.name!r} is on {listing(gate.markers)}, the model's on {listing(markers)}"
            )
    own.gates = [
        msgspec.structs.replace(gate, name=known[gate.path].name, helper=known[gate.path].helper)
        for gate in own.gates
        if gate.path in known
    ]
    own.earlier = [gate for gate in own.earlier if gate.path in known]
    if not own.broken:
        # What cannot be applied must be refused now, and not fail its sample in every later run.
        _tree(model, sample(), [*own.earlier, *own.gates])
    return own


def _load(entry: Entry, events: int | None) -> Sample:
    sample = entry.load(gates=False)
    if events not in (None, len(sample.events)):
        raise GateError(
            f"its gates were corrected on {events:,} events, but {sample.source} holds "
            f"{len(sample.events):,}, and so is another file"
        )
    return sample


def _tree(model: GateEnsemble, sample: Sample, corrections: Iterable[Gate] = ()) -> GateTree:
    manual = model.manual_gates(sample)
    gates = {gate.path: gate for gate in (*(manual.gates if manual else ()), *corrections)}
    return model.predict(sample, corrections=gates.values()).gate_tree


def _changes(
    edited: EditedSample, written: GateTree, corrected: Collection[GatePath]
) -> Corrections:
    changes = edited.changes(written)
    gates = [gate for gate in changes.gates if gate.kind != "mask"]
    earlier = {*corrected} - {gate.path for gate in gates}
    return Corrections(
        gates,
        [gate for gate in written.gates if gate.path in earlier],
        broken=[f"{name!r} cannot be used: {cause}" for name, cause in changes.broken.items()],
        unknown=changes.unknown,
    )


def _as_written(edited: EditedSample) -> tuple[GateTree, Collection[GatePath]] | None:
    if (text := edited.keywords.get(_AS_WRITTEN)) is None:
        return None
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES)
        written = msgspec.msgpack.decode(packed, type=_AsWritten)
        return GateTree(written.gates.restored()), written.corrected
    except (CytosiftError, LookupError, ValueError, zlib.error, msgspec.DecodeError):
        raise GateError(
            f"its keyword {_AS_WRITTEN} is damaged, so what was changed cannot be told"
        ) from None
