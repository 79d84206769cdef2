"""A gate on other axes than its own, drawn so that it holds the same events as nearly as can be."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.shapes import Drawn, Ellipse, Polygon, Quadrant, Rectangle, Shape
from cytosift.gates.transforms import Biex, Linear, Log, Transform

# As in the core: a curly quadrant's arm rises by _CURL d^1.5 over a distance d.
_CURL = 0.192
# An edge that bends on the new axes is followed to within this share of them.
_TOLERANCE = 4e-4
_STEPS, _ROUNDS, _ENOUGH_VERTICES, _ELLIPSE_VERTICES = 32, 4, 300, 96
# A vertex at one of these positions goes this many times as far out as the axis does.
_FAR, _REACH = (-1.0, 2.0), 100
# No event lies below this value.
_LOWEST = -1e9


def redrawn(gate: Gate, axes: Sequence[Dimension]) -> Drawn | None:
    """The gate's shape on `axes`; None for an ellipsoid that would be none there."""
    shape, own = gate.shape, gate.dimensions
    assert isinstance(shape, Drawn)
    if isinstance(shape, Ellipse) and len(own) == 1:
        reach = np.array([-1, 1]) * math.sqrt(shape.covariance[0][0])
        low, high = own[0].transform.inverse(own[0].transform.forward(shape.centre) + reach)
        shape = Rectangle(((float(low), float(high)),))
    if isinstance(shape, Rectangle) or (isinstance(shape, Quadrant) and not shape.curly):
        bounds = tuple(map(_bounds, shape.bounds, own, axes))
        return shape if bounds == shape.bounds else Rectangle(bounds)
    if all(map(_same_axis, own, axes)):
        return shape
    if isinstance(shape, Ellipse) and (
        ellipse := _stretched(shape, [*zip(own, axes, strict=True)])
    ):
        return ellipse
    return as_polygon(gate, axes) if len(own) == 2 else None


def as_polygon(gate: Gate, axes: Sequence[Dimension]) -> Polygon:
    """A polygon, ellipse or curly quadrant as a polygon that also takes in its off-scale events."""
    shape, pairs = gate.shape, list(zip(gate.dimensions, axes, strict=True))
    resolution = shape.resolution if isinstance(shape, Polygon) else 0
    limits = [_limits(dimension, shape, resolution) for dimension in gate.dimensions]
    # The grid itself moves an edge by up to a channel.
    tolerance = max(_TOLERANCE, 0.3 / resolution) if resolution else _TOLERANCE
    straight = all(_is_straight(own, new, tolerance) for own, new in pairs)
    if straight and isinstance(shape, Polygon):
        columns = zip(*shape.vertices, strict=True)
        if all(map(_keeps_values, columns, limits, gate.dimensions, axes)):
            return Polygon(shape.vertices)
    points = _outline(gate)
    for k, (low, high) in enumerate(limits):
        points = _extended(_extended(points, k, low, -1), k, high, 1)
    # A bend can lie almost wholly within one piece of its edge, which is then divided again.
    for _ in range(0 if straight else _ROUNDS):
        count, points = len(points), _with_bends(points, pairs)
        if len(points) == count or len(points) > _ENOUGH_VERTICES:
            break
    x, y = (_values(points[:, k], *pair).tolist() for k, pair in enumerate(pairs))
    return Polygon(tuple(zip(x, y, strict=True)))


def _keeps_values(
    values: Sequence[float], limits: tuple[float, float], own: Dimension, new: Dimension
) -> bool:
    """Whether vertices can stay as they are: all within the `limits`, and in the same unit."""
    low, high = _limit_values(own.transform, limits)
    return low < min(values) and max(values) < high and own.factor == new.factor


def _limits(dimension: Dimension, shape: Shape, resolution: int) -> tuple[float, float]:
    """The positions past which an outline takes in every event."""
    low, high = dimension.limits
    if resolution:
        # Off-scale events lie on the first and the last channel of the grid.
        first = 1.0 if isinstance(dimension.transform, Biex) else 0.5
        return first / resolution, 1 - (1.5 - first) / resolution
    # A quadrant's arms have no ends.
    return (max(low, -0.9), min(high, 1.9)) if isinstance(shape, Quadrant) else (low, high)


def _same_axis(own: Dimension, new: Dimension) -> bool:
    return own.limits == new.limits and own.factor == new.factor and own.transform == new.transform


@lru_cache(1024)
def _is_straight(own: Dimension, new: Dimension, tolerance: float = _TOLERANCE) -> bool:
    """Whether a straight line on one axis is straight on the other, as far as events reach."""
    kinds = {type(own.transform), type(new.transform)}
    if kinds in ({Linear}, {Log}) or (own.transform, own.factor) == (new.transform, new.factor):
        return True
    if not all(map(math.isfinite, own.limits)):
        return False
    placed = new.transform.forward(_values(np.linspace(*own.limits, 2 * _STEPS), own, new))
    with np.errstate(invalid="ignore"):
        return bool(
            np.abs(placed - np.linspace(placed[0], placed[-1], len(placed))).max() < tolerance
        )


def _bounds(bounds: tuple[float, float], own: Dimension, new: Dimension) -> tuple[float, float]:
    """A bound past the end of its axis holds the off-scale events, so it is left open."""
    low, high = bounds
    if not _same_axis(own, new):
        least, most = _limit_values(own.transform, own.limits)
        if low > most or high <= least:
            return _LOWEST, _LOWEST
        scale = new.factor / own.factor
        low = -math.inf if low <= least else low * scale
        high = math.inf if high > most else high * scale
    # Both formats ask for at least one bound.
    return (_LOWEST, high) if (low, high) == (-math.inf, math.inf) else (low, high)


