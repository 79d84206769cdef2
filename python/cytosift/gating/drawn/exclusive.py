"""Siblings that were drawn apart stay apart: where a move makes two overlap, one gives way."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles, Floats
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks, unpack
from cytosift.gates.shapes import Ellipse, GatePath, Polygon, Rectangle
from cytosift.gating.drawn.axes import values_on
from cytosift.gating.drawn.panel_tree import PanelTree
from cytosift.gating.drawn.placement import Placement

# Two shapes are apart if they share at most this much of the smaller, as when their edges touch.
_SLIVER = 0.01
_POINTS, _MOST_FILES = 96, 8
# An edge goes this far beyond the events that it gives up, in lengths of an axis.
_CLEARANCE = 0.001
# Of two gates, the one with the freer shape gives way.
_YIELDING = {"polygon": 3, "ellipse": 2, "rectangle": 1, "range": 1}


def exclusive_pairs(panel_tree: PanelTree) -> list[tuple[int, int]]:
    """Siblings that fit on one plot, and that no gated file lets overlap.

    Rectangles and quadrants on the same axes, from the same files, need no check: a warp
    keeps their sides in order.
    """
    families: dict[GatePath, list[int]] = {}
    for i, own in enumerate(panel_tree.gates):
        gate = own.choices[0]
        if own.axes and gate.inside and not gate.helper and not own.timed:
            families.setdefault(gate.parent, []).append(i)
    pairs = []
    for a, b in (pair for family in families.values() for pair in combinations(family, 2)):
        first, second = panel_tree.gates[a], panel_tree.gates[b]
        theirs = dict(zip(second.files, second.choices, strict=True))
        ours = zip(first.files, first.choices, strict=True)
        both = [(gate, theirs[file]) for file, gate in ours if file in theirs]
        axes = [axis for k in {*first.axes, *second.axes} if (axis := panel_tree.axes[k])]
        slanted = any(isinstance(g.shape, Polygon | Ellipse) for two in both for g in two)
        same_plot, same_files = first.axes == second.axes, first.files == second.files
        # A gate that a person moved alone, on a plot of its own, may be meant to overlap.
        at_risk = (slanted or not same_files) if same_plot else same_files
        at_risk &= bool(both) and len(axes) == 2
        if at_risk and all(_apart(two, axes) for two in both[:_MOST_FILES]):
            pairs.append((a, b))
    return pairs


def kept_apart(
    placement: Placement, pairs: Sequence[tuple[int, int]], sample: Sample, masks: PackedMasks
) -> dict[GatePath, Gate]:
    """One gate of each pair that overlaps, drawn back."""
    moves = placement.moves
    trimmed: dict[GatePath, Gate] = {}
    for first, second in ((moves[a], moves[b]) for a, b in pairs):
        both = masks.words[first.gate.name] & masks.words[second.gate.name]
        if not (first.placed and second.placed and np.count_nonzero(both)):
            continue
        if first.gate != first.unmoved or second.gate != second.unmoved:
            events = sample.events[np.flatnonzero(unpack(both, masks.events))]
            gate = _give_way(first.gate, second.gate, sample.header, events)
            trimmed |= {gate.path: gate} if gate else {}
    return trimmed


def _give_way(first: Gate, second: Gate, header: Header, events: Floats) -> Gate | None:
    """One of two gates without some `events` that both hold."""
    gate = max(second, first, key=lambda own: _YIELDING.get(own.kind, 0))
    scales = [dimension.transform for dimension in gate.dimensions]
    places = [
        d.transform.forward(values_on(d, header, events)).clip(*d.limits) for d in gate.dimensions
    ]
    points = np.nan_to_num(np.column_stack(places), neginf=0.0)
    if isinstance(shape := gate.shape, Ellipse):
        away = points - [scale.forward(at) for scale, at in zip(scales, shape.centre, strict=True)]
        squared = np.einsum("ij,jk,ik->i", away, np.linalg.inv(shape.covariance), away).min()
        covariance = np.array(shape.covariance) * max(0.99 * squared, 0.25)
        return replace(
            gate, shape=replace(shape, covariance=tuple(map(tuple, covariance.tolist())))
        )
    if isinstance(shape, Rectangle):
        bounds = np.array([s.forward(own) for s, own in zip(scales, shape.bounds, strict=True)])
        past = np.column_stack([points.max(axis=0) + _CLEARANCE, points.min(axis=0) - _CLEARANCE])
        axis, side = divmod(int(np.abs(past - bounds).argmin()), 2)
        sides = [list(own) for own in shape.bounds]
        sides[axis][side] = float(scales[axis].inverse(past[axis, side]))
        return replace(gate, shape=Rectangle(tuple((low, high) for low, high in sides)))
    if not isinstance(shape, Polygon):
        return None
    drawn = np.array(shape.vertices)
    ring = np.column_stack([scale.forward(drawn[:, k]) for k, scale in enumerate(scales)])
    ring = np.nan_to_num(ring, neginf=0.0)
    # On a grid, a vertex goes to a whole channel, and the outline is inside.
    moves = _inward(ring, points, _CLEARANCE + (0.7 / shape.resolution if shape.resolution else 0))
    moved = np.column_stack([scale.inverse((ring + moves)[:, k]) for k, scale in enumerate(scales)])
    vertices = np.where(moves == 0, drawn, moved).tolist()
    return replace(gate, shape=replace(shape, vertices=tuple(map(tuple, vertices))))


def _inward(ring: Doubles, points: Doubles, clearance: float) -> Doubles:
    """How each vertex moves so that every edge passes the points that it is nearest to."""
    edges = np.roll(ring, -1, axis=0) - ring
    lengths = np.linalg.norm(edges, axis=1).clip(1e-12)
    away = points[:, None] - ring
    along = ((away * edges).sum(axis=2) / lengths**2).clip(0, 1)
    distances = np.linalg.norm(away - along[..., None] * edges, axis=2)
    depths = np.zeros(len(ring))
    np.maximum.at(depths, distances.argmin(axis=1), distances.min(axis=1) + clearance)
    turn = np.sign((ring[:, 0] * edges[:, 1] - ring[:, 1] * edges[:, 0]).sum())
    own = turn * np.column_stack([-edges[:, 1], edges[:, 0]]) * (depths / lengths)[:, None]
    before = np.roll(own, 1, axis=0)
    moves: Doubles = np.where((depths >= np.roll(depths, 1))[:, None], own, before)
    return moves


def _apart(two: Sequence[Gate], axes: Sequence[Dimension]) -> bool:
    """Going by points that lie evenly all over the plot."""
    steps = (np.arange(_POINTS) + 0.37) / _POINTS
    columns = np.meshgrid(*(axis.transform.inverse(steps) for axis in axes))
    sample = Sample(np.column_stack([column.ravel() for column in columns]), ["x", "y"])
    names = dict(zip((axis.detector for axis in axes), "xy", strict=True))

    def plain(drawn: Dimension) -> Dimension:
        name = names[drawn.detector]
        return Dimension(name, name, None, drawn.transform, drawn.limits)

    gates = [
        Gate(name, (name,), tuple(map(plain, gate.dimensions)), gate.shape)
        for name, gate in zip("ab", two, strict=True)
    ]
    masks = evaluate(gates, sample.header, sample.events)[0]
    smaller = min(masks.counts.values())
    return bool(smaller and (masks["a"] & masks["b"]).sum() <= _SLIVER * smaller)
