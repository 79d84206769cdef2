"""One sample's gates for populations that were learned from labels, built from the root down."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks, Words, unpack
from cytosift.gates.shapes import Boolean, GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.labelled.method import Calls, Found, Parent


def as_outline(gate: Gate) -> Gate:
    """A population's shape as a helper, from which an exclusive sibling's events are taken."""
    name = f"{gate.name} (outline)"
    return replace(gate, name=name, path=(*gate.parent, name), helper=True)


class GrowingTree:
    """The gates that are placed so far, with their masks.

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
        self._sample = sample
        self._corrections = {gate.path: gate for gate in corrections}
        self._fixed = {gate.path: gate for gate in shared} | self._corrections
        self._gates: dict[GatePath, Gate] = {}
        self._words: dict[GatePath, Words] = {}
        self._paths: dict[str, GatePath] = {}
        self.calls: dict[str, Calls] = {}
        self._apply(list(above))
        self._above = set(self._gates)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def parent(self, name: str) -> Parent:
        mask = unpack(self._words[self._paths[name]], len(self._sample.events))
        return Parent.of(mask, self.calls.get(name))

    def add(
        self,
        found: Mapping[str, Found],
        parent: str | None,
        within: Parent | None,
        rivals: Mapping[str, Collection[str]],
    ) -> None:
        """Add siblings. Each gives up the events that it shares with earlier `rivals`."""
        start = self._paths[parent] if parent else ()
        self._apply([gate for name in found for gate in self._chain(name, found[name], start)])
        corrected = [name for name in found if self._paths[name] in self._corrections]
        for name in found:
            if name not in corrected:
                others = [*rivals[name], *(other for other in corrected if name in rivals[other])]
                self._exclude(name, [self._paths[other] for other in others])
            calls = found[name].calls.within(within.calls) if within else found[name].calls
            words = self._words[self._paths[name]]
            self.calls[name] = calls.agreeing(unpack(words, len(self._sample.events)))

    def finish(self, populations: Collection[str]) -> tuple[GateTree, PackedMasks]:
        """Those `populations`, and the gates that they rest on, as helpers."""
        shown = self._above | {self._paths[name] for name in populations}
        needed = set(shown)
        for gate in reversed(self._gates.values()):
            if gate.path in needed:
                needed.update(gate.needs)
        gates = [
            gate if gate.helper or path in shown else replace(gate, helper=True)
            for path, gate in self._gates.items()
            if path in needed
        ]
        tree, events = GateTree(gates), len(self._sample.events)
        words = {name: self._words[gate.path] for name, gate in tree.items()}
        counts = {name: int(np.count_nonzero(unpack(own, events))) for name, own in words.items()}
        return tree, PackedMasks(words, counts, events)

    def _chain(self, name: str, found: Found, start: GatePath) -> list[Gate]:
        if found.outline:
            gates = found.outline.gates(name, start)
        else:
            mask = np.zeros(len(self._sample.events), bool)
            mask[found.calls.called] = True
            gates = [Gate(name, (*start, name), (), Membership.of(mask))]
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

    def _exclude(self, name: str, rivals: Sequence[GatePath]) -> None:
        path = self._paths[name]
        outline = self._chosen(as_outline(self._gates[path]))
        inner = outline.path
        if inner not in self._fixed:
            rivals = [other for other in rivals if (self._words[other] & self._words[path]).any()]
            if not rivals:
                return
        gate = self._gates.pop(path)
        if isinstance(gate.shape, Membership):
            words = self._words[path] & ~np.bitwise_or.reduce([self._words[r] for r in rivals])
            self._apply([replace(gate, shape=Membership(words.tobytes(), gate.shape.events))])
        else:
            self._apply([outline, Gate(name, path, (), Boolean("and", (inner,), tuple(rivals)))])

    def _apply(self, gates: Sequence[Gate]) -> None:
        """Evaluate new gates, with the masks of earlier ones standing in for those."""
        if not gates:
            return
        events, new = len(self._sample.events), {gate.path for gate in gates}
        earlier = sorted({path for gate in gates for path in gate.needs} - new, key=len)
        known = [
            Gate("", p, (), Membership(self._words[p].tobytes(), events), helper=True)
            for p in earlier
        ]
        numbered = [replace(gate, name=str(i), helper=False) for i, gate in enumerate(gates)]
        masks = evaluate([*known, *numbered], self._sample.header, self._sample.events)[0]
        for i, gate in enumerate(gates):
            self._gates[gate.path], self._words[gate.path] = gate, masks.words[str(i)]
            if not gate.helper:
                self._paths[gate.name] = gate.path
