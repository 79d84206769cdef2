"""The reader for each kind of file that holds drawn gates."""

from pathlib import Path

import numpy as np

from cytosift._util.files import archive_members, open_binary, reading
from cytosift.errors import FileError
from cytosift.io import xml
from cytosift.io.diva import read_diva
from cytosift.io.flowjo import workspace as flowjo
from cytosift.io.gatingml.reader import read_gating_ml
from cytosift.io.populations import name_populations
from cytosift.io.recorded import GateDocument

_FLOWJO = (".wsp", ".wspt", ".acs", ".jo", ".jot", ".flowjo")
SUFFIXES = (*_FLOWJO, ".xml", ".gatingml", ".gml")


def is_gate_document(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_gate_document(path: Path) -> GateDocument:
    """The samples and templates of a FlowJo, FACSDiva or Gating-ML file, told by its content."""
    suffix = path.suffix.lower()
    kind = flowjo.KIND if suffix in _FLOWJO else "Gating-ML 2.0 or a FACSDiva experiment"
    with reading(path, kind), open_binary(path) as file:
        start = file.read(16)
    if suffix in (".jo", ".jot") or start.startswith(b"FlowJo"):
        raise flowjo.too_old(path)
    if suffix == ".flowjo":
        raise flowjo.too_new(path)
    if start.startswith(b"PK") and suffix != ".acs":
        if any(member.suffix.lower() == ".json" for member in archive_members(path)):
            raise flowjo.too_new(path)
        raise FileError(f"{path} is a ZIP archive. Unpack it, or call it .acs if FlowJo saved it.")
    root = xml.parse_xml(path := _workspace_in(path) if suffix == ".acs" else path, kind)
    readers = {"Workspace": flowjo.read_workspace, "bdfacs": read_diva, "Gating-ML": read_gating_ml}
    if xml.tag(root) not in readers:
        raise FileError(
            f"{path} is not a FlowJo 10 workspace, a FACSDiva experiment or Gating-ML 2.0. "
            "Export the gates in one of those formats."
        )
    with np.errstate(all="ignore"):
        document = readers[xml.tag(root)](root, path)
    if not document.trees:
        raise FileError(f"{path} holds no samples and no gates. Save it again with them in it.")
    name_populations(document.trees)
    return document


def _workspace_in(archive: Path) -> Path:
    members = archive_members(archive)
    found = [m for m in members if m.suffix.lower() == ".wsp" and not m.name.startswith(".")]
    if len(found) != 1:
        raise FileError(
            f"{archive} holds {len(found)} FlowJo workspaces, and one is needed. Unpack it as a "
            "ZIP file, and give the workspace that you mean."
        )
    return found[0]
