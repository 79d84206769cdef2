"""Gates that a program recorded, laid on a sample: on its channels, and counted on its events."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import cache, lru_cache, partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Mask
from cytosift._util.files import on_disk, reading
from cytosift._util.names import is_compensated, listing, name_key, text_key, without_prefix
from cytosift.data import keywords as fcs
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import GateError, note
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import column_of, parts_of
from cytosift.gates.shapes import GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.io.fcs.reader import dataset_keywords
from cytosift.io.gate_files import read_gate_document
from cytosift.io.recorded import GateDocument, RecordedGates, RecordedSample, seconds_per_step
from cytosift.prepare.panel import renamed

# A count is doubted if it differs from the program's by this many events, plus this share.
_COUNT_SLACK, _COUNT_SHARE = 20, 0.1


@dataclass(frozen=True, eq=False)
class DrawnGates:
    """One sample's recorded gates, and the marker names that the program has for its detectors."""

    path: Path
    program: str
    recorded: RecordedGates
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, document: GateDocument, sample: RecordedSample) -> "DrawnGates":
        keywords = fcs.tidy(sample.keywords)
        pairs = zip(*fcs.channel_names(keywords), strict=True)
        labels = {c: m for c, m in pairs if name_key(c) != name_key(m)}
        return cls(document.path, document.program, sample.gates, labels)

    @property
    def stored_counts(self) -> dict[str, int | None]:
        """What the program counted in each population."""
        gates, counts = self.recorded.gates, self.recorded.counts
        return {gate.name: counts.get(path) for path, gate in gates.items() if not gate.helper}

    def describe(self, header: Header) -> Header:
        header = renamed(header, self.labels)
        tree = self._tree(header)
        return changed(
            header,
            populations=tuple(dict.fromkeys([*header.populations, *tree])),
            compensation=header.compensation or self.recorded.matrix,
            gate_tree=tree,
        )

    def attach(self, sample: Sample) -> None:
        header = self.describe(sample.header)
        assert header.gate_tree is not None
        sample.markers, sample.compensation = list(header.markers), header.compensation
        trees = [header.gate_tree]
        if self.program == "Diva":
            trees.append(_heights_for_widths(header.gate_tree, header))
        outcomes = []
        for tree in trees:
            masks = tree.apply(sample)
            outcomes.append((self._differing(masks), tree, masks))
            if not outcomes[-1][0]:
                break
        differing, sample.gate_tree, masks = min(outcomes, key=lambda outcome: len(outcome[0]))
        sample.gates |= masks
        if differing:
            note(
                f"{sample.source}: gates hold other counts than {self.program} stored: "
                f"{listing(differing, 5)}. Recalculate and save them there; if they still "
                "differ, give these populations as exported FCS files."
            )

    def _differing(self, masks: Mapping[str, Mask]) -> list[str]:
        counts = {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}
        return [
            f"{name} {counts[name]:,} against {stored:,}"
            for name, stored in self.stored_counts.items()
            if stored is not None and name in counts
            if abs(counts[name] - stored) > _COUNT_SLACK + _COUNT_SHARE * stored
        ]

    def on_channels(self, header: Header) -> tuple[dict[GatePath, Gate], dict[GatePath, str]]:
        """The gates that this sample has the channels for, and why each other one is unusable."""
        causes, bound = dict(self.recorded.unread), {}
        gates = self.recorded.gates
        on_channel = cache(partial(_on_channel, header))
        for path, gate in gates.items():
            in_seconds = self.program != "Diva" and path not in self.recorded.exact
            found = tuple(on_channel(dimension, in_seconds) for dimension in gate.dimensions)
            if None in found:
                absent = gate.dimensions[found.index(None)].detector
                causes[path] = f"it is drawn on {absent}, which the FCS file does not hold"
            elif isinstance(gate.shape, Membership) and gate.shape.events != header.n_events:
                causes[path] = "it has no shape, and lists the events of another sample"
            else:
                bound[path] = replace(gate, dimensions=found)
        return bound, causes

    def _tree(self, header: Header) -> GateTree:
        """With a note on each gate that is left out."""
        bound, causes = self.on_channels(header)
        usable = _resting_on_known(bound)
        for path in _in_cycles(bound, usable):
            causes[path] = "it and another gate rest on each other"
        if causes and not usable and not self.recorded.unread and self.program == "Gating-ML":
            raise GateError(
                f"{self.path}: no gate fits {header.source}; {next(iter(causes.values()))}. "
                f"It has {listing(header.channels)}."
            )
        for path, cause in causes.items():
            note(f"{self.path}: {'/'.join(path)!r} and what rests on it are left out: {cause}.")
        return GateTree(gate for path, gate in bound.items() if path in usable)


def _on_channel(header: Header, dimension: Dimension, in_seconds: bool) -> Dimension | None:
    columns = [column_of(part, header) for part in parts_of(dimension)]
    if columns[0] is None or None in columns:
        return None
    channel, marker = header.channels[columns[0]], header.markers[columns[0]]
    factor, compensation = dimension.factor, dimension.compensation
    if in_seconds and factor == 1:
        factor = seconds_per_step(channel, header)
    return replace(
        dimension,
        marker=without_prefix(marker),
        detector=channel,
        compensation=compensation or ("file" if is_compensated(channel) else None),
        factor=factor,
    )


