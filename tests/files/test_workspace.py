"""FlowJo workspaces and Gating-ML, against gates computed by hand and FlowJo's own counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import cytosift as cs
from cytosift.errors import FileError, SettingError
from cytosift.prepare.preparation import Preparation
from fcs_files import (
    NAMESPACES,
    above,
    boolean,
    dimension,
    flowjo_matrix,
    population,
    shape,
    spill,
    tube,
    two_datasets,
    vertices,
    workspace,
    write,
)
from reference_data import shared

pytest.importorskip("flowkit")

EVENTS = np.random.default_rng(0).uniform(1, 1000, (2000, 2)).astype(np.float32)
A, B = EVENTS.T
MATRIX = np.array([[1, 0.3], [0.1, 1]])


def axes(kind, parameters):
    scale = '<transforms:{0} {1}><data-type:parameter data-type:name="{2}"/></transforms:{0}>'
    return "<Transformations>{}</Transformations>".format(
        "".join(scale.format(kind, parameters, name) for name in "AB")
    )


def gated(folder, *populations, events=EVENTS, channels="AB", keywords=None, extra=""):
    write(folder / "fcs/a b.fcs", events, list(channels), (), keywords)
    record = tube("file:/C:/Users/x/a%20b.fcs", len(events), *populations, extra=extra)
    return cs.Cohort.open(workspace(folder / "w.wsp", record))[0]


def test_hierarchy_booleans_and_repeated_names(tmp_path):
    bright = population("bright", above("B", 500))
    outside = shape("Rectangle", dimension("A", 100, 600), inside=0)
    sample = gated(
        tmp_path,
        boolean("Or", "either", "T/bright", "l/d"),
        population("T", above("A", 300), bright, boolean("Not", "dim", "T/bright")),
        population("l/d", outside, bright),
        boolean("And", "both", "T", "l/d"),
    )
    t, dead, high = A >= 300, (A < 100) | (A >= 600), B >= 500
    expected = {"T": t, "T/bright": t & high, "dim": t & ~high, "l/d": dead}
    expected |= {"l/d/bright": dead & high, "either": t & high | dead, "both": t & dead}
    assert_equal(sample.gates, expected)
    assert sample.parents == {"T/bright": "T", "dim": "T", "l/d/bright": "l/d"}
    assert (sample.gate_markers["dim"], sample.gate_markers["either"]) == (("B",), ("B", "A"))


def test_polygons_are_straight_on_flowjos_axes(tmp_path):
    corners = vertices([(1, 1), (1000, 1), (1, 1000)])
    gate = population("P", shape("Polygon", dimension("A"), dimension("B"), corners))
    log = axes("log", 'transforms:offset="1" transforms:decades="4"')
    assert_equal(gated(tmp_path, gate, extra=log).gates["P"], A * B < 1000)
    assert_equal(gated(tmp_path, gate).gates["P"], A + B < 1001)


def test_an_upright_ellipse_and_events_off_scale(tmp_path):
    foci = f"<gating:foci>{vertices([(128, 88), (128, 168)])}</gating:foci>"
    edge = vertices([(98, 128), (158, 128), (128, 78), (128, 178)])
    ellipse = shape(
        "Ellipsoid", dimension("A"), dimension("B"), foci, f"<gating:edge>{edge}</gating:edge>"
    )
    to_edge = shape("Rectangle", dimension("A", 300, 512))
    linear = axes("linear", 'transforms:minRange="0" transforms:maxRange="512"')
    sample = gated(tmp_path, population("E", ellipse), population("R", to_edge), extra=linear)
    assert_equal(sample.gates["E"], ((A - 256) / 60) ** 2 + ((B - 256) / 100) ** 2 <= 1)
    assert_equal(sample.gates["R"], A >= 300)


def test_time_is_gated_in_seconds(tmp_path):
    gate = population("late", above("Time", 5))
    sample = gated(tmp_path, gate, channels=["A", "Time"], keywords={"$TIMESTEP": 0.01})
    assert_equal(sample.gates["late"], B >= 500)


@pytest.mark.parametrize("matrix", [MATRIX, np.c_[MATRIX, [0.5, 0.2]]], ids=["square", "spectral"])
def test_the_workspaces_matrix_replaces_the_files(tmp_path, matrix):
    detectors = "ABC"[: matrix.shape[1]]
    noise = np.cross(*matrix) * 40 if len(detectors) == 3 else 0
    measured = (EVENTS @ matrix + noise).astype(np.float32)
    sample = gated(
        tmp_path,
        population("compensated", above("Comp-B", 500)),
        population("raw", above("B", 500)),
        events=measured,
        channels=detectors,
        keywords={"SPILL": spill("AB", [[1, 0.9], [0, 1]])},
        extra=flowjo_matrix("AB", detectors, matrix),
    )
    assert_equal(sample.gates, {"compensated": B >= 500, "raw": measured[:, 1] >= 500})
    assert_allclose(
        Preparation.plan([sample.header], [*"AB"], "none").apply(sample), EVENTS, 0, 1e-3
    )


def test_gates_that_cannot_be_drawn_or_disagree_are_named(tmp_path):
    derived = population("island", above("tSNE1", 3), population("child", above("A", 1)))
    with pytest.warns(cs.CytosiftWarning) as said:
        sample = gated(tmp_path, derived, population("T", above("A", 0), count=900))
    assert list(sample.gates) == ["T"]
    text = " ".join(str(note.message) for note in said)
    assert "drawn on tSNE1" in text and "T 2,000 against 900" in text


def test_files_are_found_and_groups_and_keywords_become_metadata(tmp_path):
    for day in "d1", "d3":
        write(tmp_path / day / "A1.fcs", EVENTS, ["A", "B"], ["old", "l/d"])
    write(tmp_path / "beads.fcs", EVENTS)
    keywords = {"$PAR": 2, "$P1N": "A", "$P1S": "CD4", "$P2N": "B", "$P2S": "l_d", "Dose": "5"}
    tubes = [tube(f"file:/Volumes/x/d{day}/A1.fcs", 2000, keywords=keywords) for day in (1, 2, 3)]
    groups = {"Ann": [0], "Bob": [1, 2], "Lung": [0, 1], "Compensation": [3]}
    path = workspace(tmp_path / "w.wsp", *tubes, tube("file:beads.fcs", 2000), groups=groups)
    with pytest.warns(cs.CytosiftWarning) as said:
        cohort = cs.Cohort.open(path)
        assert cs.Cohort.open(path, group="bob", rename={"CD4": "CD3"})[0].markers == ["CD3", "l/d"]
    assert "beads" not in cohort.names and "1 of its 3 FCS files" in str(said[1].message)
    assert (cohort.names, cohort[0].markers) == (["d1_A1", "d3_A1"], ["CD4", "l/d"])
    assert [header.metadata for header in cohort.headers()] == [
        {"group": "Ann", "group 2": "Lung", "Dose": "5"},
        {"group": "Bob", "group 2": "", "Dose": "5"},
    ]
    with pytest.raises(SettingError, match="It has All Samples, Ann"):
        cs.Cohort.open(path, group="Cy")


def test_each_tube_gets_its_own_data_set(tmp_path):
    (tmp_path / "p.fcs").write_bytes(two_datasets(EVENTS[:5], EVENTS[:9]))
    path = workspace(tmp_path / "w.wsp", tube("file:p.fcs", 9), tube("file:p.fcs", 5))
    assert [len(sample.events) for sample in cs.Cohort.open(path)] == [9, 5]


def test_bad_workspaces(tmp_path):
    write(tmp_path / "a.fcs", EVENTS)
    path = workspace(tmp_path / "w.wsp", tube("file:a.fcs", 10**12))
    with pytest.raises(FileError, match=r"gated 1,000,000,000,000 events .* holds 2,000"):
        cs.Cohort.open(path).headers()
    sound = path.read_text()
    for text, cause in (
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + sound.replace("a.fcs", "&x;"), "never expanded"),
        (sound[:-30], "cannot be read as a FlowJo workspace"),
        (sound.replace("10.8.1", "7.6.5"), "not a FlowJo 10 workspace"),
        (sound.replace("a.fcs", "lost.fcs"), "lost.fcs. Put them beside"),
    ):
        path.write_text(text)
        with pytest.raises(FileError, match=cause):
            cs.Cohort.open(path)


def test_gating_ml(tmp_path):
    (tmp_path / "g.xml").write_text(f"""<gating:Gating-ML {NAMESPACES}>
      <transforms:transformation transforms:id="log">
        <transforms:flog transforms:T="1000" transforms:M="3"/></transforms:transformation>
      <gating:RectangleGate gating:id="T">
        <gating:dimension gating:compensation-ref="FCS" gating:transformation-ref="log"
          gating:min="0.9"><data-type:fcs-dimension data-type:name="A"/></gating:dimension>
      </gating:RectangleGate>
      <gating:QuadrantGate gating:id="quadrants" gating:parent_id="T">
        <gating:divider gating:id="b" gating:compensation-ref="uncompensated">
          <data-type:fcs-dimension data-type:name="CD8"/><gating:value>700</gating:value>
        </gating:divider>
        <gating:Quadrant gating:id="high">
          <gating:position gating:divider_ref="b" gating:location="800"/></gating:Quadrant>
      </gating:QuadrantGate></gating:Gating-ML>""")
    measured = EVENTS @ MATRIX
    path = write(
        tmp_path / "a.fcs", measured, [*"AB"], ["CD3", "CD8"], {"SPILL": spill("AB", MATRIX)}
    )
    sample = cs.read(path, gates=tmp_path / "g.xml")
    assert_equal(
        sample.gates, {"T": A >= 10**2.7, "high": (A >= 10**2.7) & (measured[:, 1] >= 700)}
    )
    assert (sample.parents, sample.gate_markers["high"]) == ({"high": "T"}, ("CD8",))


@pytest.mark.filterwarnings("ignore:.*FCS files are left out")
@pytest.mark.parametrize(
    ("path", "totals"),
    [
        ("flowatlas_tissue_t/raw/workspace.wsp", {"CD4 | Th22": 189, "CD4 | Th17": 1884}),
        ("flowsom_mouse_spleen/raw/gating.wsp", {"NK cells": 312}),
    ],
)
def test_real_workspaces_give_flowjos_counts(path, totals):
    found = list(cs.run_inspect(shared(f"data/{path}")))
    for name, total in totals.items():
        assert sum(one.counts[name] for one in found) == pytest.approx(total, rel=0.005)
    ours, stored = np.transpose(
        [(count, one.flowjo_counts[name]) for one in found for name, count in one.counts.items()]
    )
    assert np.abs(ours - stored).sum() < 0.002 * stored.sum()
