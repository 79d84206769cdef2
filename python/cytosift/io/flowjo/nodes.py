"""Writing a sample's populations as the nested nodes of a FlowJo workspace."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from cytosift.gates.gate import Gate
from cytosift.gates.grid import CHANNELS
from cytosift.gates.shapes import Boolean, Ellipse, GatePath, Polygon, Quadrant, Rectangle
from cytosift.io import xml
from cytosift.io.export import elements
from cytosift.io.flowjo.plan import FINE_GRID, parameter

# Stands for the sample's number until the parts are joined. No text in XML can hold it.
SAMPLE_NUMBER = "\x01"
NODE = 'owningGroup="" expanded="1" sortPriority="10"'
_LOOKS = 'annoOffsetX="0" annoOffsetY="0" tint="#000000" isTinted="0" lineWeight="Normal"'


class PopulationNodes:
    """`counts` and `review` go by population name."""

    def __init__(
        self, gates: Mapping[GatePath, Gate], counts: Mapping[str, int], review: Mapping[str, str]
    ) -> None:
        self._counts, self._review = counts, review
        self._ids = {path: f"ID{SAMPLE_NUMBER}{i:05}" for i, path in enumerate(gates)}
        self._gates = gates
        self._children: dict[GatePath, list[Gate]] = {}
        for gate in gates.values():
            self._children.setdefault(gate.parent, []).append(gate)

    def below(self, path: GatePath, drawn: str = "") -> str:
        """A node's plot, which shows its first child; its own gate; and its children."""
        children = self._children.get(path, [])
        shown = [*children, self._gates[path]] if path else children
        dimensions = next((gate.dimensions for gate in shown if gate.dimensions), ())
        plot = _graph(tuple(map(parameter, dimensions)))
        nodes = "".join(map(self._node, children))
        return plot + drawn + (f"<Subpopulations>\n{nodes}</Subpopulations>\n" if nodes else "")

    def _node(self, gate: Gate) -> str:
        shape, tag = gate.shape, "Population"
        if isinstance(shape, Boolean):
            tag = "NotNode" if shape.complements else f"{shape.operator.title()}Node"
            # AND and OR take two operands or more.
            paths = shape.complements or shape.operands * (2 if len(shape.operands) == 1 else 1)
            listed = "".join(f'<Dependent name="{xml.escaped("/".join(p))}"/>\n' for p in paths)
            drawn = f"<Dependents>\n{listed}</Dependents>\n"
            # FlowJo keeps a copy of the gate that a NOT inverts.
            if shape.complements and (inverted := self._gates[paths[0]]).dimensions:
                drawn = self._gate(gate, inverted) + drawn
        else:
            drawn = self._gate(gate, gate)
        count = -1 if gate.helper else self._counts.get(gate.name, -1)
        remark = "" if gate.helper else self._review.get(gate.name, "")
        return (
            f'<{tag} name="{xml.escaped(gate.path[-1])}" annotation="{xml.escaped(remark)}" '
            f'{NODE} count="{count}">\n{self.below(gate.path, drawn)}</{tag}>\n'
        )

    def _gate(self, population: Gate, drawn: Gate) -> str:
        above = self._gates.get(population.parent)
        link = f' gating:parent_id="{self._ids[above.path]}"' if above and above.dimensions else ""
        return f'<Gate gating:id="{self._ids[population.path]}"{link}>\n{_shape(drawn)}</Gate>\n'


@lru_cache(1024)
def _graph(names: tuple[str, ...]) -> str:
    axes = "".join(
        f'<Axis dimension="{side}" name="{xml.escaped(name)}" label="" auto="auto"/>'
        for side, name in zip("xy", (*names, "", ""), strict=False)
    )
    kind = "Histogram" if len(names) == 1 else "Pseudocolor"
    colours = 'backColor="#ffffff" foreColor="#000000"'
    return f'<Graph smoothing="0" {colours} type="{kind}" fast="1">{axes}</Graph>\n'


def _shape(gate: Gate) -> str:
    shape, ends, content = gate.shape, ["", ""], ""
    if isinstance(shape, Rectangle | Quadrant):
        tag = "CurlyQuad" if isinstance(shape, Quadrant) and shape.curly else "RectangleGate"
        given, ends = 'percentX="0" percentY="0"', [elements.bounds(*b) for b in shape.bounds]
    elif isinstance(shape, Polygon):
        tag, content = "PolygonGate", elements.vertices(shape.vertices)
        given = f'quadId="-1" gateResolution="{shape.resolution or FINE_GRID}"'
    else:
        tag, (given, content) = "EllipsoidGate", _ellipse(gate)
    sides = "".join(
        f"<gating:dimension{end}>{elements.channel(parameter(dimension))}</gating:dimension>\n"
        for dimension, end in zip(gate.dimensions, ends, strict=False)
    )
    return (
        f'<gating:{tag} eventsInside="{int(gate.inside)}" {_LOOKS} userDefined="1" {given}>\n'
        f"{sides}{content}</gating:{tag}>\n"
    )


def _ellipse(gate: Gate) -> tuple[str, str]:
    """By its foci and the ends of its two axes, in the channels of the plot."""
    shape = gate.shape
    assert isinstance(shape, Ellipse)
    pairs = zip(gate.dimensions, shape.centre, strict=True)
    centre = CHANNELS * np.array([dimension.transform.forward(at) for dimension, at in pairs])
    variances, directions = np.linalg.eigh(shape.covariance)
    short, long = CHANNELS * np.sqrt(variances)
    minor, major = directions.T
    # Even a circle's foci lie a little apart, since readers take its direction from them.
    focal = major * max(math.sqrt(long**2 - short**2), 1e-4 * long)
    foci = elements.vertices([centre - focal, centre + focal])
    edge = elements.vertices(
        centre + np.array([long * major, -long * major, short * minor, -short * minor])
    )
    content = f"<gating:foci>{foci}</gating:foci>\n<gating:edge>{edge}</gating:edge>\n"
    return f'gating:distance="{2 * float(long)!r}"', content
