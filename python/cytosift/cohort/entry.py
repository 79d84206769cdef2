"""One sample of a cohort: where it is and how to read it, without its events."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from cytosift._util.arrays import Mask
from cytosift._util.files import on_disk
from cytosift._util.names import Metadata
from cytosift.cohort.cache import cached
from cytosift.cohort.drawn_gates import GateDocumentFile
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.errors import FileError
from cytosift.io.clr import read_gates
from cytosift.io.exported import ExportedPopulation, population_name
from cytosift.io.formats import FCS, HEADED, kind_of, read_header, read_sample
from cytosift.io.gate_files import is_gate_document
from cytosift.prepare.panel import renamed


class GateSource(Protocol):
    """Gates that are kept outside their sample's file."""

    @property
    def path(self) -> Path: ...

    def describe(self, header: Header) -> Header:
        """`header` with these populations added, checked as far as is cheap."""

    def attach(self, sample: Sample) -> None:
        """Add the masks to `sample`."""


@dataclass(frozen=True)
class GateFile:
    """A CLR or label file."""

    path: Path

    def describe(self, header: Header) -> Header:
        masks, labelled = read_gates(self.path, header)
        populations = tuple(dict.fromkeys([*header.populations, *masks]))
        return replace(header, populations=populations, labelled=header.labelled or labelled)

    def attach(self, sample: Sample) -> None:
        masks, labelled = read_gates(self.path, sample.header)
        sample.gates |= masks
        sample.labelled |= labelled


def gate_source(path: Path, sample: Path, population: str | None = None) -> GateSource:
    """The gates that the file at `path` gives `sample`, by its suffix."""
    if population or path.suffix.lower() in FCS:
        return ExportedPopulation(path, population or population_name(path, sample))
    return GateDocumentFile(path) if is_gate_document(path) else GateFile(path)


@dataclass(frozen=True, eq=False)
class Entry:
    """A file, or a sample in memory, with the name and metadata that its cohort gives it.

    Attributes
    ----------
    labels, rename
        Marker names from a workspace, and from the user, which override them.
    settings
        The file that `compensation` was read from, if it has one of its own.
    aliases
        Other names that a user may know it by, such as its name in a workspace.
    problem
        Why it cannot be read, where that is known from the start.
    """

    name: str
    path: Path | None = None
    metadata: Mapping[str, Any] = field(default_factory=Metadata)
    gates: tuple[GateSource, ...] = ()
    dataset: int | None = None
    compensation: Spillover | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[Path, ...] = ()
    problem: str = ""
    sample: Sample | None = None
    aliases: tuple[str, ...] = ()

    @property
    def known_as(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that its results depend on."""
        paths = [self.path, *(source.path for source in self.gates), *self.settings]
        return tuple(dict.fromkeys(map(on_disk, filter(None, paths))))

    def header(self, gates: bool = True) -> Header:
        """Everything but the events and masks. Without `gates`, gate files are not opened."""
        if self.sample is None and kind_of(self._file()) in HEADED:
            header = read_header(self._file(), self.chosen_dataset(), gates)
        else:
            header = self._as_stored(gates).header
        header = renamed(header, self.labels)
        for source in self.gates if gates else ():
            header = source.describe(header)
        return self._finish(header)

    def load(self, gates: bool = True) -> Sample:
        """Read the events, and with `gates` the masks too."""
        stored = self._as_stored(gates)
        header, masks = renamed(stored.header, self.labels), stored.gates
        if gates and self.gates:
            attach = partial(self._attached, Sample.from_header(header, stored.events, masks))
            header, masks = cached(self, attach, lambda found: found[1].values())
        return Sample.from_header(self._finish(header), stored.events, masks)

    def _as_stored(self, gates: bool) -> Sample:
        if self.sample is not None:
            return self.sample
        read = partial(read_sample, self._file(), self.chosen_dataset(), gates)
        if kind_of(self._file()) in FCS:
            return read()
        return cached(
            (self.path, self.dataset, gates), read, lambda s: [s.events, *s.gates.values()]
        )

    def _attached(self, sample: Sample) -> tuple[Header, dict[str, Mask]]:
        for source in self.gates:
            source.attach(sample)
        return sample.header, sample.gates

    def chosen_dataset(self) -> int | None:
        """The one that was asked for, or else the one that its gates are drawn on."""
        if self.dataset is None and kind_of(self._file()) in FCS:
            for source in self.gates:
                if isinstance(source, GateDocumentFile):
                    return source.dataset_of(self._file())
        return self.dataset

    def _file(self) -> Path:
        if self.problem or self.path is None:
            raise FileError(self.problem)
        return self.path

    def _finish(self, header: Header) -> Header:
        given = self.compensation and self.compensation.spelled_as(header.channels)
        return replace(
            renamed(header, self.rename),
            name=self.name,
            metadata=self.metadata,
            compensation=given or header.compensation,
        )
