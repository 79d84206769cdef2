"""Writing a FlowJo 10 workspace: a part for each sample, made alone, and then all joined."""

import hashlib
import math
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

import msgspec
import numpy as np

from cytosift._util.files import atomic_path
from cytosift._util.names import name_key
from cytosift.data.header import Header
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Boolean, Ellipse, GatePath, Polygon, Quadrant, Rectangle
from cytosift.gates.transforms import AnyTransform, Arcsinh, Biex, Linear
from cytosift.gates.tree import GateTree
from cytosift.io import xml
from cytosift.io.export import elements
from cytosift.io.export.originals import originals_element
from cytosift.io.flowjo.axes import SCALES
from cytosift.io.flowjo.gates import CHANNELS
from cytosift.io.flowjo.plan import FINE_GRID, PREFIX, FlowJoPlan, parameter, top_of_range
from cytosift.io.recorded import FLAGGED, MATRIX_KEYWORD, SAMPLE_KEYWORD, seconds_per_step

_VERSION = "10.8.1"
# Stands for the sample's number until the parts are joined. No text in XML can hold it.
_NUMBER = "\x01"
_NODE = 'owningGroup="" expanded="1" sortPriority="10"'
_LOOKS = 'annoOffsetX="0" annoOffsetY="0" tint="#000000" isTinted="0" lineWeight="Normal"'
_SCALE_NAMES = {kind: (name, keys) for name, (kind, keys) in SCALES.items()}


class WorkspacePart(msgspec.Struct, frozen=True):
    """One sample of a workspace. It is plain text and numbers, so a run can keep it as JSON.

    Attributes
    ----------
    path
        Of the sample's file; empty if it has none.
    matrix, settings, populations
        XML, of which `settings` holds the axes and the keywords.
    left_out
        The populations that FlowJo cannot draw. Only cytosift finds them in the workspace.
    """

    name: str
    path: str
    events: int
    flagged: bool
    matrix: str
    settings: str
    populations: str
    left_out: tuple[str, ...]


def workspace_part(
    header: Header,
    tree: GateTree,
    counts: Mapping[str, int],
    review: Mapping[str, str] | None = None,
) -> WorkspacePart:
    """`review` has, by population, why a person should look; any such text flags the sample."""
    plan, review = FlowJoPlan(header, tree), review or {}
    matrix = ""
    if plan.matrix is not None:
        numbers = np.asarray(plan.matrix.matrix, np.float64).tobytes()
        matrix = _matrix(plan.matrix.channels, plan.dyes, numbers, plan.matrix == header.spillover)
    settings = _axes(plan, header) + _keywords(header) + originals_element(plan.originals)
    return WorkspacePart(
        header.name,
        str(header.path.absolute()) if header.path else "",
        header.n_events,
        any(review.values()),
        matrix,
        settings,
        _Populations(plan.written, counts, review).below(()),
        tuple(plan.left_out),
    )


def join_workspace(path: str | os.PathLike[str], parts: Iterable[WorkspacePart]) -> None:
    """Write the workspace of these samples, holding one part at a time."""
    matrices: dict[str, None] = {}
    names: set[str] = set()
    members: list[int] = []
    flagged: list[int] = []
    # The groups and matrices come first in the file, and are known last.
    with atomic_path(path) as temporary, TemporaryFile(dir=temporary.parent) as samples:
        for number, part in enumerate(parts, 1):
            samples.write(_sample(part, number, names).encode())
            matrices[part.matrix] = None
            members.append(number)
            flagged += [number] if part.flagged else []
        groups = _group("All Samples", members) + (_group(FLAGGED, flagged) if flagged else "")
        start = (
            f'{xml.DECLARATION}<Workspace version="20.0" flowJoVersion="{_VERSION}" '
            f'curGroup="All Samples" {xml.NAMESPACES}>\n<Matrices>\n{"".join(matrices)}'
            f"</Matrices>\n<Groups>\n{groups}</Groups>\n<SampleList>\n"
        )
        with temporary.open("wb") as file:
            file.write(start.encode())
            samples.seek(0)
            shutil.copyfileobj(samples, file)
            file.write(b"</SampleList>\n</Workspace>\n")


def _sample(part: WorkspacePart, number: int, taken: set[str]) -> str:
    """It is called as its file is, unless that name is `taken`."""
    file = Path(part.path)
    name = (
        file.name if part.path and file.name not in taken else part.name + (file.suffix or ".fcs")
    )
    taken.add(name)
    uri = _uri(file) if part.path else quote(name, errors="replace")
    populations = part.populations.replace(_NUMBER, str(number))
    return (
        f'<Sample>\n<DataSet uri="file:{uri}" sampleID="{number}"/>\n{part.matrix}{part.settings}'
        f'<SampleNode name="{xml.escaped(name)}" annotation="" {_NODE} count="{part.events}" '
        f'sampleID="{number}">\n{populations}</SampleNode>\n</Sample>\n'
    )


def _uri(file: Path) -> str:
    """As FlowJo has them: /C:/data/a.fcs, /data/a.fcs, or ////server/share/a.fcs."""
    address = file.absolute().as_uri().removeprefix("file://")
    return address if address.startswith("/") else f"////{address}"


def _group(name: str, members: Sequence[int]) -> str:
    references = "".join(f'<SampleRef sampleID="{i}"/>\n' for i in members)
    return (
        f'<GroupNode name="{name}" annotation="" owningGroup="{name}" expanded="1" '
        f'sortPriority="10" count="-1">\n<Group name="{name}" live="0" role="ws.group.dlog.test" '
        f'key="" synchronized="0" foreground="#000000" fontStyle="bold">\n<Criteria/>\n'
        f"<SampleRefs>\n{references}</SampleRefs>\n<Keywords/>\n</Group>\n</GroupNode>\n"
    )


