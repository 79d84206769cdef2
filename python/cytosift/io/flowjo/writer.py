"""Writing a FlowJo 10 workspace: a part for each sample, made alone, and then all joined."""

import hashlib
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

from cytosift._util.writing import atomic_path
from cytosift.data.header import Header
from cytosift.gates.grid import CHANNELS
from cytosift.gates.transforms import AnyTransform, Arcsinh, Linear
from cytosift.gates.tree import GateTree
from cytosift.io import xml
from cytosift.io.export.originals import originals_element
from cytosift.io.flowjo.axes import SCALES
from cytosift.io.flowjo.nodes import NODE, SAMPLE_NUMBER, PopulationNodes
from cytosift.io.flowjo.plan import PREFIX, FlowJoPlan, usual_scale
from cytosift.io.recorded import FLAGGED, MATRIX_KEYWORD, SAMPLE_KEYWORD, seconds_per_step

_VERSION = "10.8.1"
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
        PopulationNodes(plan.written, counts, review).below(()),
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
    populations = part.populations.replace(SAMPLE_NUMBER, str(number))
    return (
        f'<Sample>\n<DataSet uri="file:{uri}" sampleID="{number}"/>\n{part.matrix}{part.settings}'
        f'<SampleNode name="{xml.escaped(name)}" annotation="" {NODE} count="{part.events}" '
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
        usual = gated[0] if gated else usual_scale(channel, header) or Linear()
        for name in names:
            lines.append(
                _axis(name, plan.axes[name].transform if name in plan.axes else usual, gain)
            )
    return f"<Transformations>\n{''.join(lines)}</Transformations>\n"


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
