"""One sample's gates for populations that were learned from labels, built from the root down."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate, with_needs
from cytosift.gates.kernel import evaluate_changes
from cytosift.gates.masks import PackedMasks, Words, unpack
from cytosift.gates.shapes import Boolean, GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.boundaries.shapes import Outline

# Populations that are evaluated together. Each takes a mask for every step.
AT_ONCE = 32


def as_outline(gate: Gate) -> Gate:
    """A population's shape as a helper, from which an exclusive sibling's events are taken."""
    name = f"{gate.name} (outline)"
    return replace(gate, name=name, path=(*gate.parent, name), helper=True)


class GrowingTree:
    """The gates that are placed so far, with the `masks` of their populations.

    Parameters
    ----------
    above
        Gates of another model, which may serve as parents.
    shared, corrections
        Gates that replace those at their paths. Corrections outrank all others.
    """

    def __init__(
        self,
        sample: Sample,
        above: Iterable[Gate],
        shared: Iterable[Gate],
        corrections: Iterable[Gate],
    ) -> None:
        self.sample = sample
        self.masks: dict[str, Words] = {}
        self._corrections = {gate.path: gate for gate in corrections}
        self._fixed = {gate.path: gate for gate in shared} | self._corrections
        self._gates: dict[GatePath, Gate] = {}
        self._counts: dict[str, int] = {}
        self._paths: dict[str, GatePath] = {}
        if gates := list(above):
            self._apply(gates)
        self._above = set(self._gates)

    def add(
        self,
        shapes: Mapping[str, Outline | Words],
        parent: str | None,
        rivals: Mapping[str, Collection[str]],
    ) -> None:
        """Add siblings, from their edges or events. Each yields those it shares with `rivals`."""
        start = self._paths[parent] if parent else ()
        chains = [self._chain(name, shape, start) for name, shape in shapes.items()]
        for first in range(0, len(chains), AT_ONCE):
            self._apply([gate for chain in chains[first : first + AT_ONCE] for gate in chain])
        corrected = [name for name in shapes if self._paths[name] in self._corrections]
        for name in shapes:
            if name not in corrected:
                others = [*rivals[name], *(other for other in corrected if name in rivals[other])]
                self._exclude(name, others)

    def finish(self, populations: Collection[str]) -> tuple[GateTree, PackedMasks]:
        """Those `populations`, and the gates that they rest on, as helpers."""
        shown = self._above | {self._paths[name] for name in populations}
        needed = with_needs([*self._gates.values()], shown)
        tree = GateTree(
            gate if gate.helper or path in shown else replace(gate, helper=True)
            for path, gate in self._gates.items()
            if path in needed
        )
        words = {name: self.masks[name] for name in tree}
        counts = {name: self._counts[name] for name in tree}
        return tree, PackedMasks(words, counts, len(self.sample.events))

    def _chain(self, name: str, shape: Outline | Words, start: GatePath) -> list[Gate]:
        if isinstance(shape, Outline):
            gates = shape.gates(name, start)
        else:
            events = Membership(shape.tobytes(), len(self.sample.events))
            gates = [Gate(name, (*start, name), (), events)]
        given = self._corrections.get(gates[-1].path)
        if given and isinstance(given.shape, Membership):
            # A list of events is the whole population, which the steps above it must not cut.
            gates = [
                replace(g, dimensions=(), shape=given.shape, inside=given.inside) for g in gates
            ]
            return [*gates[:-1], replace(given, name=name, helper=False)]
        return [self._chosen(gate) for gate in gates]

    def _chosen(self, gate: Gate) -> Gate:
        given = self._fixed.get(gate.path)
        return replace(given, name=gate.name, helper=gate.helper) if given else gate

    def _exclude(self, name: str, rivals: Sequence[str]) -> None:
        path = self._paths[name]
        outline = self._chosen(as_outline(self._gates[path]))
        listed = isinstance(self._gates[path].shape, Membership)
        given = outline.path in self._fixed and not listed
        if not given:
            rivals = [other for other in rivals if (self.masks[other] & self.masks[name]).any()]
            if not rivals:
                return
        gate, others = self._gates.pop(path), tuple(self._paths[other] for other in rivals)
        both = Gate(name, path, (), Boolean("and", (outline.path,), others))
        if given:
            self._apply([outline, both])
            return
        taken = np.bitwise_or.reduce([self.masks[other] for other in rivals])
        words = self.masks[name] = self.masks[name] & ~taken
        events = len(self.sample.events)
        self._counts[name] = int(np.count_nonzero(unpack(words, events)))
        if listed:
            self._gates[path] = replace(gate, shape=Membership(words.tobytes(), events))
        else:
            self._gates |= {outline.path: outline, path: both}

    def _apply(self, gates: Sequence[Gate]) -> None:
        """Evaluate new gates. Only the populations' masks are kept."""
        new, sample = {gate.path: gate for gate in gates}, self.sample
        self._gates |= new
        known = PackedMasks(self.masks, self._counts, len(sample.events))
        found = evaluate_changes([*self._gates.values()], new, known, sample.header, sample.events)
        for name, path in ((gate.name, gate.path) for gate in gates if not gate.helper):
            # A view would keep the helpers' masks too.
            self.masks[name], self._counts[name] = found.words[name].copy(), found.counts[name]
            self._paths[name] = path
