"""The corrections that a folder of results has taken, which hold in all its later runs."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from cytosift._util.files import atomic_path, reading
from cytosift._util.names import listing
from cytosift.cohort.entry import Entry
from cytosift.errors import CytosiftError, note
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import GatePath
from cytosift.gates.stored import StoredGates, as_json
from cytosift.gating.ensemble import GateEnsemble
from cytosift.runs.corrections.given import Corrections, misfit
from cytosift.runs.store.resume import Run
from cytosift.runs.store.sources import real

APPLIED = "applied-corrections.json"


class Correction(msgspec.Struct, frozen=True):
    """One gate of one sample.

    Attributes
    ----------
    sha256
        Of the sample's file. Another file of the same name does not get the gate.
    source, source_sha256
        The file of corrections that it came in.
    """

    sample: str
    sha256: str | None
    source: str
    source_sha256: str | None
    stored: StoredGates

    @property
    def gate(self) -> Gate:
        (gate,) = self.stored.restored()
        return gate


class _File(msgspec.Struct):
    applied_corrections: list[Correction]


def read_applied(path: Path) -> list[Correction]:
    kind = "a run's corrections (remove it to drop them all)"
    with reading(path, kind, ValueError, LookupError, msgspec.ValidationError):
        stored = msgspec.convert(json.loads(path.read_bytes()), _File, strict=False)
        return [correction for correction in stored.applied_corrections if correction.gate]


class Applied:
    """A run's corrections: those of earlier runs in its folder, and any that are added."""

    def __init__(self, run: Run) -> None:
        self._run, path = run, run.folder.path / APPLIED
        self._all = {_place(c): c for c in (read_applied(path) if path.exists() else ())}
        self._saved = dict(self._all)
        self._used: list[Correction] = []

    def add(self, source: Path, given: Mapping[Entry, Corrections]) -> None:
        origin = source.name, self._run.folder.checksums.here(real(source))
        for entry, own in given.items():
            sha256 = self._sha256(entry)
            for gate in (*own.earlier, *own.gates):
                new = Correction(entry.name, sha256, *origin, StoredGates.of([gate]))
                old = self._all.get(_place(new))
                if old is None or (gate in own.gates and old.stored != new.stored):
                    self._all[_place(new)] = new

    def by_sample(self, model: GateEnsemble) -> dict[Entry, list[Gate]]:
        """Those that fit. The others are named, and are kept for a run that they do fit."""
        listed: dict[str, list[Correction]] = {}
        for correction in self._all.values():
            listed.setdefault(correction.sample, []).append(correction)
        gates: dict[Entry, list[Gate]] = {}
        unused = []
        for entry in (entry for entry in self._run.entries if entry.name in listed):
            # A file that cannot be read fails when its turn comes.
            with suppress(CytosiftError):
                tree, sha256 = model.tree_for(entry.header(gates=False)), self._sha256(entry)
                for correction in listed[entry.name]:
                    other_file = "its file has changed" if correction.sha256 != sha256 else None
                    if cause := other_file or misfit(correction.gate, tree):
                        unused.append(f"{entry.name} ({cause})")
                    else:
                        gates.setdefault(entry, []).append(correction.gate)
                        self._used.append(correction)
        if unused:
            note(f"Earlier corrections are not used for {listing(dict.fromkeys(unused), 10)}.")
        return gates

    def save(self) -> None:
        if self._all != self._saved:
            text = json.dumps(as_json(_File(list(self._all.values()))))
            with self._run.folder.replacing(APPLIED) as staged, atomic_path(staged) as temporary:
                temporary.write_text(text + "\n")

    def provenance(self) -> list[dict[str, Any]]:
        """Those that were used, for run.json."""
        return [
            {
                "sample": correction.sample,
                "gate": correction.gate.name,
                "path": correction.gate.path,
                "markers": correction.gate.markers,
                "shape": as_json(correction.gate.shape),
                "file": correction.source,
                "sha256": correction.source_sha256,
            }
            for correction in self._used
        ]

    def _sha256(self, entry: Entry) -> str | None:
        return self._run.folder.checksums.here(real(entry.path)) if entry.path else None


def _place(correction: Correction) -> tuple[str, str | None, GatePath]:
    return correction.sample, correction.sha256, correction.stored.gates[0].path
