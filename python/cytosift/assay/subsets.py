"""Every Boolean subset of some sibling gates."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from cytosift._util.names import listing, plain, population_key
from cytosift.errors import GateError, SettingError
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Boolean, GatePath, Quadrant
from cytosift.gates.tree import GateTree

MOST_GATES = 10


class _Operand(NamedTuple):
    """What subsets call it, and the gate that it is, or the two quadrants that make it up."""

    label: str
    gates: tuple[Gate, ...]


def combine(tree: GateTree, gates: str | Iterable[str]) -> GateTree:
    """Add every Boolean subset of some sibling gates, under each parent that has them all.

    Parameters
    ----------
    tree
        A sample's gates.
    gates
        From 2 to 10 names, as a list or with commas between them. A final "+" may be left out.
        The marker of a quadrant's axis stands for the two quadrants on its positive side.

    Returns
    -------
    GateTree
        The same gates, the subsets, and a gate for the events in any of them.

    Examples
    --------
    >>> from cytosift.gates import Dimension, Gate, GateTree, Rectangle
    >>> bright = Rectangle(((500, 1e6),))
    >>> tree = GateTree(Gate(m, (m,), (Dimension(m, m),), bright) for m in ("IFNg", "IL2"))
    >>> list(combine(tree, "IFNg,IL2"))[2:]
    ['IFNg+IL2+', 'IFNg+IL2-', 'IFNg-IL2+', 'IFNg-IL2-', 'any of IFNg, IL2']
    """
    return GateTree([*tree.gates, *subset_gates(tree, gates)])


def subset_gates(tree: GateTree, gates: str | Iterable[str]) -> list[Gate]:
    """The gates that `combine` adds to a tree.

    Parameters
    ----------
    tree, gates
        As for `combine`.

    Returns
    -------
    list of Gate
        Boolean gates. Each is named by its whole path if its operands are.

    Raises
    ------
    GateError
        No parent has all of `gates`.

    Examples
    --------
    >>> from cytosift.gates import Dimension, Gate, GateTree, Rectangle
    >>> bright = Rectangle(((500, 1e6),))
    >>> tree = GateTree(Gate(m, (m,), (Dimension(m, m),), bright) for m in ("IFNg", "IL2"))
    >>> subset_gates(tree, ["IFNg", "IL2"])[1].shape
    Boolean(operator='and', operands=(('IFNg',),), complements=(('IL2',),))
    """
    names = gate_names(gates)
    families: dict[GatePath, list[Gate]] = {}
    for gate in tree.values():
        # Helper gates may lie between a population and its parent.
        parent = tree[tree.parents[gate.name]].path if gate.name in tree.parents else ()
        families.setdefault(parent, []).append(gate)
    found = {
        parent: [operand for name in names if (operand := _operand(name, children))]
        for parent, children in families.items()
    }
    complete = {parent: own for parent, own in found.items() if len(own) == len(names)}
    if not complete:
        nearest = max(found, key=lambda parent: len(found[parent]), default=())
        choices = families[nearest] if found.get(nearest) else tree.values()
        raise GateError(
            f"No population has all of {listing(names)} as its children, so they cannot be "
            f"combined. Choose among: {listing(dict.fromkeys(g.path[-1] for g in choices))}."
        )
    added: list[Gate] = []
    for parent, operands in complete.items():
        if len({operand.gates for operand in operands}) < len(operands):
            raise SettingError(f"{listing(names)} name one gate twice. Give each gate once.")
        by_path = len(complete) > 1 or any(g.name != g.path[-1] for o in operands for g in o.gates)
        added += _subsets(tree, parent, operands, by_path)
    return added


def gate_names(gates: str | Iterable[str]) -> list[str]:
    """The names to combine, if there are neither too few nor too many."""
    typed = gates.split(",") if isinstance(gates, str) else gates
    names = [name for name in (plain(str(name)) for name in typed) if name]
    if not 2 <= len(names) <= MOST_GATES:
        raise SettingError(
            f"Give 2 to {MOST_GATES} gates to combine, as in IFNg,IL2; not {len(names)}."
        )
    return names


def _stem(name: str) -> str:
    return name.rstrip("+ ") or name


def _operand(name: str, children: Sequence[Gate]) -> _Operand | None:
    """The one child that `name` stands for. An exact name outranks a shortened one."""
    exact, stem = population_key(name), population_key(_stem(name))
    for named in (
        [g for g in children if exact in (population_key(g.name), population_key(g.path[-1]))],
        [g for g in children if stem == population_key(_stem(g.path[-1]))],
        [g for g in children if stem == population_key(_stem(_without_parent(g)))],
    ):
        if len(named) == 1:
            label = _stem(_without_parent(named[0]))
            return _Operand(f"({label})" if label.endswith("-") else label, (named[0],))
    positive = [
        (marker, gate)
        for gate in children
        if isinstance(gate.shape, Quadrant) and gate.inside
        for marker, above in zip(gate.markers, gate.shape.above, strict=True)
        if above and population_key(marker) == stem
    ]
    if len(positive) == 2 and positive[0][1].markers == positive[1][1].markers:
        return _Operand(positive[0][0], tuple(gate for _, gate in positive))
    return None


def _without_parent(gate: Gate) -> str:
    """A gate's own name, less its parent's: IFNg+ for "CD4 IFNg+" below "CD4+"."""
    own = gate.path[-1]
    for prefix in (*gate.parent, *map(_stem, gate.parent)):
        rest = own.removeprefix(prefix)
        if rest != own and (short := rest.lstrip(" _/|:")) not in (rest, ""):
            return short
    return own


def _subsets(
    tree: GateTree, parent: GatePath, operands: Sequence[_Operand], by_path: bool
) -> list[Gate]:
    present = {gate.path: gate.shape for gate in tree.gates}
    taken = {population_key(name) for name in tree}
    added = []

    def add(own: str, shape: Boolean, helper: bool = False) -> GatePath:
        # A gate that a person drew and named like a subset stays theirs.
        while present.get((*parent, own), shape) != shape:
            own += " (Boolean)"
        path = (*parent, own)
        if path not in present:
            name = "/".join(path) if by_path or population_key(own) in taken else own
            while population_key(name) in taken:
                name = f"/{name}"
            added.append(Gate(name, path, (), shape, helper=helper))
        return path

    paths = [
        gates[0].path
        if len(gates) == 1
        else add(f"{label}+ quadrants", Boolean("or", tuple(g.path for g in gates)), helper=True)
        for label, gates in operands
    ]
    labels = [operand.label for operand in operands]
    for signs in product("+-", repeat=len(paths)):
        inside = tuple(path for path, sign in zip(paths, signs, strict=True) if sign == "+")
        outside = tuple(path for path in paths if path not in inside)
        name = "".join(label + sign for label, sign in zip(labels, signs, strict=True))
        add(name, Boolean("and", inside, outside))
    add(f"any of {', '.join(labels)}", Boolean("or", tuple(paths)))
    return added
