"""What a gate file records, whichever program wrote it. Its gates are not yet on any sample."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from cytosift._util.names import name_key
from cytosift.data.columns import MAX_POPULATIONS
from cytosift.data.header import Header
from cytosift.data.keywords import time_step
from cytosift.data.spillover import Spillover
from cytosift.errors import FileError
from cytosift.gates.gate import Gate
from cytosift.gates.masks import WORD
from cytosift.gates.shapes import (
    Boolean,
    Ellipse,
    GatePath,
    Membership,
    Polygon,
    Quadrant,
    Rectangle,
)

MAX_DEPTH = 100
MAX_VERTICES = 10_000
MAX_DIMENSIONS = 64
FINEST_GRID = 1 << 16
_INCOMPLETE = "its shape is incomplete"
SAMPLE_KEYWORD = "CYTOSIFT SAMPLE"
"""In a workspace that cytosift wrote, what its tables call the sample."""
MATRIX_KEYWORD = "#CYTOSIFT MATRIX"
"""There, present if the sample was not compensated with its file's own matrix."""
FLAGGED = "Flagged"
"""There, the group of the samples that a person should look at."""


@dataclass
class RecordedGates:
    """One tree, as a reader builds it up. Dimensions have a detector, and no marker yet.

    Attributes
    ----------
    counts
        Those that the program stored.
    unread
        Why each gate that could not be read could not.
    matrix
        The compensation that the program used in place of the file's own.
    exact
        The gates that cytosift wrote, and that have come back just as they were.
    """

    source: Path
    gates: dict[GatePath, Gate] = field(default_factory=dict)
    counts: dict[GatePath, int] = field(default_factory=dict)
    unread: dict[GatePath, str] = field(default_factory=dict)
    matrix: Spillover | None = None
    exact: set[GatePath] = field(default_factory=set)

    @property
    def detectors(self) -> set[str]:
        """The keys of those that its gates are drawn on."""
        return {name_key(d.detector) for gate in self.gates.values() for d in gate.dimensions}

    def new_path(self, parent: GatePath, name: str) -> GatePath:
        """A path that no gate has yet: a second sibling of one name gets a number."""
        if len(parent) >= MAX_DEPTH:
            raise past_limit(self.source, f"gates nested more than {MAX_DEPTH} deep")
        if len(self.gates) + len(self.unread) >= MAX_POPULATIONS:
            raise past_limit(self.source, f"more than {MAX_POPULATIONS:,} gates for one sample")
        name = name.strip() or "unnamed"
        path, copy = (*parent, name), 1
        while path in self.gates or path in self.unread:
            copy += 1
            path = (*parent, f"{name} ({copy})")
        return path

    @contextmanager
    def reading(self, path: GatePath) -> Iterator[Callable[[Gate], None]]:
        """Yield a function that adds a gate. A fault in the block costs only that gate."""
        try:
            yield self._add
        except LookupError as error:
            self.unread[path] = f"it lacks {error}" if isinstance(error, KeyError) else _INCOMPLETE
        except (ValueError, ArithmeticError) as error:
            self.unread[path] = str(error)[:200].rstrip(".")

    def _add(self, gate: Gate) -> None:
        _check(gate)
        self.gates[gate.path] = gate


@dataclass(frozen=True)
class RecordedSample:
    """`uri` is where its file was, and `events` how many that held, if the program says."""

    name: str
    uri: str
    gates: RecordedGates
    events: int | None = None
    keywords: Mapping[str, str] = field(default_factory=dict)
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Template:
    """Gates for any file, or for those whose keywords `admits` accepts."""

    name: str
    gates: RecordedGates
    admits: Callable[[Mapping[str, str]], bool] | None = None


@dataclass(frozen=True)
class GateDocument:
    path: Path
    program: str
    samples: Sequence[RecordedSample] = ()
    templates: Sequence[Template] = ()

    @property
    def trees(self) -> list[RecordedGates]:
        return [sample.gates for sample in self.samples] + [t.gates for t in self.templates]


def seconds_per_step(channel: str, header: Header) -> float:
    """FlowJo and Gating-ML give time in seconds. For any other channel this is 1."""
    return time_step(header.keywords) if name_key(channel) == "time" else 1.0


def past_limit(path: Path, what: str) -> FileError:
    return FileError(f"{path} has {what}, which is the limit. Export fewer gates.")


def _check(gate: Gate) -> None:
    """Raises ValueError unless the gate can be applied."""
    shape, count = gate.shape, len(gate.dimensions)
    for dimension in gate.dimensions:
        assert dimension.transform.curve
        if not (1e-30 < dimension.factor < 1e30 and dimension.limits[0] < dimension.limits[1]):
            raise ValueError("its axis has no length")
    if isinstance(shape, Boolean):
        fits = bool(gate.operands)
    elif isinstance(shape, Membership):
        fits = len(shape.bits) == -(-shape.events // WORD) * 8
    elif isinstance(shape, Rectangle | Quadrant):
        fits = len(shape.bounds) == count and not any(map(math.isnan, chain(*shape.bounds)))
    elif isinstance(shape, Polygon):
        if len(shape.vertices) > MAX_VERTICES:
            raise ValueError(f"it has more than {MAX_VERTICES:,} vertices, which is the limit")
        fits = count == 2 and len(shape.vertices) > 2 and {*map(len, shape.vertices)} == {2}
        fits = fits and 0 <= shape.resolution <= FINEST_GRID
        fits = fits and all(math.isfinite(x + y) for x, y in shape.vertices)
    else:
        fits = isinstance(shape, Ellipse) and _is_ellipse(shape, count)
    if not fits or not (isinstance(shape, Boolean | Membership) or 0 < count <= MAX_DIMENSIONS):
        raise ValueError(_INCOMPLETE)


def _is_ellipse(shape: Ellipse, count: int) -> bool:
    covariance = np.array(shape.covariance, float)
    if covariance.shape != (count, count) or len(shape.centre) != count or count > MAX_DIMENSIONS:
        return False
    spreads = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    finite = np.isfinite(correlation).all() and np.isfinite(shape.centre).all()
    return bool(finite and abs(np.linalg.det(correlation)) > 1e-12)
