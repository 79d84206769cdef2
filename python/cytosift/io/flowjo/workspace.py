"""What a FlowJo 10 workspace or template says: samples, their files and groups, and gates."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cytosift._util.files import reading
from cytosift.data.keywords import number
from cytosift.errors import FileError
from cytosift.io import xml
from cytosift.io.export.originals import ORIGINALS, restore_originals
from cytosift.io.flowjo.axes import AxesReader
from cytosift.io.flowjo.gates import read_gates
from cytosift.io.recorded import GateDocument, RecordedSample, Template
from cytosift.io.xml import Element

KIND = "a FlowJo workspace"
PROGRAM = "FlowJo"


def too_old(path: Path) -> FileError:
    return FileError(
        f"{path} is not a FlowJo 10 workspace, but one of FlowJo 9 or earlier. Open it in "
        "FlowJo 10 and save it as a .wsp file."
    )


def too_new(path: Path) -> FileError:
    return FileError(
        f"{path} is a FlowJo 11 analysis, which cannot be read. Give the gates as a FlowJo 10 "
        "workspace (.wsp), or export each population as an FCS file."
    )


def read_workspace(root: Element, path: Path) -> GateDocument:
    release = number(root.get("flowJoVersion", "").partition(".")[0])
    if 0 < release < 10 or (not release and number(root.get("version", ""), 20) < 4):
        raise too_old(path)
    groups: dict[str | None, list[str]] = {}
    for group in root.iterfind("Groups/GroupNode"):
        for member in group.iterfind("Group/SampleRefs/SampleRef"):
            groups.setdefault(member.get("sampleID"), []).append(group.get("name", ""))
    axes = AxesReader(path)
    with reading(path, KIND, ValueError, KeyError):
        samples = [
            _sample(sample, node, groups.get(node.get("sampleID"), []), path, axes)
            for sample in root.iterfind("SampleList/Sample")
            if (node := sample.find("SampleNode")) is not None
        ]
        return GateDocument(path, PROGRAM, samples, [] if samples else _templates(root, path))


def _sample(
    sample: Element, node: Element, groups: list[str], path: Path, reader: AxesReader
) -> RecordedSample:
    axes = reader.read(sample.findall("Transformations"), xml.child(sample, "spilloverMatrix"))
    gates = read_gates(node, axes, path)
    restore_originals(sample.find(ORIGINALS), gates)
    keywords = {
        k.get("name", ""): k.get("value", "").strip() for k in xml.children(sample, "Keywords/*")
    }
    # FlowJo 10.0.5 and 10.0.6 stored 0, and later ones store -1, for what they had not computed.
    if (events := number(node.get("count", ""))) <= 0:
        events = number(keywords.get("$TOT", ""))
        gates.counts = {gate: count for gate, count in gates.counts.items() if count}
    return RecordedSample(
        node.get("name", ""),
        next((data.get("uri", "") for data in sample.iterfind("DataSet")), ""),
        gates,
        int(events) if events > 0 else None,
        keywords,
        tuple(groups),
    )


def _templates(root: Element, path: Path) -> list[Template]:
    """Each group's gates. Without samples, the axes and matrices are the workspace's own."""
    matrices = list(xml.children(root, "Matrices/spilloverMatrix"))
    # A file brings its own matrix from the instrument; one that was made in FlowJo replaces it.
    made = [m for m in matrices if not m.get("name", "").startswith("Acquisition-defined")]
    scales = root.findall("Cytometers/Cytometer/TransformStore//Transforms")
    templates = []
    for group in root.iterfind("Groups/GroupNode[Subpopulations]"):
        if len(made) > 1:
            raise FileError(
                f"{path} has {len(made)} compensation matrices, and does not say which file takes "
                "which. Apply the template to the files in FlowJo, and give that workspace."
            )
        lists = [*filter(len, scales)] or root.findall(".//Transformations")
        axes = AxesReader(path).read(lists, next(iter(made), None))
        gates = read_gates(group, axes, path)
        gates.counts.clear()
        rules = [xml.attributes(rule) for rule in group.iterfind("Group/Criteria/Criterion")]
        if gates.gates or gates.unread:
            templates.append(
                Template(group.get("name", ""), gates, _Criteria(rules) if rules else None)
            )
    return templates


@dataclass(frozen=True)
class _Criteria:
    """The rules by which FlowJo puts new files into a group."""

    rules: list[dict[str, str]]

    def __call__(self, keywords: Mapping[str, str]) -> bool:
        met = True
        for rule in self.rules:
            value = keywords.get(rule.get("keyword", "").upper(), "").casefold()
            wanted, test = rule.get("value", "").casefold(), rule.get("function", "").casefold()
            holds = wanted in value if "contain" in test or "lack" in test else wanted == value
            holds ^= "not" in test or "lack" in test or "!" in test
            either = rule.get("connector", "").casefold() == "or" and rule is not self.rules[0]
            met = (met or holds) if either else (met and holds)
        return met
