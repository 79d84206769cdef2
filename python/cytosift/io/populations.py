"""Which gates of a study's samples are the same population, and what to call it."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from cytosift._util.names import name_key
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Ellipse, GatePath, Polygon, Quadrant, Rectangle
from cytosift.io.recorded import RecordedGates

_TRIED = 8


def name_populations(trees: Sequence[RecordedGates]) -> None:
    """Give each gate its own name, or its whole path where the name stands for other cells too."""
    known = {path: gate for tree in reversed(trees) for path, gate in tree.gates.items()}
    # What cytosift wrote may have its name already, and a helper needs none.
    given = {p: gate.name for p, gate in known.items() if gate.helper or gate.name != p[-1]}
    ambiguous: set[str] = set()
    by_name: dict[str, list[GatePath]] = {}
    for tree in trees:
        seen: set[str] = set()
        for path in tree.gates.keys() - given.keys():
            (ambiguous if path[-1] in seen else seen).add(path[-1])
    unnamed = [path for path in known if path not in given]
    for path in unnamed:
        by_name.setdefault(path[-1], []).append(path)
    for name, paths in by_name.items():
        if name not in ambiguous and not _one_population(paths, known):
            ambiguous.add(name)
    named = {name for path, name in given.items() if not known[path].helper}
    ambiguous |= named
    taken = by_name.keys() - ambiguous | named
    names = dict(given)
    for path in unnamed:
        names[path] = path[-1]
        if path[-1] in ambiguous:
            names[path] = "/".join(path)
            # A gate may itself be called as another's path is.
            while names[path] in taken:
                names[path] = f"/{names[path]}"
            taken.add(names[path])
    for tree in trees:
        tree.gates = {path: replace(gate, name=names[path]) for path, gate in tree.gates.items()}


def _one_population(paths: Sequence[GatePath], known: Mapping[GatePath, Gate]) -> bool:
    """Whether one path leads to the same cells as all the others do."""
    return any(all(_same_cells(one, other, known) for other in paths) for one in paths[:_TRIED])


def _same_cells(first: GatePath, second: GatePath, known: Mapping[GatePath, Gate]) -> bool:
    """So where one sample has further gates on the way, or calls an ancestor otherwise."""
    if first == second:
        return True
    shared = next((name for name in reversed(first[:-1]) if name in second[:-1]), None)
    ends = [0 if shared is None else len(p) - 1 - p[-2::-1].index(shared) for p in (first, second)]
    between = (
        [known.get(path[: n + 1]) for n in range(end, len(path) - 1)]
        for path, end in zip((first, second), ends, strict=True)
    )
    fewer, more = sorted(between, key=len)
    if not all(any(_overlap(one, other) for other in more) for one in fewer):
        return False
    return _same_cells(first[: ends[0]], second[: ends[1]], known)


def _overlap(first: Gate | None, second: Gate | None) -> bool:
    """Whether two gates are on the same detectors, and mostly in the same place."""
    ours, theirs = _extent(first), _extent(second)
    if not ours or ours.keys() != theirs.keys():
        return False
    for detector, (low, high) in ours.items():
        other_low, other_high = theirs[detector]
        shared = min(high, other_high) - max(low, other_low)
        if shared < 0.5 * min(high - low, other_high - other_low):
            return False
    return True


def _extent(gate: Gate | None) -> dict[str, list[float]]:
    """Per detector, the positions between which a gate lies."""
    if gate is None or not gate.inside:
        return {}
    shape = gate.shape
    if isinstance(shape, Rectangle | Quadrant):
        points = np.array(shape.bounds)
    elif isinstance(shape, Polygon | Ellipse):
        points = np.transpose(shape.vertices if isinstance(shape, Polygon) else [shape.centre])
    else:
        return {}
    extent = {}
    for k, dimension in enumerate(gate.dimensions):
        positions = dimension.transform.forward(points[k]).clip(-1, 10)
        reach = shape.covariance[k][k] ** 0.5 if isinstance(shape, Ellipse) else 0
        extent[name_key(dimension.detector)] = [positions.min() - reach, positions.max() + reach]
    return extent
