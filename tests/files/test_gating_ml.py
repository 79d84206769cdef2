"""Gating-ML 2.0: ISAC's conformance set, and the ways in which programs write it."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import cytosift as cs
from cytosift.errors import FileError, GateError
from cytosift.io.gate_files import read_gate_document
from fcs_files import dimension, spill, write
from gate_files import EVENTS, elements, gating_ml, gml_boolean, gml_gate
from reference_data import shared

A, B = EVENTS.T
MATRIX = np.array([[1, 0.3], [0.1, 1]])


def read(folder, *content, events=EVENTS, name="a.fcs", keywords=None):
    (folder / "g.GatingML").write_text(gating_ml(*content), "utf-8")
    path = write(folder / name, events, [*"AB"], ["CD3", "CD8"], keywords)
    return cs.read(path, gates=folder / "g.GatingML")


def side(channel, low=None, high=None, **references):
    given = "".join(f' gating:{kind}-ref="{name}"' for kind, name in references.items())
    return dimension(channel, low, high).replace("<gating:dimension", f"<gating:dimension{given}")


def info(content, tag="custom_info"):
    return f"<data-type:{tag}>{content}</data-type:{tag}>"


def test_every_truth_file_of_the_conformance_set():
    folder = shared("gates/gating-ml")
    truths = {path.stem.removeprefix("Results_"): path for path in folder.glob("truth/*.txt")}
    truths["ParRectangle1"] = truths.pop("ParQuadRect")
    expected = {name: np.array(path.read_text().split()) == "1" for name, path in truths.items()}
    checked = set()
    for path in sorted(folder.glob("gml/*.xml")):
        masks = cs.read(folder / "data1.fcs", gates=path).gates
        assert masks
        for name in masks.keys() & expected.keys():
            assert np.array_equal(masks[name], expected[name]), (path.name, name)
            checked.add(name)
    assert len(checked) == len(expected) == 51


def test_transforms_quadrants_and_the_files_own_matrix(tmp_path):
    log = '<transforms:flog transforms:T="1000" transforms:M="3"/>'
    divider = """<gating:divider gating:id="b" gating:compensation-ref="uncompensated">
        <data-type:fcs-dimension data-type:name="CD8"/><gating:value>700</gating:value>
        </gating:divider><gating:Quadrant gating:id="high">
        <gating:position gating:divider_ref="b" gating:location="800"/></gating:Quadrant>"""
    sample = read(
        tmp_path,
        f'<transforms:transformation transforms:id="log">{log}</transforms:transformation>',
        gml_gate("Quadrant", "quadrants", divider, parent="T"),
        gml_gate("Rectangle", "T", side("A", 0.9, compensation="FCS", transformation="log")),
        events=EVENTS @ MATRIX,
        keywords={"SPILL": spill("AB", MATRIX)},
    )
    t = A >= 10**2.7
    assert_equal(sample.gates, {"T": t, "high": t & (0.3 * A + B >= 700)})
    assert (sample.parents, sample.gate_markers["high"]) == ({"high": "T"}, ("CD8",))


@pytest.mark.parametrize("inverted", [False, True])
def test_a_matrix_of_its_own_and_a_bounded_transform(tmp_path, inverted):
    names = '<data-type:fcs-dimension data-type:name="{}"/>'.format
    cell = '<transforms:coefficient transforms:value="{}"/>'.format
    rows = np.linalg.inv(MATRIX) if inverted else MATRIX
    sample = read(
        tmp_path,
        f'<transforms:spectrumMatrix transforms:id="m" '
        f'transforms:matrix-inverted-already="{str(inverted).lower()}">'
        f"<transforms:fluorochromes>{names('FITC')}{names('PE')}</transforms:fluorochromes>"
        f"<transforms:detectors>{names('A')}{names('B')}</transforms:detectors>",
        *(f"<transforms:spectrum>{''.join(map(cell, row))}</transforms:spectrum>" for row in rows),
        '</transforms:spectrumMatrix><transforms:transformation transforms:id="t" '
        'transforms:boundMax="0.8"><transforms:flin transforms:T="1000" transforms:A="0"/>'
        "</transforms:transformation>",
        gml_gate("Rectangle", "P", side("PE", 0.5, 0.9, compensation="m", transformation="t")),
        events=EVENTS @ MATRIX,
    )
    assert_equal(sample.gates, {"P": B >= 500})


def test_cytobanks_populations_are_its_gate_sets(tmp_path):
    def cytobank(**fields):
        return info(elements(cytobank=elements(**fields)))

    content = [
        gml_gate("Rectangle", "Gate_1", cytobank(name="big", gate_id=1), side("A", 300)),
        gml_gate("Rectangle", "Gate_2", cytobank(name="dead", gate_id=2), side("B", 800)),
        gml_gate(
            "Rectangle",
            "Gate_3",
            cytobank(name="big", gate_id=1, fcs_file_filename="b.fcs"),
            side("A", 600),
        ),
        gml_boolean("and", "GateSet_1", "Gate_1", "Gate_1", info=cytobank(name="Cells")),
        gml_boolean("and", "GateSet_2", "Gate_1", "!Gate_2", info=cytobank(name="Live")),
    ]
    for name, low in ("a.fcs", 300), ("b.fcs", 600):
        sample = read(tmp_path, *content, name=name)
        assert_equal(sample.gates, {"Cells": low <= A, "Live": (low <= A) & (B < 800)})
        assert sample.parents == {"Live": "Cells"}


def test_a_real_cytobank_file_has_the_names_that_people_see():
    [tree] = read_gate_document(shared("gates/cytobank/logtGml.xml")).trees
    assert not tree.unread
    quadrants = [("cd3", f"tsub {corner}") for corner in ("UR", "UL", "LL", "LR")]
    assert list(tree.gates) == [("cd3",), *quadrants]
    assert [gate.shape.above for gate in tree.gates.values() if gate.parent] == [
        (1, 1),
        (0, 1),
        (0, 0),
        (1, 0),
    ]


def test_names_and_parents_in_custom_info_and_gates_at_any_depth(tmp_path):
    sample = read(
        tmp_path,
        "<experiment><gates>",
        gml_gate("Rectangle", "g1", info(elements(name="T cells"), "custom-info"), side("A", 300)),
        gml_gate("Rectangle", "g2", info('{"name": "CD8+", "parent": "g1"}'), side("B", 500)),
        "</gates></experiment>",
    )
    assert_equal(sample.gates, {"T cells": A >= 300, "CD8+": (A >= 300) & (B >= 500)})


def test_bad_gates_are_named_and_the_rest_are_kept(tmp_path):
    with pytest.warns(cs.CytosiftWarning) as said:
        sample = read(
            tmp_path,
            gml_gate("Rectangle", "T", side("A", 300)),
            gml_gate("Rectangle", "orphan", side("A", 1), parent="nobody"),
            gml_gate("Rectangle", "own parent", side("A", 1), parent="own parent"),
            gml_gate("Rectangle", "unscaled", side("A", 1, transformation="none")),
            gml_boolean("not", "lost", "nothing"),
        )
    assert_equal(sample.gates, {"T": A >= 300})
    causes = "parent 'nobody'", "parent 'own parent'", "transformation 'none'", "no 'nothing'"
    assert [sum(cause in str(note.message) for note in said) for cause in causes] == [1] * 4
    with pytest.raises(GateError, match=r"no gate fits .* drawn on CD19"):
        read(tmp_path, gml_gate("Rectangle", "B", side("CD19", 1)))


def test_limits(tmp_path):
    chain = [
        gml_gate("Rectangle", f"g{i + 1}", side("A", 1), parent=i and f"g{i}") for i in range(101)
    ]
    many = [gml_gate("Rectangle", f"g{i}", side("A", 1)) for i in range(1001)]
    for content, cause in (
        (chain, "more than 100 deep"),
        (chain[::-1], "more than 100 deep"),
        (many, "more than 1,000 gates"),
        ([], "no samples and no gates"),
    ):
        with pytest.raises(FileError, match=cause):
            read(tmp_path, *content)
