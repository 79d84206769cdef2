"""The file of corrected gates that gates.html saves. docs/corrections.md gives its format."""

import json
import math
import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from cytosift._util.files import as_path, reading, size_of
from cytosift._util.names import listing
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.spillover import Spillover
from cytosift.errors import CytosiftError, FileError, GateError
from cytosift.gates.gate import ON_AXIS, UNLIMITED, Dimension, Gate, Ratio
from cytosift.gates.grid import CHANNELS
from cytosift.gates.shapes import Point, Polygon, Quadrant, Rectangle
from cytosift.gates.transforms import AnyTransform

FORMAT, VERSION = "cytosift corrections", 1
_MOST_BYTES, _MOST_VERTICES = 256 << 20, 10_000


class SampleCorrections(NamedTuple):
    """What a person did to one sample.

    Attributes
    ----------
    gates
        The gates that they changed.
    file, events
        Where the sample was, or "", and how many events it had.
    seen
        Whether they marked it as seen.
    """

    gates: list[Gate]
    file: str
    events: int
    seen: bool


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt key is an error, lest a default silently take its place."""


class SavedMatrix(_Strict):
    channels: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_CHANNELS)]
    rows: list[list[float]]

    @classmethod
    def of(cls, spillover: Spillover) -> "SavedMatrix":
        return cls(spillover.channels, spillover.matrix.tolist())


class SavedAxis(_Strict):
    """`compensation` may be the number of one of the sample's matrices."""

    marker: str
    detector: str
    compensation: Annotated[int, msgspec.Meta(ge=0)] | Literal["file"] | None
    transform: AnyTransform
    factor: float = 1.0
    ratio: Ratio | None = None
    open_ended: bool = False

    @classmethod
    def of(
        cls, dimension: Dimension, shown: AnyTransform, matrices: list[Spillover]
    ) -> "SavedAxis":
        """A dimension on the scale that it is `shown` on. Its matrix is added to `matrices`."""
        d, compensation = dimension, dimension.compensation
        if isinstance(compensation, Spillover) and compensation not in matrices:
            matrices.append(compensation)
        saved = (
            matrices.index(compensation) if isinstance(compensation, Spillover) else compensation
        )
        return cls(d.marker, d.detector, saved, shown, d.factor, d.ratio, d.limits == UNLIMITED)


class _Polygon(_Strict, tag="polygon"):
    vertices: Annotated[tuple[Point, ...], msgspec.Meta(min_length=3, max_length=_MOST_VERTICES)]


class _Rectangle(_Strict, tag="rectangle"):
    """Null is an open side."""

    bounds: tuple[tuple[float | None, float | None], ...]


class _Quadrant(_Strict, tag="quadrant"):
    dividers: Point
    above: tuple[bool, bool]
    curly: bool = False


class _Gate(_Strict):
    """`count` is what the page showed, for people to read."""

    name: str
    path: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    axes: Annotated[tuple[SavedAxis, ...], msgspec.Meta(min_length=1, max_length=2)]
    shape: _Polygon | _Rectangle | _Quadrant
    inside: bool = True
    helper: bool = False
    count: int | None = None


class _Sample(_Strict):
    sample: str
    events: int
    gates: list[dict[str, Any]]
    file: str = ""
    seen: bool = False
    matrices: tuple[SavedMatrix, ...] = ()


class _File(_Strict):
    format: str
    version: int
    samples: list[_Sample]


def read_corrections(path: str | os.PathLike[str]) -> dict[str, SampleCorrections]:
    """By sample name. Any fault is an error that names the sample and the gate."""
    path = as_path(path)
    with reading(path, "the corrections that gates.html saves", ValueError, RecursionError):
        if size_of(path) > _MOST_BYTES:
            raise FileError(f"{path} is too large for corrections. Give what gates.html saved.")
        try:
            content = json.loads(path.read_bytes())
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text. Save it again in gates.html") from None
        if isinstance(content, dict) and "applied_corrections" in content:
            raise FileError(
                f"{path} is a run's own record. Give the workspace.wsp beside it, which holds the "
                "same corrections."
            )
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise FileError(f"{path} holds no corrections. Give the file that gates.html saved.")
        if content.get("version") not in (VERSION, str(VERSION)):
            raise FileError(f"{path} is from another version of cytosift. Upgrade cytosift.")
        samples = msgspec.convert(content, _File, strict=False).samples
    found: dict[str, SampleCorrections] = {}
    faults = []
    for sample in samples:
        gates: dict[tuple[str, ...], Gate] = {}
        for given in sample.gates:
            try:
                gate = _gate(msgspec.convert(given, _Gate, strict=False), sample.matrices)
                if gates.setdefault(gate.path, gate) is not gate:
                    raise ValueError("it is listed twice")
            except (ValueError, CytosiftError) as error:
                cause = str(error).rstrip(".")
                faults.append(f"gate {given.get('name')!r} of sample {sample.sample!r} ({cause})")
        if sample.sample in found:
            faults.append(f"sample {sample.sample!r} (it is listed twice)")
        found[sample.sample] = SampleCorrections(
            list(gates.values()), sample.file, sample.events, sample.seen
        )
    if faults:
        raise GateError(
            f"{path} has corrections that cannot be used: {listing(faults, 10)}. "
            "Correct them again in gates.html, or take them out of the file."
        )
    return found


def _require_finite(value: object) -> None:
    try:
        json.dumps(msgspec.to_builtins(value), allow_nan=False)
    except ValueError:
        raise ValueError("one of its numbers is not finite") from None


def _gate(saved: _Gate, matrices: Sequence[SavedMatrix]) -> Gate:
    _require_finite(saved)
    shape = _shape(saved.shape, len(saved.axes))
    dimensions = []
    for axis in saved.axes:
        axis.transform.curve  # noqa: B018 (raises unless the axis rises)
        # The page piles off-scale events on the plot's edge, and a polygon there takes them in.
        limits = UNLIMITED if axis.open_ended and not isinstance(shape, Polygon) else ON_AXIS
        given = axis.compensation
        compensation = _matrix(matrices, given) if isinstance(given, int) else given
        names = axis.marker, axis.detector
        dimensions.append(
            Dimension(*names, compensation, axis.transform, limits, axis.factor, axis.ratio)
        )
    return Gate(saved.name, saved.path, tuple(dimensions), shape, saved.inside, saved.helper)


def _shape(saved: _Polygon | _Rectangle | _Quadrant, axes: int) -> Polygon | Rectangle | Quadrant:
    if axes != (len(saved.bounds) if isinstance(saved, _Rectangle) else 2):
        raise ValueError("its shape does not fit the number of its axes")
    if isinstance(saved, _Quadrant):
        return Quadrant(saved.dividers, saved.above, saved.curly)
    if isinstance(saved, _Polygon):
        if len(set(saved.vertices)) < 3:
            raise ValueError("its polygon has fewer than three different vertices")
        return Polygon(saved.vertices, CHANNELS)
    bounds = tuple(
        (-math.inf if low is None else low, math.inf if high is None else high)
        for low, high in saved.bounds
    )
    if any(low >= high for low, high in bounds):
        raise ValueError("a lower bound is not below its upper bound")
    return Rectangle(bounds)


def _matrix(matrices: Sequence[SavedMatrix], number: int) -> Spillover:
    if number >= len(matrices):
        raise ValueError("its compensation matrix is missing")
    channels, rows = matrices[number].channels, matrices[number].rows
    if {len(rows), *map(len, rows)} != {len(channels)}:
        raise ValueError("its compensation matrix is not square")
    _require_finite(rows)
    return Spillover(channels, np.array(rows))
