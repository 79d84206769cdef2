"""One sample's gates for populations that were learned from labels, built from the root down."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate, with_needs
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks, Words
from cytosift.gates.shapes import Boolean, GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.boundaries.shapes import Outline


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
        self._words: dict[GatePath, Words] = {}
        self._counts: dict[GatePath, int] = {}
        self._paths: dict[str, GatePath] = {}
        self._apply(list(above))
        self._above = set(self._gates)

    def add(
        self,
        shapes: Mapping[str, Outline | Words],
        parent: str | None,
        rivals: Mapping[str, Collection[str]],
    ) -> None:
        """Add siblings, from their edges or events. Each yields those it shares with `rivals`."""
        start = self._paths[parent] if parent else ()
        self._apply([gate for name in shapes for gate in self._chain(name, shapes[name], start)])
        corrected = [name for name in shapes if self._paths[name] in self._corrections]
        for name in shapes:
            if name not in corrected:
                others = [*rivals[name], *(other for other in corrected if name in rivals[other])]
                self._exclude(name, [self._paths[other] for other in others])

    def finish(self, populations: Collection[str]) -> tuple[GateTree, PackedMasks]:
        """Those `populations`, and the gates that they rest on, as helpers."""
        shown = self._above | {self._paths[name] for name in populations}
        needed = with_needs([*self._gates.values()], shown)
        tree = GateTree(
            gate if gate.helper or path in shown else replace(gate, helper=True)
            for path, gate in self._gates.items()
            if path in needed
        )
        words = {name: self._words[gate.path] for name, gate in tree.items()}
        counts = {name: self._counts[gate.path] for name, gate in tree.items()}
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
        events, new = len(self.sample.events), {gate.path for gate in gates}
        earlier = sorted({path for gate in gates for path in gate.needs} - new, key=len)
        known = [
            Gate("", p, (), Membership(self._words[p].tobytes(), events), helper=True)
            for p in earlier
        ]
        numbered = [replace(gate, name=str(i), helper=False) for i, gate in enumerate(gates)]
        masks = evaluate([*known, *numbered], self.sample.header, self.sample.events)[0]
        for i, gate in enumerate(gates):
            self._gates[gate.path], self._words[gate.path] = gate, masks.words[str(i)]
            self._counts[gate.path] = masks.counts[str(i)]
            if not gate.helper:
                self._paths[gate.name], self.masks[gate.name] = gate.path, masks.words[str(i)]
