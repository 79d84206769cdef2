"""The simulated cytokine assay's channels, and the gates that a lab would draw on them."""

import math

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import ON_AXIS, Dimension, Gate
from cytosift.gates.shapes import Ellipse, GatePath, Point, Polygon, Quadrant, Rectangle, Shape
from cytosift.gates.transforms import Biex, Linear
from cytosift.gates.tree import GateTree

CYTOKINES = ("IFNg", "IL2", "TNFa")
_DYES = ("BV510-A", "APC-Cy7-A", "PerCP-A", "BV421-A", "FITC-A", "PE-A", "APC-A")
DETECTORS = ("Time", "FSC-A", "FSC-H", "SSC-A", *_DYES)
MARKERS = (*DETECTORS[:4], "Viability", "CD3", "CD4", "CD8", *CYTOKINES)
TOP, TIME_STEP = 262_144, 0.01
SPILLOVER = Spillover(
    _DYES,
    np.array(
        [
            [1, 0, 0.01, 0.05, 0.03, 0.01, 0],
            [0, 1, 0.01, 0, 0, 0, 0.09],
            [0, 0.06, 1, 0, 0, 0.01, 0.05],
            [0.14, 0, 0, 1, 0.01, 0, 0],
            [0.04, 0, 0.03, 0, 1, 0.18, 0],
            [0.01, 0, 0.15, 0, 0.02, 1, 0],
            [0, 0.12, 0.02, 0, 0, 0, 1],
        ]
    ),
)
KEYWORDS = {
    "$CYT": "cytosift simulator",
    "$PAR": str(len(DETECTORS)),
    "$TIMESTEP": str(TIME_STEP),
    "$SPILLOVER": ",".join(map(str, [len(_DYES), *_DYES, *SPILLOVER.matrix.flat])),
    **{f"$P{j}N": detector for j, detector in enumerate(DETECTORS, 1)},
    **{f"$P{j}R": str(TOP) for j in range(1, len(DETECTORS) + 1)},
}

# At a gain of 1. The T cell gates reach far down, to hold activated cells.
_SINGLETS = ((20e3, 13e3), (20e3, 22e3), (190e3, 185e3), (200e3, 150e3))
_T_CELLS = {
    "CD4": ((700, -500), (700, 700), (3000, 1100), (40e3, 1100), (40e3, -500)),
    "CD8": ((-500, 1700), (-500, 90e3), (900, 90e3), (900, 5000), (550, 1700)),
}
_QUADRANTS = ((False, True), (True, True), (True, False), (False, False))


def gate_tree(gains: Doubles, thresholds: Doubles, steady: Point) -> GateTree:
    """One sample's gates.

    `gains` are those of FSC, SSC and each dye; `thresholds` has a row of cytokines per lineage;
    and `steady` is the time gate, in seconds.
    """
    gain = dict(zip(MARKERS[1:], [float(gains[0]), *gains.tolist()], strict=True))
    drawn: dict[GatePath, tuple[tuple[str, ...], Shape]] = {}

    def add(parent: GatePath, name: str, markers: tuple[str, ...], shape: Shape) -> GatePath:
        drawn[*parent, name] = markers, shape
        return *parent, name

    def polygon(parent: GatePath, name: str, x: str, y: str, points: tuple[Point, ...]) -> GatePath:
        vertices = tuple((a * gain[x], b * gain[y]) for a, b in points)
        return add(parent, name, (x, y), Polygon(vertices))

    def box(parent: GatePath, name: str, marker: str, low: float, high: float) -> GatePath:
        bounds = (low * gain[marker], high * gain[marker]), (0.0, 200e3 * gain["SSC-A"])
        return add(parent, name, (marker, "SSC-A"), Rectangle(bounds))

    path = add((), "Time", ("Time",), Rectangle(((float(steady[0]), float(steady[1])),)))
    path = polygon(path, "Singlets", "FSC-A", "FSC-H", _SINGLETS)
    path = box(path, "Live", "Viability", -600, 1500)
    x, y = gain["FSC-A"], gain["SSC-A"]
    width, height = 34e3 * x / TOP, 23e3 * y / TOP
    covariance = (width**2, 0.2 * width * height), (0.2 * width * height, height**2)
    path = add(path, "Lymphocytes", ("FSC-A", "SSC-A"), Ellipse((74e3 * x, 30e3 * y), covariance))
    path = box(path, "CD3", "CD3", 1000, 60e3)
    for (lineage, points), own in zip(_T_CELLS.items(), thresholds.tolist(), strict=True):
        parent = polygon(path, lineage, "CD4", "CD8", points)
        for cytokine, threshold in zip(CYTOKINES, own, strict=True):
            add(parent, f"{cytokine}+", (cytokine,), Rectangle(((threshold, math.inf),)))
        for number, (right, top) in enumerate(_QUADRANTS, 1):
            name = f"Q{number}: IFNg{'+' if right else '-'} , IL2{'+' if top else '-'}"
            add(parent, name, CYTOKINES[:2], Quadrant((own[0], own[1]), (right, top)))
    return GateTree(
        # Both lineages have the same children, which therefore go by their paths.
        Gate("/".join(p) if p[:-2] == path else p[-1], p, tuple(map(_dimension, markers)), shape)
        for p, (markers, shape) in drawn.items()
    )


def _dimension(marker: str) -> Dimension:
    detector = DETECTORS[MARKERS.index(marker)]
    if marker == "Time":
        return Dimension(marker, detector, None, Linear(0, 160), ON_AXIS, TIME_STEP)
    if detector in _DYES:
        return Dimension(marker, detector, SPILLOVER, Biex(width_basis=-25.0), ON_AXIS)
    return Dimension(marker, detector, None, Linear(), ON_AXIS)
