"""FlowJo workspaces, against gates computed by hand and FlowJo's own counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import cytosift as cs
from cytosift.errors import FileError, SettingError
from cytosift.prepare.preparation import Preparation
from fcs_files import (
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
from gate_files import EVENTS, axes, gated
from reference_data import shared

A, B = EVENTS.T
MATRIX = np.array([[1, 0.3], [0.1, 1]])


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


@pytest.mark.filterwarnings("ignore:.*FCS files are left out")
def test_real_workspaces_give_flowjos_counts():
    pairs = [
        (count, one.flowjo_counts[name])
        for path in ("flowatlas_tissue_t/raw/workspace.wsp", "flowsom_mouse_spleen/raw/gating.wsp")
        for one in cs.run_inspect(shared(f"data/{path}"))
        for name, count in one.counts.items()
    ]
    ours, stored = np.transpose(pairs)
    assert len(pairs) == 342 and np.sum(ours == stored) >= 340
    assert np.abs(ours - stored).max() <= 2


def test_flowkits_small_workspaces_give_flowjos_counts():
    paths = sorted(shared("gates/flowjo").glob("simple_*/*.wsp"))
    found = [one for path in paths for one in cs.run_inspect(path)]
    assert sum(None not in one.flowjo_counts.values() for one in found) >= 6
    for one in found:
        stored = {name: count for name, count in one.flowjo_counts.items() if count is not None}
        assert stored.items() <= one.counts.items()
