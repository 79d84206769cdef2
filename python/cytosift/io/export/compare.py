"""Whether a gate is still the one that was written, although its numbers may have been rounded."""

import numpy as np
from msgspec.structs import astuple

from cytosift._util.names import name_key
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import Compensation, Gate
from cytosift.gates.shapes import Boolean, Ellipse, Polygon, Quadrant, Rectangle

# Programs keep six digits or more. FlowJo may keep an ellipse to the nearest of 256 channels.
_DIGITS, _OF_AXIS, _OF_AXIS_FOR_ELLIPSES = 2e-5, 1e-6, 0.75 / 256


def same_place(written: Gate, found: Gate, *, rounded_ellipses: bool = False) -> bool:
    """Whether they have the same shape on the same values, whatever the scale of their axes."""
    first, second = written.shape, found.shape
    if written.inside != found.inside or len(written.dimensions) != len(found.dimensions):
        return False
    for ours, theirs in zip(written.dimensions, found.dimensions, strict=True):
        if name_key(ours.detector) != name_key(theirs.detector) or ours.ratio != theirs.ratio:
            return False
        if not same_matrix(ours.compensation, theirs.compensation):
            return False
    if first == second:
        return True
    if isinstance(first, Boolean) and isinstance(second, Boolean):
        return _terms(first) == _terms(second)
    if isinstance(first, Ellipse) and isinstance(second, Ellipse):
        slack = _OF_AXIS_FOR_ELLIPSES if rounded_ellipses else _OF_AXIS
        return bool(np.abs(_ellipse(first, written) - _ellipse(second, found)).max() <= slack)
    if isinstance(first, Polygon) and isinstance(second, Polygon):
        return _close(np.transpose(first.vertices), np.transpose(second.vertices), written)
    if isinstance(first, Rectangle | Quadrant) and isinstance(second, Rectangle | Quadrant):
        curly = {isinstance(shape, Quadrant) and shape.curly for shape in (first, second)}
        return len(curly) == 1 and _close(np.array(first.bounds), np.array(second.bounds), written)
    return False


def same_scales(written: Gate, found: Gate) -> bool:
    pairs = zip(written.dimensions, found.dimensions, strict=True)
    return all(
        a.transform == b.transform
        or (
            a.transform.kind == b.transform.kind
            and np.allclose(astuple(a.transform), astuple(b.transform), _DIGITS)
        )
        for a, b in pairs
    )


def same_matrix(first: Compensation, second: Compensation) -> bool:
    if first == second or not (isinstance(first, Spillover) and isinstance(second, Spillover)):
        return first == second
    alike = [*map(name_key, first.channels)] == [*map(name_key, second.channels)]
    return alike and np.allclose(first.matrix, second.matrix, _DIGITS, _DIGITS)


def _terms(shape: Boolean) -> tuple[object, ...]:
    operator = shape.operator if len({*shape.operands}) + len({*shape.complements}) > 1 else ""
    return operator, {*shape.operands}, {*shape.complements}


def _close(first: np.ndarray, second: np.ndarray, gate: Gate) -> bool:
    """Of two arrays with a row of values per dimension."""
    if first.shape != second.shape:
        return False
    with np.errstate(invalid="ignore"):
        near = (first == second) | (
            abs(first - second) <= _DIGITS * np.fmin(abs(first), abs(second))
        )
        for k in np.flatnonzero(~near.all(1)):
            scale = gate.dimensions[k].transform
            near[k] |= abs(scale.forward(first[k]) - scale.forward(second[k])) <= _OF_AXIS
    return bool(near.all())


def _ellipse(shape: Ellipse, gate: Gate) -> np.ndarray:
    """Its centre and the square root of its covariance, as positions."""
    pairs = zip(gate.dimensions, shape.centre, strict=True)
    variances, directions = np.linalg.eigh(shape.covariance)
    root = directions * np.sqrt(np.abs(variances)) @ directions.T
    return np.vstack([[d.transform.forward(at) for d, at in pairs], root])