@lru_cache(256)
def _limit_values(transform: Transform, limits: tuple[float, float]) -> list[float]:
    return list(transform.inverse(limits).tolist())


def _stretched(shape: Ellipse, pairs: Sequence[tuple[Dimension, Dimension]]) -> Ellipse | None:
    """The same ellipse, if it stays one and holds no off-scale events."""
    stretches = []
    for k, (own, new) in enumerate(pairs):
        middle, reach = own.transform.forward(shape.centre[k]), math.sqrt(shape.covariance[k][k])
        low, high = middle - reach, middle + reach
        if not (_is_straight(own, new) and own.limits[0] < low < high < own.limits[1]):
            return None
        ends = new.transform.forward(own.transform.inverse([low, high]) * new.factor / own.factor)
        stretches.append((ends[1] - ends[0]) / (2 * reach))
    covariance = np.array(shape.covariance) * np.outer(stretches, stretches)
    centre = (
        at * new.factor / own.factor for at, (own, new) in zip(shape.centre, pairs, strict=True)
    )
    return replace(shape, centre=tuple(centre), covariance=tuple(map(tuple, covariance.tolist())))


def _outline(gate: Gate) -> Doubles:
    """Vertices, as positions on the gate's own axes."""
    shape = gate.shape

    def placed(points: Sequence[Sequence[float]]) -> Doubles:
        columns = np.array(points, float).T
        for values, dimension in zip(columns, gate.dimensions, strict=True):
            values[:] = dimension.transform.forward(values)
            if isinstance(shape, Polygon) and shape.resolution:
                values[np.isneginf(values)] = 0
                if isinstance(dimension.transform, Biex):
                    values.clip(0, 1, out=values)
        return np.asarray(columns.T.clip(-1e6, 1e6))

    if isinstance(shape, Polygon):
        return placed(shape.vertices)
    if isinstance(shape, Ellipse):
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
        circle = np.c_[np.cos(angles), np.sin(angles)]
        return np.asarray(placed([shape.centre]) + circle @ np.linalg.cholesky(shape.covariance).T)
    assert isinstance(shape, Quadrant)
    along = np.linspace(0, math.sqrt(2), _STEPS) ** 2
    curled, straight = np.c_[along, _CURL * along**1.5], np.array([[0.0, 0.0], [-2.0, 0.0]])
    x_arm, y_arm = (curled if above else straight for above in shape.above)
    corner = np.where(shape.above, 2.0, -2.0)
    offsets = np.vstack([x_arm[::-1], y_arm[1:, ::-1], corner])
    return np.asarray(placed([shape.dividers]) + offsets)


def _extended(points: Doubles, k: int, limit: float, side: int) -> Doubles:
    """Where the outline passes `limit` on axis `k`, it goes straight out and straight back."""
    beyond = (points[:, k] - limit) * side > 0
    if not 0 < np.count_nonzero(beyond) < len(points):
        return points
    corners, is_beyond = points.tolist(), beyond.tolist()
    kept = []
    for i, point in enumerate(corners):
        if is_beyond[i] != is_beyond[i - 1]:
            last = corners[i - 1]
            share = (limit - point[k]) / (point[k] - last[k])
            crossing = [at + share * (at - before) for at, before in zip(point, last, strict=True)]
            far = crossing.copy()
            far[k] = _FAR[side > 0]
            kept += [crossing, far] if is_beyond[i] else [far, crossing]
        if not is_beyond[i]:
            kept.append(point)
    return np.array(kept)


def _with_bends(points: Doubles, pairs: Sequence[tuple[Dimension, Dimension]]) -> Doubles:
    """With further vertices along each edge that is a curve on the new axes."""
    steps = np.arange(_STEPS + 1)
    edges = np.concatenate([points[1:], points[:1]]) - points
    along = points[:, None] + edges[:, None] * (steps / _STEPS)[:, None]
    x, y = (
        new.transform.forward(_values(along[..., k], own, new)).clip(-1e3, 1e3)
        for k, (own, new) in enumerate(pairs)
    )
    x, y = x - x[:, :1], y - y[:, :1]
    length = np.hypot(x[:, -1], y[:, -1])
    bulge = np.abs(x * y[:, -1:] - y * x[:, -1:]).max(1) / np.maximum(length, 1e-12)
    # Halving the pieces of a curve quarters their bulge.
    halvings = np.ceil(np.log2(np.maximum(bulge / _TOLERANCE, 1)) / 2).astype(int)
    stride = np.maximum(_STEPS >> halvings, 4)
    return np.asarray(along[:, :-1][steps[:-1] % stride[:, None] == 0])


def _values(positions: Doubles, own: Dimension, new: Dimension) -> Doubles:
    values = own.transform.inverse(positions)
    # Events can lie far past the ends of an axis, and below zero on a log one.
    far = _REACH * max(map(abs, _limit_values(own.transform, (0.0, 1.0))))
    values[positions == _FAR[1]] = far
    if not isinstance(new.transform, Log):
        values[positions == _FAR[0]] = -far
    return np.asarray(values.clip(-1e30, 1e30) * (new.factor / own.factor))
