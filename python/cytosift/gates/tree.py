"""A sample's gates. What is drawn, what is counted and what is exported is this one object."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from cytosift._util.arrays import Mask
from cytosift._util.names import listing, spelled
from cytosift.data.columns import repeated
from cytosift.data.conversion import as_sample
from cytosift.errors import GateError, UnknownGateError
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.shapes import GatePath

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

    from cytosift.data.sample import Sample


class GateTree(Mapping[str, Gate]):
    """Gates by population name or by path. It cannot be changed; `replace` gives another.

    Parameters
    ----------
    gates
        In any order. Each one's parent and operands must be among them.

    Attributes
    ----------
    gates : tuple of Gate
        All of them, helpers too, each after those that it needs.

    Examples
    --------
    >>> from cytosift import Sample
    >>> from cytosift.gates import Dimension, Gate, GateTree, Rectangle
    >>> cd3 = Gate("T", ("T",), (Dimension("CD3", "CD3"),), Rectangle(((500, 9000),)))
    >>> tree, sample = GateTree([cd3]), Sample([[20], [800]], markers=["CD3"])
    >>> tree.apply(sample)
    {'T': array([False,  True])}
    >>> tree.replace("T", shape=Rectangle(((10, 9000),))).apply(sample)
    {'T': array([ True,  True])}
    """

    def __init__(self, gates: Iterable[Gate]) -> None:
        listed = list(gates)
        self._by_path = {gate.path: gate for gate in listed}
        self._by_name = {gate.name: gate for gate in listed if not gate.helper}
        names = [gate.name for gate in listed if not gate.helper]
        if len(self._by_path) < len(listed) or len(self._by_name) < len(names):
            twice = repeated(names) or repeated("/".join(gate.path) for gate in listed)
            raise GateError(f"Several gates are called {listing(twice)}. Rename all but one.")
        self.gates = _in_order(self._by_path)

    def apply(self, sample: "Sample | DataFrame | AnnData") -> dict[str, Mask]:
        """Gate a sample.

        Parameters
        ----------
        sample
            A Sample, or a DataFrame or AnnData of values in the gates' units.

        Returns
        -------
        dict
            Population name to a boolean mask with an entry per event.
        """
        sample = as_sample(sample)
        masks = evaluate(self.gates, sample.header, sample.events)[0]
        return {name: masks[name] for name in self}

    def replace(self, key: str | GatePath, **changes: Any) -> "GateTree":
        """A tree in which one gate has these attributes changed.

        Parameters
        ----------
        key
            The gate's name or path.
        **changes
            Attributes of `Gate`, such as `shape=Rectangle(...)`.

        Returns
        -------
        GateTree
        """
        changed = self[key]
        gates = self._by_path.values()
        return GateTree(replace(gate, **changes) if gate is changed else gate for gate in gates)

    def __getitem__(self, key: str | GatePath) -> Gate:
        if isinstance(key, tuple):
            gate = self._by_path.get(key)
        else:
            named = self._by_name
            gate = named.get(key) or named.get(spelled(str(key), named) or "")
        if gate is None:
            raise UnknownGateError(f"There is no gate {key!r}. There are {listing(self, 100)}.")
        return gate

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GateTree) and self._by_path == other._by_path

    def __repr__(self) -> str:
        lines = (
            f"{'  ' * len(gate.path)}{gate.name}: {gate.kind} {' '.join(gate.markers)}".rstrip()
            for gate in self.values()
        )
        return "\n".join(["GateTree", *lines])

    @cached_property
    def parents(self) -> dict[str, str]:
        """Each population's nearest ancestor that is a population, where it has one."""
        parents = {}
        for name, gate in self._by_name.items():
            above = (self._by_path[gate.path[:n]] for n in range(len(gate.parent), 0, -1))
            if parent := next((older for older in above if not older.helper), None):
                parents[name] = parent.name
        return parents

    @cached_property
    def markers(self) -> dict[str, tuple[str, ...]]:
        """The markers that each population's own gate, or its operands, are drawn on."""
        drawn: dict[GatePath, tuple[str, ...]] = {}
        for gate in self.gates:
            through = (marker for path in gate.operands for marker in drawn[path])
            drawn[gate.path] = tuple(dict.fromkeys([*gate.markers, *through]))
        return {name: drawn[gate.path] for name, gate in self._by_name.items()}

    def with_markers(self, names: Mapping[str, str]) -> "GateTree":
        """With new `names` for some of the markers, by their old ones.

        @private
        """
        gates = []
        for gate in self._by_path.values():
            renamed = (replace(d, marker=names.get(d.marker, d.marker)) for d in gate.dimensions)
            gates.append(replace(gate, dimensions=tuple(renamed)))
        return GateTree(gates)


def _in_order(gates: Mapping[GatePath, Gate]) -> tuple[Gate, ...]:
    seen: set[GatePath] = set()
    for gate in gates.values():
        if not seen.issuperset(gate.needs):
            break
        seen.add(gate.path)
    else:
        return tuple(gates.values())
    try:
        order = TopologicalSorter({path: gate.needs for path, gate in gates.items()}).static_order()
        return tuple(gates[path] for path in order)
    except CycleError:
        raise GateError("Some gates rest on each other. Remove one of them.") from None
    except KeyError as error:
        raise GateError(f"A gate rests on {error}, which is not in the tree. Add it.") from None
