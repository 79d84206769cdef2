"""FlowJo's own ways: its grid, its rarer gates, its names, and its other kinds of file."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_equal

import cytosift as cs
from cytosift.cohort.drawn_gates import DrawnGates
from cytosift.errors import FileError, GateError, UnknownGateError
from cytosift.io.gate_files import read_gate_document
from fcs_files import (
    above,
    boolean,
    dimension,
    fcs_bytes,
    flowjo_matrix,
    population,
    shape,
    tube,
    vertices,
    workspace,
    write,
)
from gate_files import EVENTS, axes, gated, linear, template
from reference_data import shared

A, B = EVENTS.T
BOTH = dimension("A"), dimension("B")


def test_a_polygon_is_counted_on_the_grid_with_its_off_scale_events(tmp_path):
    corners = vertices([(101.1, 99.3), (600, 99.3), (600, 300.9), (101.1, 300.9)])
    sample = gated(tmp_path, population("P", shape("Polygon", *BOTH, corners)), extra=linear(512))
    # A channel is two units wide, and the vertices lie on channels 51, 50 and 150.
    assert_equal(sample.gates["P"], (A >= 101) & (B >= 99) & (B < 301))


def test_a_curly_quadrants_arms_bend(tmp_path):
    sides = dimension("A", high=300), dimension("B", 400)
    curly = f"<gating:CurlyQuad>{''.join(sides)}</gating:CurlyQuad>"
    sample = gated(tmp_path, population("Q1", curly), extra=linear(1024))
    x, y = (A - 300) / 4, (B - 400) / 4
    expected = (x < 0.012 * y.clip(0) ** 1.5) & (y >= 0.012 * x.clip(0) ** 1.5)
    assert_equal(sample.gates["Q1"], expected)
    assert expected.sum() > np.sum((A < 300) & (B >= 400))


def test_a_magnetic_gate_is_shifted_on_the_plot(tmp_path):
    box = shape("Rectangle", dimension("A", 10, 50), dimension("B", 100))
    magnetic = box.replace("eventsInside", 'adjustX="64" adjustY="0" eventsInside')
    log = axes("log", 'transforms:offset="1" transforms:decades="4"')
    sample = gated(tmp_path, population("M", magnetic), extra=log)
    assert_equal(sample.gates["M"], (A >= 100) & (A < 500) & (B >= 100))


def test_weighted_unmixing(tmp_path):
    spectra, weights = np.array([[1, 0.3, 0.5], [0.1, 1, 0.2]]), np.array([1, 0.05, 9])
    noise = np.random.default_rng(1).normal(0, 80, (len(EVENTS), 3))
    measured = (EVENTS @ spectra + noise).astype(np.float32)
    matrix = flowjo_matrix("AB", "ABC", spectra).replace(
        "prefix", 'weightOptAlgorithmType="WLS" prefix'
    )
    listed = "".join(
        f'<weight name="{d}" value="{w}"/>' for d, w in zip("ABC", weights, strict=True)
    )
    end = "</transforms:spilloverMatrix>"

    def found(matrix):
        gate = population("P", above("Comp-B", 500))
        return gated(tmp_path, gate, events=measured, channels="ABC", extra=matrix).gates["P"]

    def expected(roots):
        return np.linalg.lstsq((spectra * roots).T, (measured * roots).T, rcond=None)[0][1] >= 500

    assert_equal(
        found(matrix.replace(end, f"<weights>{listed}</weights>{end}")), expected(weights**0.5)
    )
    with pytest.warns(cs.CytosiftWarning, match="ordinary least squares are used"):
        assert_equal(found(matrix), expected(np.ones(3)))


def test_a_slash_in_a_name_is_no_path(tmp_path):
    cd4 = population("CD4", above("A", 300), population("CD3", above("B", 500)))
    sample = gated(tmp_path, cd4, population("CD4/CD3", above("B", 100)))
    assert_equal(
        sample.gates, {"CD4": A >= 300, "CD3": (A >= 300) & (B >= 500), "CD4/CD3": B >= 100}
    )


def test_one_name_under_other_parents_is_two_populations(tmp_path):
    bright, tubes = population("bright", above("B", 500)), []
    for file, children in ("s1.fcs", ([bright], [])), ("s2.fcs", ([], [bright])):
        write(tmp_path / file, EVENTS, [*"AB"])
        cd4 = population("CD4", above("A", 500), *children[0])
        cd8 = population("CD8", shape("Rectangle", dimension("A", high=500)), *children[1])
        tubes.append(tube(f"file:{file}", len(EVENTS), cd4, cd8))
    first, second = cs.Cohort.open(workspace(tmp_path / "w.wsp", *tubes))
    assert_equal(first.gate("CD4/bright"), (A >= 500) & (B >= 500))
    assert_equal(second.gate("CD8/bright"), (A < 500) & (B >= 500))
    with pytest.raises(UnknownGateError, match="no gate 'CD4/bright'"):
        second.gate("CD4/bright")


def test_a_count_of_zero_can_mean_not_computed(tmp_path):
    write(tmp_path / "a.fcs", EVENTS, [*"AB"])
    record = tube("file:a.fcs", 0, population("T", above("A", 300), count=0))
    [found] = cs.run_inspect(workspace(tmp_path / "w.wsp", record))
    assert (found.counts, found.flowjo_counts) == ({"T": np.sum(A >= 300)}, {"T": None})


def test_a_gate_that_cannot_be_read_costs_only_what_rests_on_it(tmp_path):
    with pytest.warns(cs.CytosiftWarning) as said:
        sample = gated(
            tmp_path,
            population(
                "line",
                shape("Polygon", *BOTH, vertices([(1, 1), (2, 2)])),
                population("x", above("A", 1)),
            ),
            population("odd", shape("Star", *BOTH)),
            population("word", above("A", "many")),
            population(
                "curved",
                shape(
                    "Polygon", dimension("A"), dimension("C"), vertices([(1, 1), (2, 9), (9, 2)])
                ),
            ),
            boolean("And", "lost", "T", "nothing"),
            boolean("Or", "circle", "T", "circle"),
            population("T", above("B", 300)),
            extra=axes("miltenyi", "", "C"),
        )
    assert_equal(sample.gates, {"T": B >= 300})
    causes = "incomplete", "StarGate", "'many'", "miltenyi axis", "no 'nothing'", "each other"
    assert [sum(cause in str(note.message) for note in said) for cause in causes] == [1] * 6


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


@pytest.fixture
def members(tmp_path):
    record = tube("file:/C:/lab/a%20b.fcs", len(EVENTS), population("T", above("A", 300)))
    text = workspace(tmp_path / "w.wsp", record).read_text()
    return {
        "study.wsp": text,
        "data/a b.fcs": fcs_bytes(EVENTS, [*"AB"]),
        "__MACOSX/._study.wsp": "x",
    }


def test_an_archive_is_read_without_unpacking(tmp_path, members):
    path = archive(tmp_path / "study.acs", members | {"../outside.fcs": "x"})
    before = set(tmp_path.parent.rglob("*"))
    assert_equal(cs.Cohort.open(path)[0].gates, {"T": A >= 300})
    assert set(tmp_path.parent.rglob("*")) == before


def test_bad_archives(tmp_path, members):
    for number, (changes, cause) in enumerate(
        [
            ({"other.wsp": "x"}, "holds 2 FlowJo workspaces"),
            ({"study.wsp": " " * (17 << 20)}, "times its packed size"),
            ({"data/a b.fcs": bytes(17 << 20)}, "times its packed size"),
        ]
    ):
        with pytest.raises(FileError, match=cause):
            cs.Cohort.open(archive(tmp_path / f"{number}.acs", members | changes)).headers()
    path = archive(tmp_path / "cut.acs", members)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(FileError, match="cannot be read as a ZIP archive"):
        cs.Cohort.open(path)


def test_other_versions_are_told_from_damage(tmp_path, members):
    (tmp_path / "old.jo").write_bytes(b"FlowJo macintosh\0\0")
    (tmp_path / "old.xml").write_text('<Workspace version="3.0"><SampleList/></Workspace>')
    (tmp_path / "noise.wsp").write_bytes(bytes(range(256)))
    (tmp_path / "page.xml").write_text("<html/>")
    for name in "new.flowjo", "new.wsp":
        archive(tmp_path / name, {"workbench.json": "{}"})
    archive(tmp_path / "zipped.wsp", members)
    for name, cause in {
        "old.jo": "FlowJo 9 or earlier. Open it in FlowJo 10",
        "old.xml": "FlowJo 9 or earlier",
        "new.flowjo": "FlowJo 11 analysis",
        "new.wsp": "FlowJo 11 analysis",
        "zipped.wsp": "is a ZIP archive",
        "noise.wsp": "cannot be read as a FlowJo workspace",
        "page.xml": "Export the gates in one of those formats",
    }.items():
        with pytest.raises(FileError, match=cause):
            cs.Cohort.open(tmp_path / name)


def test_a_template_gates_the_files_of_its_groups(tmp_path):
    rule = '<Criterion connector="And" keyword="$FIL" function="Contains" value="stim"/>'
    groups = {
        "All Samples": ("", population("T", above("Comp-A", 300))),
        "Stimulated": (rule, population("IFNg", above("B", 500))),
    }
    (tmp_path / "t.wspt").write_text(
        template(groups, flowjo_matrix("AB", "AB", [[1, 0], [0.5, 1]]))
    )
    for name in "rest", "stim":
        write(tmp_path / f"{name}.fcs", np.c_[A + B / 2, B], [*"AB"], (), {"$FIL": f"{name}.fcs"})
    (tmp_path / "sheet.csv").write_text("file,gates\nrest.fcs,t.wspt\nstim.fcs,t.wspt\n")
    files = [tmp_path / name for name in ("rest.fcs", "stim.fcs", "t.wspt")]
    for source in tmp_path / "sheet.csv", files:
        rest, stimulated = cs.Cohort.open(source)
        assert_equal(rest.gates, {"T": A >= 300})
        assert_equal(stimulated.gates, {"T": A >= 300, "IFNg": B >= 500})
    with pytest.raises(FileError, match="holds gates but no samples"):
        cs.Cohort.open(files[2])
    groups["Other"] = "", population("T", above("A", 5))
    files[2].write_text(template(groups))
    with pytest.raises(GateError, match="Choose one with the group option"):
        cs.Cohort.open(files)[0]


def test_a_namesake_does_not_get_another_tubes_gates(tmp_path):
    record = tube(
        "file:A1.fcs", len(EVENTS), population("T", above("A", 300)), keywords={"$BTIM": "10:15:00"}
    )
    path = workspace(tmp_path / "w.wsp", record)
    file = write(tmp_path / "a1.fcs", EVENTS, [*"AB"], (), {"$BTIM": "10:15:00"})
    assert_equal(cs.read(file, gates=path).gates, {"T": A >= 300})
    write(file, EVENTS, [*"AB"], (), {"$BTIM": "11:00:00"})
    with pytest.raises(GateError, match=r"another tube .*10:15:00 against 11:00:00"):
        cs.read(file, gates=path)


def test_an_lmd_files_data_set_is_the_one_that_the_gates_name(tmp_path):
    first = {"values": EVENTS, "channels": ["FL1 LOG", "FL2 LOG"]}
    size = len(fcs_bytes(**first, keywords={"$NEXTDATA": "0" * 9}))
    path = tmp_path / "a.LMD"
    path.write_bytes(
        fcs_bytes(**first, keywords={"$NEXTDATA": f"{size:09}"})
        + fcs_bytes(EVENTS * 2, ["FL1-A", "FL2-A"])
    )
    for channel, dataset, expected in ("FL1 LOG", 0, A >= 300), ("FL1-A", 1, A >= 150):
        record = tube("file:a.LMD", len(EVENTS), population("T", above(channel, 300)))
        gates = workspace(tmp_path / f"{dataset}.wsp", record)
        for sample in cs.Cohort.open(gates)[0], cs.read(path, gates=gates):
            assert_equal(sample.gates, {"T": expected})
        with pytest.warns(cs.CytosiftWarning, match=f"drawn on {channel}, which the FCS file"):
            other = cs.Cohort.open(gates, dataset=1 - dataset)[0]
        assert_equal(other.events, EVENTS * (2 - dataset))
        with pytest.raises(cs.CytosiftError, match="data set"):
            cs.Cohort.open(gates, dataset=2)[0]


def test_limits(tmp_path):
    def read(*populations):
        return read_gate_document(workspace(tmp_path / "w.wsp", tube("a", 1, *populations)))

    one = population("x", above("A", 1))
    start, end = one.split("</Subpopulations>")
    assert len(read(start * 100 + f"</Subpopulations>{end}" * 100).trees[0].gates) == 100
    for depth in 101, 5000:
        with pytest.raises(FileError, match=r"nested more than 100 deep|depth"):
            read(start * depth + f"</Subpopulations>{end}" * depth)
    with pytest.raises(FileError, match="more than 1,000 gates"):
        read(*[one] * 1001)
    fine = population("fine", shape("Polygon", *BOTH, vertices([(1, 2)] * 10_001)))
    assert "more than 10,000 vertices" in read(fine).trees[0].unread["fine",]
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
    (tmp_path / "w.wsp").write_text(
        f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><Workspace a="&e10;"/>'
    )
    with pytest.raises(FileError, match=r"(?i)entit"):
        read_gate_document(tmp_path / "w.wsp")


def test_real_workspaces_without_events_are_read_and_written_whole(tmp_path):
    paths = sorted(shared("gates/flowjo/without_events").glob("*.wsp"))
    assert len(paths) == 5
    rng = np.random.default_rng(0)
    for path in paths:
        recorded = max(read_gate_document(path).samples, key=lambda sample: len(sample.gates.gates))
        assert recorded.gates.gates and not recorded.gates.unread
        channels = [recorded.keywords[f"$P{j + 1}N"] for j in range(int(recorded.keywords["$PAR"]))]
        events = np.sinh(rng.uniform(-5, 13, (2000, len(channels))))
        file = write(tmp_path / "simulated.fcs", events, channels)
        drawn = DrawnGates(path, "FlowJo", recorded.gates)
        tree = drawn.describe(cs.read(file).header).gate_tree
        assert len(tree) == len(recorded.gates.gates)
        cs.write_workspace(tmp_path / "w.wsp", file, tree)
        assert_equal(cs.Cohort.open(tmp_path / "w.wsp")[0].gates, tree.apply(cs.read(file)))
