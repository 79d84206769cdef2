"""The tree of one panel, made ready to be placed in any number of its files."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from cytosift import _core
from cytosift.data.header import Header
from cytosift.gates.gate import UNLIMITED, Dimension, Gate
from cytosift.gates.kernel import Axis, Binding
from cytosift.gates.transforms import Linear
from cytosift.gating.drawn.axes import SharedAxis
from cytosift.gating.drawn.core_arguments import BoundDrawing, Node
from cytosift.gating.drawn.exclusive import Family, exclusive_families
from cytosift.gating.drawn.gated_file import GatedFile
from cytosift.gating.drawn.panel_gates import PanelGate
from cytosift.gating.drawn.projection import counts_on_axes

_MOST_BINDINGS, _ANY_SCALE = 16, Linear()


@dataclass(frozen=True, eq=False)
class PanelTree:
    """
    Attributes
    ----------
    axes
        Each of the `shared` axes under this panel's names, or None where it lacks the marker.
    gates
        Each after those that it needs.
    left_out
        The cause for each wanted population that this panel does not allow.
    """

    files: Sequence[GatedFile]
    shared: Sequence[SharedAxis]
    axes: list[Dimension | None]
    gates: list[PanelGate]
    left_out: dict[str, str]
    _bindings: dict[Hashable, Binding] = field(default_factory=dict)

    @cached_property
    def core(self) -> _core.PanelTree:
        wholes = [[row if row.any() else None for row in file.whole] for file in self.files]
        curves = [axis.spellings[0].transform.curve for axis in self.shared]
        return _core.PanelTree(curves, wholes, [self._node(gate) for gate in self.gates])

    @cached_property
    def exclusive(self) -> list[Family]:
        return exclusive_families(self.gates, self.axes)

    def binding(self, header: Header, gates: Sequence[Gate]) -> Binding:
        """Of a sample to the axes and `gates`. Files with one matrix share the unmixing."""
        # A time gate has a scale of its own in every file, and a given gate may have.
        others = {
            dimension: replace(dimension, transform=_ANY_SCALE, limits=UNLIMITED)
            for gate in gates
            for dimension in gate.dimensions
            if dimension not in self._dimensions
        }
        matrix = header.compensation or header.spillover
        mixing = matrix and (matrix.channels, matrix.matrix.tobytes()), header.state.compensated
        key = mixing, frozenset(others.values())
        if (usual := self._bindings.get(key)) is None:
            if len(self._bindings) >= _MOST_BINDINGS:
                self._bindings.clear()
            usual = self._bindings[key] = Binding(header, [*self._dimensions, *others.values()])
        own = copy(usual)
        own.axes = usual.axes | {
            d: Axis(usual.axes[unscaled].parameter, d.transform.curve, d.limits)
            for d, unscaled in others.items()
        }
        return own

    @cached_property
    def _dimensions(self) -> dict[Dimension, None]:
        drawn = (d for own in self.gates for gate in own.choices for d in gate.dimensions)
        return dict.fromkeys([*filter(None, self.axes), *drawn])

    def _node(self, gate: PanelGate) -> Node:
        bound = []
        for drawing, choice in zip(gate.drawings, gate.choices, strict=False):
            file, plotted = self.files[drawing.file], [axis for axis in drawing.axes if axis >= 0]
            counts = file.plots[file.plot_numbers[drawing.index]]
            counts = counts_on_axes(counts, len(plotted), [*map(plotted.index, gate.axes)])
            scales = [Axis(0, d.transform.curve, d.limits) for d in choice.dimensions]
            bound.append(BoundDrawing(drawing.file, scales, choice.shape, counts, drawing.weight))
        return Node(gate.parent, gate.axes, gate.choices[0].inside, bound)
