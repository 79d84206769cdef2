"""Times reading, applying and writing drawn gates, beside FlowKit and openreadout."""

import io
from dataclasses import replace

import flowkit
import openreadout
import pytest

import cytosift as cs
from cytosift.cohort.edited import read_edited
from cytosift.io.flowjo.writer import join_workspace, workspace_part
from cytosift.io.gatingml.writer import GatingMLPlan
from reference_data import shared
from timing import seconds

ATLAS, SAMPLES = "data/flowatlas_tissue_t/raw/workspace.wsp", 400
pytestmark = pytest.mark.filterwarnings("ignore")


def show(title, works):
    print(f"\n{title}")
    for name, work in works.items():
        print(f"  {name:44}{seconds(work):8.3f} s")


def test_gating_a_file(tmp_path):
    tube = cs.datasets.cytokine_tube(1, "SEB", events=500_000).sample
    file, gates = str(tmp_path / "tube.fcs"), str(tmp_path / "gates.xml")
    cs.write_fcs(file, tube)
    cs.write_gating_ml(gates, tube)
    works = {
        "cytosift": lambda: cs.read(file, gates=gates),
        "FlowKit": lambda: flowkit.parse_gating_xml(gates).gate_sample(flowkit.Sample(file)),
        "openreadout": lambda: openreadout.analyze(file, "gate", gatingml=gates),
    }
    show(f"Reading 500,000 events and applying {len(tube.gate_tree)} gates", works)


def test_a_study(tmp_path):
    sample, path = cs.Cohort.open(shared(ATLAS))[0], tmp_path / "study.wsp"
    tree, counts = sample.gate_tree, {name: int(m.sum()) for name, m in sample.gates.items()}
    headers = [replace(sample.header, name=f"tube {i}") for i in range(SAMPLES)]
    parts = [workspace_part(header, tree, counts) for header in headers]
    cs.write_gating_ml(tmp_path / "gates.xml", sample)
    strategy = flowkit.parse_gating_xml(str(tmp_path / "gates.xml"))
    works = {
        "the workspace's parts": lambda: [workspace_part(h, tree, counts) for h in headers],
        "joining them": lambda: join_workspace(path, parts),
        "Gating-ML": lambda: [GatingMLPlan(tree, header).text() for header in headers],
        "Gating-ML, by FlowKit": lambda: [
            flowkit.export_gatingml(strategy, io.BytesIO()) for _ in headers
        ],
        "reading the workspace": lambda: read_edited(path),
        "reading it and finding the edits": lambda: [s.changes(tree) for s in read_edited(path)],
        "reading it, by FlowKit": lambda: flowkit.parse_wsp(str(path)),
    }
    show(f"{SAMPLES} samples of {len(tree)} gates", works)