def _heights_for_widths(tree: GateTree, header: Header) -> GateTree:
    """Diva's export can name a detector's height and width the other way round than its files."""
    markers = dict(zip(header.channels, header.markers, strict=True))
    other_ending = {"-H": "-W", "-W": "-H"}

    def exchanged(dimension: Dimension) -> Dimension:
        other = dimension.detector[:-2] + other_ending.get(dimension.detector[-2:], "?")
        return (
            replace(dimension, detector=other, marker=markers[other])
            if other in markers
            else dimension
        )

    return GateTree(replace(g, dimensions=tuple(map(exchanged, g.dimensions))) for g in tree.gates)


def _resting_on_known(gates: Mapping[GatePath, Gate]) -> set[GatePath]:
    """The gates whose parents and operands are all among `gates`, and so on upwards."""
    usable: set[GatePath] = set()
    size = -1
    while size < len(usable):
        size = len(usable)
        for path, gate in gates.items():
            if usable.issuperset(gate.needs):
                usable.add(path)
    return usable


def _in_cycles(gates: Mapping[GatePath, Gate], usable: set[GatePath]) -> list[GatePath]:
    """The Boolean gates that are unusable although nothing that they rest on is missing."""
    stuck, size = gates.keys() - usable, -1
    while size != len(stuck):
        size = len(stuck)
        stuck = {
            path for path in stuck if all(n in stuck or n in usable for n in gates[path].needs)
        }
    return [path for path, gate in gates.items() if path in stuck and gate.operands]


@dataclass(frozen=True)
class GateDocumentFile:
    """A workspace, template, Diva or Gating-ML file that is given as a sample's gates."""

    path: Path
    group: str | None = None

    def dataset_of(self, path: Path) -> int | None:
        """Of a file with several data sets, the one whose channels the gates name, if just one."""
        gated = set().union(*(tree.detectors for tree in self._document().trees))
        held = [fcs.channels_among(keywords, gated) for keywords in dataset_keywords(path)]
        return held.index(max(held)) if len(held) > 1 and held.count(max(held)) == 1 else None

    def describe(self, header: Header) -> Header:
        return self.gates_of(header).describe(header)

    def attach(self, sample: Sample) -> None:
        self.gates_of(sample.header).attach(sample)

    def gates_of(self, header: Header) -> DrawnGates:
        """Those recorded for this very file, or else the template's."""
        document = self._document()
        if sample := self._recorded(document.samples, header):
            return DrawnGates.of(document, sample)
        templates = [t for t in document.templates if t.admits is None or t.admits(header.keywords)]
        if self.group is not None:
            names = ("all samples", self.group.strip().casefold())
            templates = [t for t in document.templates if t.name.casefold() in names]
        if not templates and len(document.samples) == 1 and not document.templates:
            only = document.samples[0].gates
            return DrawnGates(self.path, document.program, changed(only, counts={}))
        if not templates:
            known = [sample.name for sample in document.samples]
            raise GateError(
                f"{self.path} has no gates for {header.source}. It has them for "
                f"{listing(known or (template.name for template in document.templates), 10)}."
            )
        merged = RecordedGates(self.path, matrix=templates[0].gates.matrix)
        for template in templates:
            shapes = {path: gate.shape for path, gate in merged.gates.items()}
            if any(shapes.get(p, g.shape) != g.shape for p, g in template.gates.gates.items()):
                raise GateError(
                    f"{self.path} has different gates for the groups "
                    f"{listing(t.name for t in templates)}. Choose one with the group option."
                )
            merged.gates |= template.gates.gates
            merged.unread |= template.gates.unread
            merged.exact |= template.gates.exact
        return DrawnGates(self.path, document.program, merged)

    def _recorded(self, samples: Sequence[RecordedSample], header: Header) -> RecordedSample | None:
        own = header.path.name if header.path else header.name
        for name in filter(None, map(text_key, (own, header.keywords.get("$FIL", "")))):
            named = [s for s in samples if name in (text_key(file_name(s)), text_key(s.name))]
            sized = [sample for sample in named if sample.events in (None, header.n_events)]
            others = [fcs.other_acquisition(fcs.tidy(s.keywords), header.keywords) for s in sized]
            fitting = [sample for sample, other in zip(sized, others, strict=True) if not other]
            if len(fitting) == 1:
                return fitting[0]
            if sized and not fitting:
                raise GateError(
                    f"{self.path} gated another tube called {name} than {header.source} "
                    f"({others[0]}). Give the file that was gated."
                )
            if named:
                raise GateError(
                    f"{self.path} has {len(fitting)} samples called {name} with the "
                    f"{header.n_events:,} events of {header.source}. Give it as the input instead."
                )
        return None

    def _document(self) -> GateDocument:
        with reading(self.path, "a gate file"):
            status = on_disk(self.path).stat()
        return _parsed(self.path, status.st_size, status.st_ctime_ns)


@lru_cache(4)
def _parsed(path: Path, *_version: int) -> GateDocument:
    """Once for all the samples that share a file."""
    return read_gate_document(path)


def written_path(sample: RecordedSample) -> PureWindowsPath:
    """The path that a program gives, which may be any system's."""
    if not sample.uri.startswith("file:"):
        return PureWindowsPath(sample.uri)
    quoted = re.sub(r"^file:(/*(?=[A-Za-z]:)|//(?=/))?", "", sample.uri)
    return PureWindowsPath(unquote(quoted, errors="surrogateescape"))


def file_name(sample: RecordedSample) -> str:
    return written_path(sample).name or sample.name
