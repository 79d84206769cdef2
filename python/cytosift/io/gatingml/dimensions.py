"""The transforms and matrices of a Gating-ML file, and the dimensions that refer to them."""

import math

import numpy as np

from cytosift._util.names import is_compensated, without_prefix
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import UNLIMITED, Dimension, Ratio
from cytosift.gates.transforms import AnyTransform, Arcsinh, Hyperlog, Linear, Log, Logicle
from cytosift.io import xml
from cytosift.io.xml import Element


class Definitions:
    """Each is read when a gate first needs it, so that a broken one costs only its own gates."""

    def __init__(self, root: Element) -> None:
        self._elements = {
            (xml.tag(element), xml.attributes(element).get("id")): element for element in root
        }
        self._matrices: dict[str, tuple[Spillover, dict[str, str]]] = {}

    def dimension(self, element: Element) -> tuple[Dimension, AnyTransform | None]:
        """A `dimension` or `divider`, and the transform that its coordinates are in, if any."""
        given, ratio, limits = xml.attributes(element), None, UNLIMITED
        if (derived := xml.child(element, "new-dimension")) is None:
            names = [xml.attributes(xml.child(element, "fcs-dimension"))["name"]]
        else:
            definition = self._definition(
                "transformation", xml.attributes(derived)["transformation-ref"]
            )
            formula = _formula(definition)
            names, limits = _names(formula), _bounds(definition)
            if xml.tag(formula) != "fratio" or len(names) != 2:
                raise ValueError("its derived dimension is no ratio of two channels")
        compensation: Spillover | str | None = given.get("compensation-ref")
        if compensation == "FCS" or (
            compensation in (None, "uncompensated") and is_compensated(names[0])
        ):
            compensation = "file"
        elif compensation in (None, "uncompensated"):
            compensation = None
        else:
            compensation, detectors = self._matrix(str(compensation))
            names = [detectors.get(name, name) for name in names]
        if derived is not None:
            constants = (xml.finite(xml.attributes(formula)[key]) for key in "ABC")
            ratio = Ratio(without_prefix(names[1]), *constants)
        scale = None
        if reference := given.get("transformation-ref"):
            definition = self._definition("transformation", reference)
            scale = _scale(_formula(definition))
            low, high = _bounds(definition)
            inner = UNLIMITED if limits == UNLIMITED else scale.forward(limits).tolist()
            limits = max(low, inner[0]), min(high, inner[1])
        else:
            limits = limits[0] / Linear().high, limits[1] / Linear().high
        detector = without_prefix(names[0])
        return Dimension("", detector, compensation, scale or Linear(), limits, ratio=ratio), scale  # type: ignore[arg-type]

    def _definition(self, kind: str, name: str) -> Element:
        if (kind, name) not in self._elements:
            raise ValueError(f"the file does not define its {kind} {name!r}")
        return self._elements[kind, name]

    def _matrix(self, name: str) -> tuple[Spillover, dict[str, str]]:
        """The matrix, and the detector that stands for each of its dyes."""
        if name not in self._matrices:
            self._matrices[name] = _read_matrix(self._definition("spectrumMatrix", name))
        return self._matrices[name]


def _formula(definition: Element) -> Element:
    return [element for element in definition if not xml.tag(element).startswith("custom")][0]  # noqa: RUF015


def _names(element: Element | None) -> list[str]:
    parts = () if element is None else xml.children(element, "fcs-dimension")
    return [xml.attributes(part)["name"] for part in parts]


def _bounds(definition: Element) -> tuple[float, float]:
    given = xml.attributes(definition)
    low = xml.finite(given["boundMin"]) if "boundMin" in given else -math.inf
    return low, xml.finite(given["boundMax"]) if "boundMax" in given else math.inf


def _scale(formula: Element) -> AnyTransform:
    kind, given = xml.tag(formula), xml.attributes(formula)
    number = {key: xml.finite(given[key]) for key in "TWMA" if key in given}
    if kind == "flin":
        return Linear(-number["A"], number["T"])
    if kind == "flog":
        return Log(number["T"] / 10 ** number["M"], number["M"])
    if kind == "fasinh":
        return Arcsinh(*(number[key] for key in "TMA"))
    if kind in ("logicle", "hyperlog"):
        return (Logicle if kind == "logicle" else Hyperlog)(*(number[key] for key in "TWMA"))
    raise ValueError(f"its transform ({kind}) is not one of Gating-ML 2.0")


def _read_matrix(element: Element) -> tuple[Spillover, dict[str, str]]:
    dyes, detectors = (_names(xml.child(element, side)) for side in ("fluorochromes", "detectors"))
    if not 0 < len(dyes) <= len(detectors) <= MAX_CHANNELS:
        raise ValueError("its matrix needs at least as many detectors as dyes")
    spectra = np.array([*map(xml.values, xml.children(element, "spectrum"))])
    if xml.attributes(element).get("matrix-inverted-already") in ("true", "1"):
        fits = spectra.shape == (len(detectors), len(dyes))
        spectra = np.linalg.pinv(spectra if fits else spectra.T)
    if spectra.shape != (len(dyes), len(detectors)):
        raise ValueError("its matrix lacks a coefficient for some dye and detector")
    columns = list(range(len(dyes)))
    if len(dyes) < len(detectors):
        # Each dye takes the place of the brightest detector that no earlier dye has taken.
        columns = []
        for spectrum in spectra:
            columns.append(next(int(j) for j in np.argsort(-spectrum) if j not in columns))
    places = {dye: detectors[j] for dye, j in zip(dyes, columns, strict=True)}
    return Spillover.of_spectra(detectors, columns, spectra), places
