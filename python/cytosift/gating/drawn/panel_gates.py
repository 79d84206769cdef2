"""The gates that the files of one panel get, chosen from the gated files' trees."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from cytosift._util.names import listing
from cytosift.gates.gate import UNLIMITED, Dimension, Gate
from cytosift.gates.shapes import Boolean, GatePath
from cytosift.gating.drawn.axes import SharedAxis
from cytosift.gating.drawn.drawings import Drawing, Drawings, Key
from cytosift.gating.drawn.gated_file import NO_AXIS
from cytosift.gating.drawn.projection import on_axes, shaped_like
from cytosift.gating.drawn.time_gates import TimeRole
from cytosift.qc.flags import Flag

# A population is still counted if, in the gated files, a missing marker adds at most this share.
MOST_LEAK = 0.1


@dataclass(frozen=True)
class PanelGate:
    """
    Attributes
    ----------
    choices
        The gate as each gated file drew it, at its path here and on this panel's channels.
    drawings
        Where each choice is from. None for a gate that has no `axes`.
    parent
        The number of its parent among the panel's gates.
    axes
        The shared axes that it moves on. None for a Boolean gate, or one on time alone.
    timed
        If it is drawn on time: as it was drawn, and what for.
    """

    choices: list[Gate]
    drawings: list[Drawing]
    parent: int | None
    axes: tuple[int, ...]
    flags: list[Flag]
    timed: tuple[Gate, TimeRole] | None = None


def panel_gates(
    drawings: Drawings,
    shared: Sequence[SharedAxis],
    axes: Sequence[Dimension | None],
    wanted: Sequence[str],
    like: int | None = None,
) -> tuple[list[PanelGate], dict[str, str]]:
    """The gates for a sample that has these of the `shared` axes, and why any is left out.

    The tree of gated file number `like` goes before the others.
    """
    choice = _Choice(drawings, shared, axes, like)
    causes = {name: cause for name in wanted if (cause := choice.cause(name))}
    builder = _Builder(choice)
    for name in wanted:
        if name not in causes:
            builder.add(name)
    return builder.gates, causes


class _Gap(NamedTuple):
    """A gate that cannot be drawn here, for want of `markers`, but on the dimension `kept`."""

    key: Key
    markers: tuple[str, ...]
    kept: int


@dataclass
class _Choice:
    """Whose parent and axes each gate takes, and what a missing marker does to it."""

    drawings: Drawings
    shared: Sequence[SharedAxis]
    axes: Sequence[Dimension | None]
    like: int | None
    models: dict[Key, Drawing] = field(default_factory=dict)

    def __post_init__(self) -> None:
        has = [axis is not None for axis in self.axes]
        self._unlike = [int((f.whole.any(axis=1) != has).sum()) for f in self.drawings.files]

    def model(self, key: Key, below: tuple[Key, ...] = ()) -> Drawing:
        """The commonest drawing among those from the most similar panel that fit this one."""
        if key not in self.models:
            # Two files may have two gates within each other, the other way round.
            every = self.drawings[key]
            options = [d for d in every if {*below}.isdisjoint(d.ancestry)] or every
            ranks = [
                (d.file != self.like, len(self._lacking(d.all_axes)), self._unlike[d.file])
                for d in options
            ]
            least = min(ranks)
            best = [d for d, rank in zip(options, ranks, strict=True) if rank == least]
            votes = Counter(drawing.form for drawing in best)
            self.models[key] = max(best, key=lambda drawing: votes[drawing.form])
            for needed in self.models[key].needs:
                self.model(needed, (*below, key))
        return self.models[key]

    def gap(self, key: Key) -> _Gap | None:
        """Why the gate itself cannot be drawn, if so."""
        model = self.model(key)
        markers = self._lacking(model.axes)
        for operand in model.operands:
            harmful = [gap for gap in self.gaps_above(operand) if self._harms(gap, operand)]
            markers += [
                m for gap in filter(None, [self.gap(operand), *harmful]) for m in gap.markers
            ]
        if not markers:
            return None
        left = [k for k, axis in enumerate(model.axes) if axis >= 0 and self.axes[axis]]
        partial = len(model.axes) == 2 and len(left) == 1 and model.gate.inside
        return _Gap(key, tuple(markers), left[0] if partial else NO_AXIS)

    def gaps_above(self, key: Key) -> Iterator[_Gap]:
        while parent := self.model(key).parent:
            key = parent
            if gap := self.gap(key):
                yield gap

    def cause(self, key: Key) -> str:
        """Why a population is not counted, or nothing."""
        if gap := self.gap(key):
            return f"it is drawn on {listing(dict.fromkeys(gap.markers))}"
        for gap in self.gaps_above(key):
            if self._harms(gap, key):
                name = self.model(gap.key).gate.name
                return f"it lies within {name}, which is drawn on {listing(gap.markers)}"
        return ""

    def leak(self, gap: _Gap, key: Key) -> float:
        """By what share the gap raises a population in the gated files, beyond one event each."""
        kept = self.model(gap.key).axes[gap.kept] if gap.kept != NO_AXIS else None
        above = {drawing.file: drawing for drawing in self.drawings.alike(self.model(gap.key))}
        gained, held = [], 0
        for drawing in self.drawings[key]:
            if older := above.get(drawing.file):
                file = self.drawings.files[drawing.file]
                row = (
                    older.index,
                    NO_AXIS if kept is None else older.axes.index(kept),
                    drawing.index,
                )
                found = file.leaks[(file.leaks[:, :3] == row).all(axis=1), 3].tolist()
                gained += found
                held += file.counts[drawing.index] * len(found)
        return max(sum(gained) - 1, 0) / max(held, 1) if gained else float("inf")

    def _harms(self, gap: _Gap, key: Key) -> bool:
        return self.leak(gap, key) > MOST_LEAK

    def _lacking(self, axes: Collection[int]) -> list[str]:
        return [self.shared[k].marker for k in axes if k >= 0 and self.axes[k] is None]


@dataclass
class _Builder:
    """Lists gates after those that they need. A gate that cannot be drawn at all is skipped."""

    choice: _Choice
    gates: list[PanelGate] = field(default_factory=list)
    paths: set[GatePath] = field(default_factory=set)
    places: dict[Key | None, int | None] = field(default_factory=lambda: {None: None})

    def add(self, key: Key | None) -> int | None:
        """The gate's number, or that of the nearest ancestor that stands for it."""
        if key is None or key in self.places:
            return self.places[key]
        model, gap = self.choice.model(key), self.choice.gap(key)
        parent = self.add(model.parent)
        if gap and gap.kept == NO_AXIS:
            self.places[key] = parent
            return parent
        paths = {
            path: self._path(self.add(k))
            for path, k in zip(model.gate.operands, model.operands, strict=True)
        }
        # What is left of a gate must not pass for the whole, on a page or in a workspace.
        partly = f" (without {listing(gap.markers)})" if gap else ""
        path = (*self._path(parent), model.gate.path[-1] + partly)
        if path in self.paths:
            path = (*path[:-1], " ".join(model.gate.path))
        self.paths.add(path)
        helper = model.gate.helper or bool(self.choice.cause(key))
        named = replace(
            model.gate, name=model.gate.name + partly, path=path, helper=helper, from_template=False
        )
        axes = tuple(axis for axis in model.axes if axis >= 0 and self.choice.axes[axis])
        timed = self._timed(model)
        if timed and timed[1].excluded:
            # On its other axis alone, it would hold the sound events too.
            axes = ()
        alike = self.choice.drawings.to_learn(model) if axes else []
        choices = [self._drawn(named, drawing, axes) for drawing in alike]
        self.gates.append(
            PanelGate(
                choices or [_undrawn(named, paths, timed)],
                alike,
                parent,
                axes,
                [] if helper else self._flags(key),
                timed,
            )
        )
        self.places[key] = len(self.gates) - 1
        return self.places[key]

    def _timed(self, model: Drawing) -> tuple[Gate, TimeRole] | None:
        if -1 not in model.axes:
            return None
        return model.gate, TimeRole.of(model.gate, self.choice.drawings.files[model.file].gates)

    def _path(self, number: int | None) -> GatePath:
        return () if number is None else self.gates[number].choices[0].path

    def _drawn(self, named: Gate, drawing: Drawing, axes: Sequence[int]) -> Gate:
        own = on_axes(drawing.gate, [drawing.axes.index(axis) for axis in axes])
        here = filter(None, (self.choice.axes[axis] for axis in axes))
        return shaped_like(replace(named, dimensions=tuple(here)), own)

    def _flags(self, key: Key) -> list[Flag]:
        missing = [
            Flag(
                "missing_marker",
                f"counted without {listing(gap.markers)}, which "
                f"{self.choice.model(gap.key).gate.name} is drawn on: in the gated files that "
                f"adds {self.choice.leak(gap, key):.0%}",
            )
            for gap in self.choice.gaps_above(key)
        ]
        line: Key | None = key
        while line:
            model = self.choice.model(line)
            timed = self._timed(model)
            if timed and not timed[1].excluded and timed[1].period != UNLIMITED:
                text = f"{model.gate.name} and its siblings divide time as in a gated file"
                return [*missing, Flag("time_window", text)]
            line = model.parent
        return missing


def _undrawn(
    gate: Gate, paths: Mapping[GatePath, GatePath], timed: tuple[Gate, TimeRole] | None
) -> Gate:
    """A Boolean gate on this tree's operands; or a time gate as it is where all is steady."""
    if timed:
        held = Boolean("or" if timed[1].excluded else "and")
        return replace(gate, dimensions=(), shape=held)
    shape = gate.shape
    assert isinstance(shape, Boolean)
    operands, complements = (
        tuple(map(paths.__getitem__, own)) for own in (shape.operands, shape.complements)
    )
    return replace(gate, shape=Boolean(shape.operator, operands, complements))