@lru_cache(16)
def _matrix(channels: tuple[str, ...], dyes: tuple[int, ...], numbers: bytes, is_own: bool) -> str:
    names = [xml.escaped(channel.replace("/", "_")) for channel in channels]
    identity = uuid.UUID(
        bytes=hashlib.sha256(repr((names, is_own)).encode() + numbers).digest()[:16]
    )
    title = "Acquisition-defined" if is_own else f"Matrix {identity.hex[:6]}"
    kind = (
        'spectral="0"' if len(dyes) == len(names) else 'spectral="1" weightOptAlgorithmType="OLS"'
    )
    lines = [
        f'<transforms:spilloverMatrix {kind} prefix="{PREFIX}" name="{title}" '
        f'editable="{int(not is_own)}" color="#c0c0c0" version="FlowJo-{_VERSION}" '
        f'status="FINALIZED" transforms:id="{identity}" suffix="">\n<data-type:parameters>',
        *(
            f'<data-type:parameter data-type:name="{name}" userProvidedCompInfix="{PREFIX}{name}"/>'
            for name in map(names.__getitem__, dyes)
        ),
        "</data-type:parameters>",
    ]
    rows = np.frombuffer(numbers).reshape(len(names), -1).tolist()
    for dye, row in ((names[j], rows[j]) for j in dyes):
        cells = "".join(
            f'<transforms:coefficient data-type:parameter="{name}" transforms:value="{value!r}"/>'
            for name, value in zip(names, row, strict=True)
        )
        lines.append(
            f'<transforms:spillover data-type:parameter="{dye}" '
            f'userProvidedCompInfix="{PREFIX}{dye}">{cells}</transforms:spillover>'
        )
    return "\n".join([*lines, "</transforms:spilloverMatrix>\n"])


def _axes(plan: FlowJoPlan, header: Header) -> str:
    """One for every parameter. A detector and its compensated values share one where they can."""
    mixed = [plan.matrix.channels[j] for j in plan.dyes] if plan.matrix else []
    lines = []
    for channel in header.channels:
        raw = channel.replace("/", "_")
        names = [raw, PREFIX + raw] if channel in mixed else [raw]
        gated = [plan.axes[name].transform for name in names if name in plan.axes]
        gain = seconds_per_step(channel, header)
        usual = gated[0] if gated else _usual_scale(channel, header, gain)
        for name in names:
            lines.append(
                _axis(name, plan.axes[name].transform if name in plan.axes else usual, gain)
            )
    return f"<Transformations>\n{''.join(lines)}</Transformations>\n"


def _usual_scale(channel: str, header: Header, gain: float) -> AnyTransform:
    top = top_of_range(channel, header)
    is_linear = name_key(channel).startswith(("fs", "ss", "time"))
    if top >= Biex().top / 2 and not is_linear:
        return Biex(top, math.log10(top) - 1)
    return Linear(0.0, (top or Linear().high) * gain)


@lru_cache(1024)
def _axis(name: str, transform: AnyTransform, gain: float) -> str:
    kind, keys = _SCALE_NAMES[type(transform)]
    settings = dict(zip(keys, map(float, msgspec.structs.astuple(transform)), strict=True))
    if isinstance(transform, Arcsinh):
        settings |= {"maxRange": transform.top, "W": -transform.top}
    given = "".join(f' transforms:{key}="{value!r}"' for key, value in settings.items())
    if kind == "linear":
        given += f' gain="{gain!r}"'
    elif kind != "log":
        given = f' transforms:length="{CHANNELS}"{given}'
    return (
        f'<transforms:{kind}{given}><data-type:parameter data-type:name="{xml.escaped(name)}"/>'
        f"</transforms:{kind}>\n"
    )


def _keywords(header: Header) -> str:
    """The file's, with the markers that the gates know, and the sample's metadata."""
    keywords = {**header.keywords, "$PAR": str(len(header.channels)), "$TOT": str(header.n_events)}
    for j, (channel, marker) in enumerate(zip(header.channels, header.markers, strict=True), 1):
        keywords[f"$P{j}N"], keywords[f"$P{j}S"] = channel, "" if marker == channel else marker
    for key, value in header.metadata.items():
        if not str(key).startswith("$"):
            keywords.pop(str(key).upper(), None)
            keywords[str(key)] = "" if value is None else str(value)
    keywords[SAMPLE_KEYWORD] = header.name
    if header.compensation not in (None, header.spillover):
        keywords[MATRIX_KEYWORD] = "replaced"
    return f"<Keywords>\n{''.join(map(_keyword, keywords, keywords.values()))}</Keywords>\n"


@lru_cache(4096)
def _keyword(name: str, value: str) -> str:
    return f'<Keyword name="{xml.escaped(name)}" value="{xml.escaped(value)}"/>\n'


class _Populations:
    def __init__(
        self, gates: Mapping[GatePath, Gate], counts: Mapping[str, int], review: Mapping[str, str]
    ) -> None:
        self._counts, self._review = counts, review
        self._ids = {path: f"ID{_NUMBER}{i:05}" for i, path in enumerate(gates)}
        self._gates = gates
        self._children: dict[GatePath, list[Gate]] = {}
        for gate in gates.values():
            self._children.setdefault(gate.parent, []).append(gate)

    def below(self, path: GatePath, drawn: str = "") -> str:
        """A node's plot, which shows its first child; its own gate; and its children."""
        children = self._children.get(path, [])
        shown = [*children, *([self._gates[path]] if path else [])]
        plot = _graph(
            next((tuple(map(parameter, g.dimensions)) for g in shown if g.dimensions), ())
        )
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
            f'{_NODE} count="{count}">\n{self.below(gate.path, drawn)}</{tag}>\n'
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
