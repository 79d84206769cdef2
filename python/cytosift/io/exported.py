"""A gate given as an FCS file of its events, as FACSDiva, Kaluza and FCS Express export one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._util.arrays import Mask
from cytosift._util.names import is_compensated, listing, name_key
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import GateError
from cytosift.io.formats import read_header, read_sample

_SUBSAMPLE_EVENTS = 256
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ExportedPopulation:
    path: Path
    name: str

    def describe(self, header: Header) -> Header:
        self._common_channels(read_header(self.path, gates=False), header)
        return replace(header, populations=tuple(dict.fromkeys([*header.populations, self.name])))

    def attach(self, sample: Sample) -> None:
        sample.gates[self.name] = self._members(read_sample(self.path, gates=False), sample)

    def _common_channels(self, part: Header, whole: Header) -> list[tuple[int, int]]:
        ours = {(name_key(c), is_compensated(c)): j for j, c in enumerate(whole.channels)}
        theirs = [(name_key(c), is_compensated(c)) for c in part.channels]
        pairs = [(i, ours[key]) for i, key in enumerate(theirs) if key in ours]
        if not pairs:
            raise self._mismatch(whole, f"it has other channels ({listing(part.channels)})")
        if part.n_events > whole.n_events:
            raise self._mismatch(whole, f"it has more events ({part.n_events:,})")
        return pairs

    def _members(self, part: Sample, whole: Sample) -> Mask:
        pairs = self._common_channels(part.header, whole.header)
        mask = np.zeros(len(whole.events), bool)
        if not len(part.events):
            return mask
        # An export may be compensated or have its time rescaled; the other channels then tell.
        subsample = part.events[:: -(-len(part.events) // _SUBSAMPLE_EVENTS)]
        kept = [
            (i, j) for i, j in pairs if _occur(subsample[:, i], np.sort(whole.events[:, j])).all()
        ]
        wanted = np.sort(_digests(part.events, [i for i, _ in kept]))
        digests = _digests(whole.events, [j for _, j in kept])
        rows = np.flatnonzero(_occur(digests, wanted))
        rows = rows[np.argsort(digests[rows], kind="stable")]
        # The k-th copy of an event in the export is the k-th copy in the sample.
        copy = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
        places = np.searchsorted(digests[rows], wanted) + copy
        if not kept or places.max() >= len(rows) or (digests[rows[places]] != wanted).any():
            raise self._mismatch(whole.header, "it has events that are not there")
        if len(rows) > len(wanted) and len(kept) < len(whole.channels):
            names = listing(whole.channels[j] for _, j in kept)
            raise self._mismatch(
                whole.header, f"only {names} agree, which tell too few events apart"
            )
        mask[rows[places]] = True
        return mask

    def _mismatch(self, whole: Header, cause: str) -> GateError:
        return GateError(
            f"{self.path} cannot be matched to the events of {whole.source}: {cause}. Export the "
            "population from that file, uncompensated and with all its parameters."
        )


def population_name(export: Path, parent: Path) -> str:
    """`Tube_001_Th17.fcs` and FlowJo's `export_Tube_001_Th17.fcs` hold Th17 of `Tube_001.fcs`."""
    before, found, after = export.stem.partition(parent.stem)
    extended = found and before in ("", "export_") and after[:1] in ("_", "-", " ", ".")
    return after[1:].strip() or export.stem if extended else export.stem


def _occur(values: Any, ordered: Any) -> Any:
    found = ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)]
    return (found == values) | (values != values)


def _digests(events: Any, columns: list[int]) -> Any:
    """Sixty-four bits per event that depend on every chosen value."""
    digests = np.zeros(len(events), np.uint64)
    for start in range(0, len(events), 1 << 13):
        block = digests[start : start + (1 << 13)]
        for column in (events[start : start + len(block), columns] + np.float32(0)).T:
            block ^= column.view(np.uint32)
            block *= _ODD
            block ^= block >> np.uint64(32)
    return digests
