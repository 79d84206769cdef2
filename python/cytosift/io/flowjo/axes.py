"""A FlowJo sample's axes and its compensation matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from lxml import etree

from cytosift._util.arrays import Doubles
from cytosift._util.names import is_compensated, name_key, without_prefix
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.keywords import number
from cytosift.data.spillover import Spillover
from cytosift.errors import note
from cytosift.gates.gate import ON_AXIS, Compensation, Dimension
from cytosift.gates.transforms import AnyTransform, Arcsinh, Biex, Hyperlog, Linear, Log, Logicle
from cytosift.io import xml
from cytosift.io.xml import Element

# By FlowJo's name: the transform, and the attributes that hold its parameters.
SCALES: dict[str, tuple[type[AnyTransform], tuple[str, ...]]] = {
    "linear": (Linear, ("minRange", "maxRange")),
    "log": (Log, ("offset", "decades")),
    "biex": (Biex, ("maxRange", "pos", "neg", "width")),
    "logicle": (Logicle, ("T", "W", "M", "A")),
    "hyperlog": (Hyperlog, ("T", "W", "M", "A")),
    "fasinh": (Arcsinh, ("T", "M", "A")),
}


@dataclass(frozen=True)
class Axes:
    """`scales` has each parameter's axis, and `compensated` the detector of each such name."""

    scales: dict[str, Element]
    matrix: Spillover | None
    compensated: dict[str, str]
    _read: dict[tuple[str, bool], Dimension] = field(default_factory=dict)

    def dimension(self, name: str, needs_scale: bool) -> Dimension:
        """Only a rectangle can do without the scale that it was drawn on."""
        if (name, needs_scale) not in self._read:
            self._read[name, needs_scale] = self._dimension(name, needs_scale)
        return self._read[name, needs_scale]

    def _dimension(self, name: str, needs_scale: bool) -> Dimension:
        detector = self.compensated.get(name) or without_prefix(name)
        is_mixed = name in self.compensated or is_compensated(name)
        compensation: Compensation = (self.matrix or "file") if is_mixed else None
        scale = self.scales.get(name, self.scales.get(detector))
        if scale is None or (xml.tag(scale) not in SCALES and not needs_scale):
            return Dimension("", detector, compensation)
        if xml.tag(scale) not in SCALES:
            raise ValueError(f"it is drawn on a {xml.tag(scale)} axis, which cannot be read")
        kind, keys = SCALES[xml.tag(scale)]
        given = {"minRange": "0", "maxRange": "262144"} | xml.attributes(scale)
        transform = kind(*(xml.finite(given[key]) for key in keys))
        # FlowJo draws time in seconds, and stores the step that it used as the axis's gain.
        factor = number(given.get("gain", "")) if name_key(name) == "time" else 1.0
        return Dimension("", detector, compensation, transform, ON_AXIS, factor or 1.0)


class AxesReader:
    """Reads those of one workspace, in which many samples repeat the same axes or matrix."""

    def __init__(self, source: object) -> None:
        self._source = source
        self._matrices: dict[bytes, Spillover | None] = {}
        self._axes: dict[tuple[bytes, ...], Axes] = {}

    def read(self, lists: Sequence[Element], matrix: Element | None) -> Axes:
        """From the elements that list the scales, and the one of the matrix."""
        matrix_text = b"" if matrix is None else etree.tostring(matrix)
        key = (matrix_text, *map(etree.tostring, lists))
        if key not in self._axes:
            if matrix is not None and matrix_text not in self._matrices:
                self._matrices[matrix_text] = read_matrix(matrix, self._source)
            scales = (scale for listed in lists for scale in listed)
            by_name = {xml.attributes(p).get("name", ""): scale for scale in scales for p in scale}
            self._axes[key] = Axes(by_name, self._matrices.get(matrix_text), _compensated(matrix))
        return self._axes[key]


def _compensated(matrix: Element | None) -> dict[str, str]:
    affixes = xml.attributes(matrix)
    parameters = () if matrix is None else xml.children(matrix, "parameters/parameter")
    names = (xml.attributes(parameter).get("name") for parameter in parameters)
    prefix, suffix = affixes.get("prefix", ""), affixes.get("suffix", "")
    return {f"{prefix}{name}{suffix}": name for name in names if name}


def read_matrix(element: Element, source: object) -> Spillover | None:
    rows = {
        xml.attributes(row)["parameter"]: {
            entry["parameter"]: xml.finite(entry["value"]) for entry in map(xml.attributes, row)
        }
        for row in xml.children(element, "spillover")
    }
    if not rows:
        return None
    detectors = list(next(iter(rows.values())))
    if len(detectors) > MAX_CHANNELS or any(row.keys() != {*detectors} for row in rows.values()):
        raise ValueError("a compensation matrix has rows of different lengths")
    spectra = np.array([[row[detector] for detector in detectors] for row in rows.values()])
    weights = _weights(element, detectors, source) if len(rows) < len(detectors) else None
    return Spillover.of_spectra(detectors, [*map(detectors.index, rows)], spectra, weights)


def _weights(matrix: Element, detectors: list[str], source: object) -> Doubles | None:
    """Each detector's, where a spectral matrix asks for weighted least squares."""
    method = xml.attributes(matrix).get("weightOptAlgorithmType", "")
    if method.upper() in ("", "OLS"):
        return None
    lists = [
        *matrix.iterfind(".//{*}weights"),
        *xml.children(matrix.getroottree().getroot(), "weights"),
    ]
    found = {}
    for element in (*matrix.iter(), *(entry for held in lists[:1] for entry in held.iter())):
        given = xml.attributes(element)
        in_list = "weight" in xml.tag(element) or xml.tag(element.getparent()) == "weights"  # type: ignore[arg-type]
        if weight := number(given.get("weight", given.get("value", "") if in_list else "")):
            found[given.get("parameter", given.get("name"))] = weight
    if all(found.get(detector, 0) > 0 for detector in detectors):
        return np.array([found[detector] for detector in detectors])
    note(
        f"{source}: a matrix asks for weighted unmixing ({method}) but gives no weight for each "
        "detector, so ordinary least squares are used. Compare the counts with `cytosift inspect`."
    )
    return None
