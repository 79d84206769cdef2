"""Gating-ML 2.0, evaluated by FlowKit on our reader's events. Populations go by their gate's id."""

import io
from array import array
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._util.files import optional, reading
from cytosift._util.names import is_compensated, listing, name_key
from cytosift.data.header import Header
from cytosift.data.keywords import number
from cytosift.data.sample import Sample
from cytosift.errors import FileError, GateError
from cytosift.io.xml import parse_xml
from cytosift.prepare.compensation import compensated_column

_KIND = "Gating-ML 2.0"
_ISAC = "{http://www.isac-net.org/std/Gating-ML/v2.0/"
_NAME, _COMPENSATION = f"{_ISAC}datatypes}}name", f"{_ISAC}gating}}compensation-ref"


@dataclass(frozen=True)
class GatingML:
    path: Path

    def describe(self, header: Header) -> Header:
        root = parse_xml(self.path, _KIND)
        if root.tag != "Gating-ML":
            raise FileError(f"{self.path} is not {_KIND}. Export the gates in that format.")
        markers = dict(zip(map(name_key, header.channels), header.markers, strict=True))
        markers = {name_key(marker): marker for marker in header.markers} | markers
        # A gate may name a dye of one of the file's matrices, which stands for its detector.
        for matrix in root.iterfind("spectrumMatrix"):
            sides = (matrix.findall(f"{side}/*") for side in ("fluorochromes", "detectors"))
            for dye, detector in zip(*sides, strict=False):
                if marker := markers.get(name_key(detector.get("name", ""))):
                    markers.setdefault(name_key(dye.get("name", "")), marker)
        parents, drawn = {}, {}
        for gate in (element for element in root if element.tag.endswith("Gate")):
            names = [dimension.get("name", "") for dimension in gate.iter("fcs-dimension")]
            if absent := [name for name in names if name_key(name) not in markers]:
                raise GateError(
                    f"{self.path} draws a gate on {listing(absent)}, which {header.source} "
                    f"does not have. It has {listing(header.channels)}."
                )
            for population in gate.findall("Quadrant") or [gate]:
                drawn[population.get("id", "")] = tuple(markers[name_key(n)] for n in names)
                if parent := gate.get("parent_id"):
                    parents[population.get("id", "")] = parent
        try:
            TopologicalSorter({child: [parent] for child, parent in parents.items()}).prepare()
        except CycleError:
            raise FileError(f"{self.path} has gates that rest on each other. Fix it.") from None
        populations = tuple(dict.fromkeys([*header.populations, *drawn]))
        return replace(header, populations=populations, parents=parents, gate_markers=drawn)

    def attach(self, sample: Sample) -> None:
        described = self.describe(sample.header)
        flowkit = optional("flowkit", "flowjo", f"Drawing the gates of {self.path}")
        # FlowKit raises errors of many types, plain Exception among them.
        with reading(self.path, _KIND, Exception), np.errstate(all="ignore"):
            document, columns = self._standard_form(sample)
            strategy = flowkit.parse_gating_xml(document)
            results = strategy.gate_sample(_flowkit_sample(flowkit, sample, columns), True)
            for name in described.gate_markers:
                sample.gates[name] = np.asarray(results.get_gate_membership(name), bool)
        sample.parents, sample.gate_markers = described.parents, described.gate_markers

    def _standard_form(self, sample: Sample) -> tuple[io.BytesIO, dict[str, Any]]:
        """The gates without FlowJo's departures from the standard, and the columns they can name.

        Dimensions that want the file's own compensation get a column that we have compensated.
        """
        from lxml import etree

        tree = etree.parse(self.path, etree.XMLParser(resolve_entities=False, no_network=True))
        columns = dict(zip(sample.channels, sample.events.T, strict=True))
        place = {name_key(marker): j for j, marker in enumerate(sample.markers)}
        place |= {name_key(channel): j for j, channel in enumerate(sample.channels)}
        for element in tree.iter(f"{_ISAC}gating}}*"):
            if element.get("eventsInside") == "0":
                raise ValueError("it has an inverted FlowJo gate; give the workspace instead")
            for attribute in [key for key in element.attrib if not key.startswith("{")]:
                del element.attrib[attribute]
            for dimension in element.iterfind(f"{_ISAC}datatypes}}fcs-dimension"):
                name, wanted = dimension.get(_NAME), element.get(_COMPENSATION)
                if wanted not in (None, "FCS", "uncompensated"):
                    continue
                j = place[name_key(name)]
                if wanted == "FCS" or (is_compensated(name) and name not in sample.channels):
                    name = f"Comp-{j}"
                    if name not in columns:
                        columns[name] = compensated_column(sample, sample.spillover, j)
                dimension.set(_NAME, name if name in columns else sample.channels[j])
                element.set(_COMPENSATION, "uncompensated")
        return io.BytesIO(etree.tostring(tree)), columns


def _flowkit_sample(flowkit: Any, sample: Sample, columns: dict[str, Any]) -> Any:
    """By way of FCS in memory, since FlowKit converts an array value by value."""
    from flowio import create_fcs

    file, values = io.BytesIO(), array("f", np.column_stack([*columns.values()]).tobytes())
    step = {"timestep": str(number(sample.keywords.get("$TIMESTEP", "")) or 1)}
    create_fcs(file, values, list(columns), metadata_dict=step)
    return flowkit.Sample(file, sample_id=sample.name, subsample=1)
