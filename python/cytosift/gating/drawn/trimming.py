"""Siblings that were drawn apart stay apart: where a move makes two overlap, one gives way."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles, Floats
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate
from cytosift.gates.masks import PackedMasks, unpack
from cytosift.gates.shapes import Ellipse, GatePath, Polygon, Quadrant, Rectangle
from cytosift.gating.drawn.axes import values_on
from cytosift.gating.drawn.placement import Move, Placement
from cytosift.gating.drawn.projection import gap_between, span

# An edge goes this far beyond the events that it gives up, in lengths of an axis.
_CLEARANCE = 0.001
# Of two gates, the one with the freer shape gives way.
_YIELDING = {"polygon": 3, "ellipse": 2, "rectangle": 1, "range": 1}


def kept_apart(placement: Placement, sample: Sample, masks: PackedMasks) -> dict[GatePath, Gate]:
    """Of each two exclusive gates that share events, one that is drawn back."""
    trimmed: dict[GatePath, Gate] = {}
    for first, second in _clashes(placement, masks):
        both = masks.words[first.gate.name] & masks.words[second.gate.name]
        if np.count_nonzero(both) and _were_moved(first, second):
            events = sample.events[np.flatnonzero(unpack(both, masks.events))]
            if gate := _give_way(first.gate, second.gate, sample.header, events):
                trimmed[gate.path] = gate
    return trimmed


def may_overlap(placement: Placement) -> bool:
    """Whether any events at all could lie in two exclusive gates, going by their ranges."""
    moves, families = placement.moves, placement.panel_tree.exclusive
    ranges = {
        i: {axis: span(moves[i].gate, k) for k, axis in enumerate(moves[i].panel_gate.axes)}
        for family in families
        for i in family.members
    }
    for a, b in (pair for family in families for pair in family.pairs):
        gap = gap_between(ranges[a], ranges[b])
        if gap < 0 or (gap == 0 and not (_is_box(moves[a].gate) and _is_box(moves[b].gate))):
            return True
    return False


def _is_box(gate: Gate) -> bool:
    """Such a gate holds its lower sides and not its upper ones, so two that touch share nothing."""
    shape = gate.shape
    return isinstance(shape, Rectangle) or (isinstance(shape, Quadrant) and not shape.curly)


def _clashes(placement: Placement, masks: PackedMasks) -> Iterator[tuple[Move, Move]]:
    """The exclusive pairs in which each gate shares an event with some sibling."""
    moves = placement.moves
    for family in placement.panel_tree.exclusive:
        words = {i: masks.words[moves[i].gate.name] for i in family.members}
        once, twice = np.zeros((2, len(words[family.members[0]])), np.uint64)
        for own in words.values():
            twice |= once & own
            once |= own
        if np.count_nonzero(twice):
            sharing = (i for i, own in words.items() if np.count_nonzero(own & twice))
            pairs = filter(family.pairs.__contains__, combinations(sharing, 2))
            yield from ((moves[a], moves[b]) for a, b in pairs)


def _were_moved(*moves: Move) -> bool:
    """Neither was given by a person, and not both are as they were drawn."""
    return all(move.placed for move in moves) and any(m.gate != m.unmoved for m in moves)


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
