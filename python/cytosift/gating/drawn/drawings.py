"""Each gate's drawings in all the gated files: which belong together, and which can be trusted."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec.structs import replace as changed

from cytosift import _core
from cytosift._util.names import listing, spelled
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Boolean, GatePath, Point
from cytosift.gating.drawn.gated_file import GatedFile
from cytosift.gating.drawn.projection import gap_between, span

Key = str | GatePath
"""A gate in any file: a population by its name, and a helper by its path."""

# Two files are alike on a plot up to this squared Hellinger distance, or up to so many times that
# between the file and the nearest other one.
_ALIKE, _ALIKE_OF_NEAREST, _MOST_COMPARED = 0.05, 3.0, 8
# Beside a gate that a person adjusted, an unchanged template that is kept has this weight.
_TEMPLATE_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Drawing:
    """Gate number `index` of gated file number `file`.

    Attributes
    ----------
    axes
        The shared axis of each dimension, or -1 for time.
    ancestry, all_axes
        Every gate that it rests on in its own file, and all the axes that they and it need.
    """

    file: int
    index: int
    gate: Gate
    axes: tuple[int, ...]
    parent: Key | None
    operands: tuple[Key, ...]
    ancestry: frozenset[Key]
    all_axes: frozenset[int]
    key: Key
    weight: float = 1.0

    @property
    def needs(self) -> tuple[Key, ...]:
        return self.operands if self.parent is None else (self.parent, *self.operands)

    @cached_property
    def plot(self) -> Hashable:
        """Equal for drawings that can be averaged. Two axes may be exchanged."""
        shape = self.gate.shape
        if isinstance(shape, Boolean):
            return shape.operator, self.operands, len(shape.operands), self.gate.inside
        return (tuple(sorted(self.axes)) if len(self.axes) < 3 else self.axes), self.gate.inside

    @cached_property
    def form(self) -> Hashable:
        return self.parent, self.plot

    @cached_property
    def spans(self) -> dict[int, Point]:
        """Its range on each shared axis. Empty for a gate that holds what is outside it."""
        axes = enumerate(self.axes if self.gate.inside else ())
        return {axis: span(self.gate, k) for k, axis in axes if axis >= 0}

    def distance(self, other: "Drawing") -> float:
        return gap_between(self.spans, other.spans)


class Drawings:
    """By gate. Of unchanged templates, those that adjusted gates contradict are `set_aside`."""

    def __init__(self, files: Sequence[GatedFile], populations: Sequence[str]) -> None:
        self.files = files
        self._by_key: dict[Key, list[Drawing]] = {}
        self.set_aside: dict[Key, list[Drawing]] = {}
        for number, file in enumerate(files):
            for drawing in _drawings_of(number, file, populations):
                self._by_key.setdefault(drawing.key, []).append(drawing)
        for key in self._by_key:
            self._weigh_templates(key)
        # By parent and axes, each gate's drawing in each file.
        self._siblings: dict[Hashable, dict[Key, dict[int, Drawing]]] = {}
        for key, drawings in self._by_key.items():
            for d in drawings:
                if d.gate.inside:
                    self._siblings.setdefault(d.form, {}).setdefault(key, {})[d.file] = d

    def __getitem__(self, key: Key) -> list[Drawing]:
        return self._by_key[key]

    def alike(self, model: Drawing) -> list[Drawing]:
        return [drawing for drawing in self[model.key] if drawing.plot == model.plot]

    def to_learn(self, model: Drawing) -> list[Drawing]:
        """Those that are `alike`, but for any that would break an edge with a sibling on its plot.

        A file that lacks the sibling would move one of the two gates and leave the other.
        """
        kept = alike = self.alike(model)
        files = {drawing.file for drawing in alike}
        for theirs in self._siblings.get(model.form, {}).values():
            if files <= theirs.keys():
                continue
            alone = [d for d in alike if d.file not in theirs]
            gaps = [d.distance(theirs[d.file]) for d in alike if d.file in theirs]
            if gaps and min(gaps) >= 0:
                clashing = {
                    drawing
                    for drawing in alone
                    if not max(gaps) or any(drawing.distance(d) < 0 for d in theirs.values())
                }
                kept = [drawing for drawing in kept if drawing not in clashing] or kept
        return kept

    def notes(self) -> Iterator[str]:
        """Where the gated files disagree, and what is done about it."""
        for differs, what, remedy in (
            (lambda d: d.parent, "parent", "A new file gets the parent"),
            (lambda d: d.plot, "axes", "A new file gets the axes"),
        ):
            if names := self._disagreeing(differs):
                yield (
                    f"The gated files disagree on the {what} of {listing(names, 10)}. {remedy} of "
                    "most of the gated files whose panel is nearest to its own."
                )
        if names := self._disagreeing(lambda drawing: drawing.gate.kind):
            yield (
                f"The gated files have different kinds of shape for {listing(names, 10)}. A new "
                "file gets the kind of the gated file that is most like it."
            )
        if self.set_aside:
            aside = [drawing for own in self.set_aside.values() for drawing in own]
            gates = dict.fromkeys(drawing.gate.name for drawing in aside)
            files = dict.fromkeys(self.files[drawing.file].name for drawing in aside)
            yield (
                f"{listing(files, 10)} still have the group's template for {listing(gates, 10)}, "
                "which was adjusted in like samples. The adjusted gates are learned, and the "
                "unchanged template is not."
            )

    def _disagreeing(self, differs: Callable[[Drawing], Hashable]) -> list[str]:
        return [own[0].gate.name for own in self._by_key.values() if len({*map(differs, own)}) > 1]

    def _weigh_templates(self, key: Key) -> None:
        drawings = self[key]
        copies = [d for d in drawings if d.gate.from_template and max(d.axes, default=-1) >= 0]
        unchanged = Counter(copy.gate.shape for copy in copies)
        adjusted = [
            d for d in drawings if not d.gate.from_template and d.gate.shape not in unchanged
        ]
        if not copies or not adjusted:
            return
        aside = []
        for copy in copies:
            nearest = self._gap(copy, [other for other in copies if other is not copy])
            limit = max(_ALIKE, _ALIKE_OF_NEAREST * nearest if nearest < 1 else 0)
            if self._gap(copy, adjusted) <= limit:
                aside.append(copy)
        weights = dict.fromkeys(copies, _TEMPLATE_WEIGHT)
        dropped = set(aside)
        kept = (drawing for drawing in drawings if drawing not in dropped)
        self._by_key[key] = [replace(d, weight=weights.get(d, 1.0)) for d in kept]
        if aside:
            self.set_aside[key] = aside

    def _gap(self, drawing: Drawing, others: Sequence[Drawing]) -> float:
        """The distance from a drawing's plot to the nearest of some others' on the same axes."""
        others = [other for other in others if other.axes == drawing.axes]
        own, *theirs = (
            self.files[d.file].plots[self.files[d.file].plot_numbers[d.index]]
            for d in (drawing, *others[:: len(others) // _MOST_COMPARED + 1])
        )
        axes = sum(axis >= 0 for axis in drawing.axes)
        return min((_core.plot_distance(own, other, axes) for other in theirs), default=1.0)


def _drawings_of(number: int, file: GatedFile, populations: Sequence[str]) -> list[Drawing]:
    found: dict[GatePath, Drawing] = {}
    for index, (gate, axes) in enumerate(zip(file.gates, file.axes, strict=True)):
        needs = [found[path] for path in gate.needs]
        name = spelled(gate.name, populations) or gate.name
        found[gate.path] = Drawing(
            number,
            index,
            gate if gate.helper or name == gate.name else changed(gate, name=name),
            axes,
            found[gate.parent].key if gate.parent else None,
            tuple(found[path].key for path in gate.operands),
            frozenset(key for older in needs for key in (older.key, *older.ancestry)),
            frozenset([*axes, *(axis for older in needs for axis in older.all_axes)]),
            gate.path if gate.helper else name,
        )
    return list(found.values())
