"""The corrections that a folder of results has taken, which hold in all its later runs."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from cytosift._util.files import reading
from cytosift._util.names import listing
from cytosift._util.writing import atomic_path
from cytosift.cohort.entry import Entry
from cytosift.errors import note
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import GatePath
from cytosift.gates.stored import StoredGates, as_json
from cytosift.runs.corrections.given import Corrections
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

    def by_sample(self) -> dict[Entry, list[Gate]]:
        """Those of the run's files. The others are kept for a run that has their files."""
        entries = {entry.name: entry for entry in self._run.entries}
        gates: dict[Entry, list[Gate]] = {}
        others = set()
        for correction in self._all.values():
            if entry := entries.get(correction.sample):
                if correction.sha256 == self._sha256(entry):
                    gates.setdefault(entry, []).append(correction.gate)
                    self._used.append(correction)
                elif self._sha256(entry):
                    others.add(entry)
        if changed := sorted(entry.name for entry in others - gates.keys()):
            note(
                f"Corrections are not used for {listing(changed, 10)}: the file has changed since."
            )
        return gates

    def save(self) -> None:
        if self._all != self._saved:
            text = json.dumps(as_json(_File(list(self._all.values()))))
            with self._run.folder.replacing(APPLIED) as staged, atomic_path(staged) as temporary:
                temporary.write_text(text + "\n")

    def provenance(self, placed: Mapping[str, Collection[GatePath]]) -> list[dict[str, Any]]:
        """For run.json, those that were `placed` in their sample's tree."""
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
            if correction.gate.path in placed.get(correction.sample, ())
        ]

    def _sha256(self, entry: Entry) -> str | None:
        return self._run.folder.checksums.here(real(entry.path)) if entry.path else None


def _place(correction: Correction) -> tuple[str, str | None, GatePath]:
    return correction.sample, correction.sha256, correction.stored.gates[0].path
