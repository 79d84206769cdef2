"""The gates that a person changed in a workspace, against those that cytosift gave the sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path

from msgspec.structs import replace

from cytosift._util.names import name_key
from cytosift.cohort.drawn_gates import DrawnGates, file_name, written_path
from cytosift.data import keywords as fcs
from cytosift.data.header import Header
from cytosift.errors import FileError
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import column_of, parts_of
from cytosift.gates.shapes import GatePath
from cytosift.gates.tree import GateTree
from cytosift.io.export.compare import same_matrix, same_place
from cytosift.io.export.plan import legal_path, on_channels
from cytosift.io.flowjo.plan import FlowJoPlan
from cytosift.io.gate_files import read_gate_document
from cytosift.io.recorded import MATRIX_KEYWORD, SAMPLE_KEYWORD


@dataclass(frozen=True)
class Changes:
    """What differs in one sample.

    Attributes
    ----------
    gates
        The changed ones, with the names and paths that they have in the predicted tree.
    unknown
        The paths, joined by slashes, of gates that the predicted tree does not have.
    broken
        Why each gate that cannot be used cannot, by such a path.
    """

    gates: list[Gate]
    unknown: list[str]
    broken: dict[str, str]


@dataclass(frozen=True)
class EditedSample:
    """`name` is cytosift's for the sample, or else its file's without the suffix."""

    name: str
    file: str
    events: int | None
    keywords: Mapping[str, str]
    drawn: DrawnGates

    def changes(self, tree: GateTree) -> Changes:
        """The gates that are not as in `tree`.

        Rounded numbers and another scale of an axis are no change. Nor is a deleted gate.
        """
        header = self._header(tree)
        found, causes = self.drawn.on_channels(header)
        # A gate comes back exactly, or else as FlowJo has it, which takes longer to work out.
        found = _differing(found, on_channels(tree, header))
        if found:
            found = _differing(found, FlowJoPlan(header, tree).written.values())
        predicted = {legal_path(gate.path): gate for gate in tree.gates}
        moved, unknown = [], []
        for path, gate in found.items():
            if path not in predicted:
                unknown.append("/".join(path))
            elif absent := [p for p in gate.operands if p not in predicted]:
                causes[path] = f"it rests on {'/'.join(absent[0])!r}, which the model does not have"
            else:
                own = predicted[path]
                dimensions = tuple(_as_predicted(d, own.dimensions) for d in gate.dimensions)
                moved.append(
                    replace(own, dimensions=dimensions, shape=gate.shape, inside=gate.inside)
                )
        return Changes(moved, unknown, {"/".join(p): cause for p, cause in causes.items()})

    def _header(self, tree: GateTree) -> Header:
        """From the keywords in the workspace, with any further channels that `tree` is drawn on."""
        keywords = fcs.tidy(self.keywords)
        channels, markers = fcs.channel_names(keywords)
        header = Header(
            self.name, tuple(channels), tuple(markers), self.events or 0, None, keywords
        )
        parts = {part for gate in tree.gates for d in gate.dimensions for part in parts_of(d)}
        more = {p.detector: p.marker or p.detector for p in parts if column_of(p, header) is None}
        # The file's own matrix is needed only by dimensions that do not hold theirs.
        matrix = self.drawn.recorded.matrix
        has_matrix = matrix is not None
        if MATRIX_KEYWORD not in keywords and any(part.compensation == "file" for part in parts):
            matrix = fcs.spillover(keywords, channels, self.file)
        return changed(
            header,
            channels=(*channels, *more),
            markers=(*markers, *more.values()),
            compensation=matrix if has_matrix else None,
            state=header.state if has_matrix else changed(header.state, compensated=True),
        )


def read_edited(path: Path) -> list[EditedSample]:
    """The samples of a workspace. Their files are not opened."""
    document = read_gate_document(path)
    if not document.samples:
        raise FileError(f"{path} holds gates but no samples. Give the workspace that you edited.")
    return [
        EditedSample(
            sample.keywords.get(SAMPLE_KEYWORD) or written_path(sample).stem or sample.name,
            file_name(sample),
            sample.events,
            sample.keywords,
            DrawnGates.of(document, sample),
        )
        for sample in document.samples
    ]


def _differing(gates: Mapping[GatePath, Gate], forms: Iterable[Gate]) -> dict[GatePath, Gate]:
    """Those of `gates` that differ from the one of the `forms` that has their path."""
    unchanged = {
        form.path
        for form in forms
        if form.path in gates and same_place(form, gates[form.path], rounded_ellipses=True)
    }
    return {path: gate for path, gate in gates.items() if path not in unchanged}


def _as_predicted(dimension: Dimension, predicted: Sequence[Dimension]) -> Dimension:
    """With the model's marker name, and its matrix where FlowJo has only rounded that."""
    for own in predicted:
        if name_key(own.detector) == name_key(dimension.detector):
            same = same_matrix(own.compensation, dimension.compensation)
            compensation = own.compensation if same else dimension.compensation
            return replace(dimension, marker=own.marker, compensation=compensation)
    return dimension
