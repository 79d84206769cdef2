"""Workspaces and Gating-ML that we write: read back, read by others, and edited."""

import importlib.resources
import re
from dataclasses import replace as changed
from types import SimpleNamespace

import numpy as np
import pytest
from lxml import etree
from numpy.testing import assert_equal

import cytosift as cs
from cytosift.cohort.edited import read_edited
from cytosift.data.spillover import Spillover
from cytosift.errors import GateError, OutputError, SettingError
from cytosift.gates import (
    Arcsinh,
    Biex,
    Boolean,
    Dimension,
    Ellipse,
    Gate,
    GateTree,
    Hyperlog,
    Linear,
    Log,
    Logicle,
    Membership,
    Polygon,
    Quadrant,
    Ratio,
    Rectangle,
)
from cytosift.gates.gate import ON_AXIS, UNLIMITED
from cytosift.qc.flags import Flag
from fcs_files import spill, write
from reference_data import shared

CHANNELS, MARKERS = ["FSC-A", "530/30-A", "PE-A", "APC-A", "Time"], ["", "CD3", "CD4", "CD8"]
MATRIX = np.array([[1, 0.2, 0], [0.05, 1, 0.1], [0, 0.02, 1]])
SCALES = [Biex(), Logicle(width=1), Log(3, 5), Arcsinh(decades=3, negative_decades=1), Hyperlog()]
SCALES += [Linear(0, 3e4), Linear()]
EVENTS = 4000


@pytest.fixture
def tube(tmp_path):
    rng = np.random.default_rng(0)
    dyes = Biex().inverse(rng.uniform(0.05, 1.02, (EVENTS, 3)))
    events = np.c_[rng.uniform(0, 262144, EVENTS), dyes @ MATRIX, np.arange(EVENTS)]
    keywords = {"SPILL": spill(CHANNELS[1:4], MATRIX), "$TIMESTEP": 0.01, "$FIL": "a b.fcs"}
    return cs.read(write(tmp_path / "data/a b.fcs", events, CHANNELS, MARKERS, keywords))


def axis(j, scale=SCALES[0], limits=ON_AXIS, compensation="file", **more):
    return Dimension(MARKERS[j] or CHANNELS[j], CHANNELS[j], compensation, scale, limits, **more)


def random_shape(rng, axes):
    def values(positions):
        columns = [
            d.transform.inverse(p) for d, p in zip(axes, np.transpose(positions), strict=True)
        ]
        return tuple(map(tuple, np.transpose(columns).tolist()))

    # FlowJo piles events on the ends of every axis, so only such gates can pass them there.
    low, high = (-0.1, 1.1) if axes[0].limits == ON_AXIS else (0.02, 0.98)
    centre, kind = values([rng.uniform(0.3, 0.7, 2)])[0], rng.integers(4)
    if kind == 0:
        return Rectangle(
            tuple(zip(*values(rng.uniform([[low], [0.6]], [[0.4], [high]], (2, 2))), strict=True))
        )
    if kind == 1:
        return Quadrant(
            centre, tuple((rng.random(2) < 0.5).tolist()), bool(rng.random() < 0.5 and low < 0)
        )
    if kind == 2:
        return Ellipse(centre, ((0.07, 0.03), (0.03, 0.04)))
    grid = axes[0].limits == ON_AXIS and rng.random() < 0.5
    return Polygon(values(rng.uniform(low, high, (6, 2))), 256 if grid else 0)


def random_tree(seed, one_scale_each=False):
    """Every kind of shape on every kind of axis, with Booleans, helpers and outside gates."""
    rng, gates = np.random.default_rng(seed), []
    scales = rng.integers(7, size=4)
    for i in range(8):
        scales = scales if one_scale_each else rng.integers(7, size=4)
        parent = gates[rng.integers(i)].path if i and rng.random() < 0.4 else ()
        limits = ON_AXIS if rng.random() < 0.7 else UNLIMITED
        axes = tuple(axis(j, SCALES[scales[j]], limits) for j in rng.permutation(3)[:2] + 1)
        shape = random_shape(rng, axes)
        if i > 5:
            operands = [gates[k].path for k in rng.permutation(i)[: rng.integers(1, 4)]]
            cut = rng.integers(len(operands) + 1)
            axes, shape = (
                (),
                Boolean(["and", "or"][i % 2], tuple(operands[:cut]), tuple(operands[cut:])),
            )
        inside, helper = bool(rng.random() < 0.8), bool(rng.random() < 0.15)
        gates.append(Gate(f"G{i}", (*parent, f"G{i}"), axes, shape, inside, helper))
    return GateTree(gates)


def cd4_tree():
    """As a lab draws it in FlowJo."""
    scatter = axis(0, Linear(), compensation=None)
    corners = ((100.0, 300.0), (9e4, 150.0), (2e5, 1e5), (900.0, 2e4))
    time = Dimension("Time", "Time", None, Linear(0, 40), ON_AXIS, 0.01)
    return GateTree(
        [
            Gate("steady", ("steady",), (time,), Rectangle(((2.005, 35.005),))),
            Gate("T", ("steady", "T"), (axis(1), axis(2)), Polygon(corners, 256)),
            Gate("CD8", ("steady", "T", "CD8"), (axis(3),), Rectangle(((1234.56789, 1e5),))),
            Gate(
                "large",
                ("large",),
                (scatter, axis(1)),
                Ellipse((1.3e5, 900.0), ((0.1, 0.02), (0.02, 0.05))),
            ),
            Gate("rest", ("rest",), (), Boolean("and", (("large",),), (("steady", "T"),))),
        ]
    )


def resaved(path, digits=7):
    """As another program might save it: with rounded numbers, and without our own element."""
    text = re.sub("<originals.*</originals>", "", path.read_text("utf-8"))
    copy = path.with_stem("resaved")
    copy.write_text(
        re.sub(r'"(-?\d+\.\d{3,})"', lambda n: f'"{float(n[1]):.{digits}g}"', text), "utf-8"
    )
    return copy


def both(folder, sample, tree):
    cs.write_workspace(folder / "w.wsp", sample, tree)
    cs.write_gating_ml(folder / "g.xml", tree)
    return folder / "w.wsp", folder / "g.xml"


def counts(masks):
    return {name: int(mask.sum()) for name, mask in masks.items()}


@pytest.fixture(scope="module")
def schema():
    folder = importlib.resources.files("flowkit") / "_resources"
    return etree.XMLSchema(etree.parse(str(folder / "Gating-ML.v2.0.xsd")))


@pytest.mark.parametrize("seed", range(25))
def test_any_tree_comes_back_exactly(tmp_path, tube, schema, seed):
    tree = random_tree(seed)
    workspace, gating_ml = both(tmp_path, tube, tree)
    masks = tree.apply(tube)
    assert_equal(cs.Cohort.open(workspace)[0].gates, masks)
    assert_equal(cs.read(tube.path, gates=gating_ml).gates, masks)
    schema.assertValid(etree.parse(gating_ml))
    for path in workspace, resaved(workspace):
        assert vars(read_edited(path)[0].changes(tree)) == {
            "gates": [],
            "unknown": [],
            "broken": {},
        }


@pytest.mark.parametrize("seed", range(25))
def test_other_programs_get_nearly_the_same_gates(tmp_path, tube, seed):
    tree = random_tree(seed, one_scale_each=True)
    masks = tree.apply(tube)
    on_grid = any(getattr(gate.shape, "resolution", 0) for gate in tree.gates)
    workspace, gating_ml = both(tmp_path, tube, tree)
    checks = [(gating_ml, 0.02 if on_grid else 0.002)]
    # A linear axis has most of these events in a few channels, where any grid is coarse.
    if all(d.transform.kind != "linear" for gate in tree.gates for d in gate.dimensions):
        checks.append((workspace, 0.004))
    for path, share in checks:
        found = cs.read(tube.path, gates=resaved(path, 12)).gates
        for name, mask in masks.items():
            assert np.mean(found[name] != mask) < share, (path.name, tree[name])


def test_flowjos_own_gates_need_no_element_of_ours(tmp_path, tube):
    tree = GateTree(gate for gate in cd4_tree().gates if gate.name != "rest")
    path = both(tmp_path, tube, tree)[0]
    assert "originals" not in path.read_text()
    stored = {p.get("name"): int(p.get("count")) for p in etree.parse(path).iter("Population")}
    assert stored == counts(tree.apply(tube)) == counts(cs.Cohort.open(resaved(path))[0].gates)


def assert_peers_agree(folder, sample, tree, share):
    import flowkit
    import openreadout

    ours, file = counts(tree.apply(sample)), str(sample.path)
    workspace, gating_ml = map(str, both(folder, sample, tree))
    session = flowkit.Workspace(workspace, fcs_samples=file, filename_as_id=True)
    session.analyze_samples(use_mp=False)
    strategy = flowkit.parse_gating_xml(gating_ml)
    reports = session.get_analysis_report(), strategy.gate_sample(flowkit.Sample(file)).report
    found = [dict(zip(report["gate_name"], report["count"], strict=True)) for report in reports]
    for option in {"workspace": workspace}, {"gatingml": gating_ml}:
        rows = openreadout.analyze(file, "gate", **option)["populations"]
        found.append({row["name"]: row["count"] for row in rows})
    for theirs in found:
        assert {name: theirs[name] for name in ours} == pytest.approx(ours, rel=share, abs=1)


def test_flowkit_and_openreadout_agree_but_for_the_grid(tmp_path, tube):
    assert_peers_agree(tmp_path, tube, cd4_tree(), 0.02)
    continuous = cd4_tree().replace("T", shape=Polygon(cd4_tree()["T"].shape.vertices))
    assert_peers_agree(tmp_path, tube, continuous, 0.003)


@pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")
@pytest.mark.parametrize(
    "source", ["data/flowsom_mouse_spleen/raw/gating.wsp", "gates/diva/PE_2.xml"]
)
def test_real_gates_come_back_exactly(tmp_path, source):
    sample = cs.Cohort.open(shared(source))[0]
    workspace, gating_ml = both(tmp_path, sample, sample.gate_tree)
    assert_equal(cs.Cohort.open(workspace)[0].gates, sample.gates)
    assert_equal(cs.read(sample.path, gates=gating_ml).gates, sample.gates)


def test_what_has_no_shape_in_flowjo_is_named_and_still_comes_back(tmp_path, tube):
    other = Spillover(tuple(CHANNELS[1:3]), np.array([[1, 0.5], [0, 1]]))
    above = Rectangle(((500.0, np.inf),))
    tree = GateTree(
        [
            *cd4_tree().gates,
            Gate("mask", ("mask",), (), Membership.of(np.arange(EVENTS) % 3 == 0)),
            Gate("child", ("mask", "child"), (axis(1),), above),
            Gate("ratio", ("ratio",), (axis(1, Linear(), ratio=Ratio("PE-A", 400)),), above),
            Gate("other", ("other",), (axis(2, compensation=other),), above),
            Gate("box", ("box",), (axis(1), axis(2), axis(3)), Rectangle(above.bounds * 3)),
            Gate("all", ("all",), (Dimension("Time", "Time"),), Rectangle((UNLIMITED,))),
            Gate("late", ("late",), (Dimension("Time", "Time"),), above),
        ]
    )
    with pytest.warns(cs.CytosiftWarning) as said:
        paths = both(tmp_path, tube, tree)
    assert "FlowJo has no shape for mask, child, ratio, other, box," in str(said[0].message)
    assert "Gating-ML has no shape for mask, child," in str(said[1].message)
    for path in paths:
        assert_equal(cs.read(tube.path, gates=path).gates, tree.apply(tube))
    found = counts(cs.read(tube.path, gates=resaved(paths[0])).gates)
    assert (found["all"], found["late"], "mask" in found) == (EVENTS, EVENTS - 500, False)


@pytest.mark.parametrize("weights", [None, np.array([1, 0.1, 5])], ids=["plain", "weighted"])
def test_a_spectral_matrix(tmp_path, tube, weights):
    spectra = np.array([[1, 0.3, 0.5], [0.1, 1, 0.2]])
    matrix = Spillover.of_spectra(CHANNELS[1:4], [0, 1], spectra, weights)
    above = Rectangle(((500.0, np.inf),))
    tree = GateTree([Gate("T", ("T",), (axis(1, compensation=matrix),), above)])
    assert_peers_agree(tmp_path, tube, tree, 0)
    assert ('spectral="1"' in (tmp_path / "w.wsp").read_text()) == (weights is None)
    assert_equal(cs.Cohort.open(tmp_path / "w.wsp")[0].gates, tree.apply(tube))


@pytest.mark.filterwarnings("ignore:.*transformed already")
def test_values_that_are_compensated_already_get_no_matrix(tmp_path, tube):
    keywords = {"SPILL": spill(CHANNELS[1:4], MATRIX), "transformation": "custom"}
    sample = cs.read(
        write(tmp_path / "r.fcs", np.arcsinh(tube.events / 150), CHANNELS, MARKERS, keywords)
    )
    tree = GateTree([Gate("T", ("T",), (axis(1, Linear(-2, 9)),), Rectangle(((2.0, 7.0),)))])
    path = both(tmp_path, sample, tree)[0]
    assert_equal(cs.Cohort.open(path)[0].gates["T"], abs(sample.events[:, 1] - 4.5) < 2.5)
    assert read_edited(resaved(path))[0].changes(tree).gates == []


def test_names_stay_text(tmp_path, tube, schema):
    names = [
        '<b>&"x"</b> ]]>',
        "CD4/CD8",
        "1 é 细胞",
        "a\tb\nc",
        "bell\x07",
        " root ",
        "GateSet_1",
        "{",
    ]
    gates = [Gate(n, (n,), (axis(1),), Rectangle(((100.0 * i, 1e4),))) for i, n in enumerate(names)]
    tree = GateTree(
        [*gates, Gate("any", ("any",), (), Boolean("or", tuple(g.path for g in gates)))]
    )
    tube.name, tube.metadata = '<"tube">', {"note": "</Keywords>\x00"}
    workspace, gating_ml = both(tmp_path, tube, tree)
    schema.assertValid(etree.parse(gating_ml))
    assert_equal(cs.read(tube.path, gates=gating_ml).gates, tree.apply(tube))
    back = cs.Cohort.open(workspace)[0]
    assert_equal(back.gates, tree.apply(tube))
    assert (back.name, back.metadata["note"]) == (tube.name, "</Keywords>\ufffd")


def test_an_untransformed_polygon_gets_an_axis_on_which_the_grid_is_fine(tmp_path, tube):
    axes = axis(1, Linear(), UNLIMITED), axis(2, Linear(), UNLIMITED)
    tree = GateTree(
        [Gate("T", ("T",), axes, Polygon(((150, 90), (2e5, 90), (2e5, 1e5), (150, 700))))]
    )
    found = cs.read(tube.path, gates=resaved(both(tmp_path, tube, tree)[0])).gates
    assert counts(found) == pytest.approx(counts(tree.apply(tube)), rel=0.01)


def test_tables_and_arrays_need_no_fcs_file(tmp_path):
    values = np.random.default_rng(0).normal(1, 1, (EVENTS, 2)).astype(np.float32)
    np.savetxt(tmp_path / "t.csv", values, delimiter=",", header="CD3,CD4", comments="")
    axes = Dimension("CD3", "CD3"), Dimension("CD4", "CD4")
    tree = GateTree([Gate("T", ("T",), axes, Polygon(((-1, -2), (3, 0), (0, 2.5))))])
    for sample in cs.Sample(values, ["CD3", "CD4"]), cs.read(tmp_path / "t.csv"):
        path, expected = both(tmp_path, sample, tree)[0], tree.apply(sample)
        assert_equal(cs.read(tmp_path / "t.csv", gates=path).gates, expected)
        on_grid = cs.read(tmp_path / "t.csv", gates=resaved(path)).gates
        assert np.mean(on_grid["T"] != expected["T"]) < 0.01


def test_every_way_to_give_samples_and_gates(tmp_path, tube):
    tree, path = cd4_tree(), tmp_path / "w.wsp"
    result = SimpleNamespace(gate_tree=tree, sample=tube.name, events=EVENTS, flags={})
    gated = cs.Sample.from_header(changed(tube.header, gate_tree=tree), tube.events)
    written = set()
    for given in (
        (gated,),
        ([gated],),
        (tube, result),
        (result, tube),
        ([tube.path], [tree]),
        (cs.Cohort.open(tube.path.parent), iter([result])),
        ([tube], {tube.name: result}),
        ([(tube, result)],),
        (zip([tube], [tree], strict=True),),
        ({tube: tree},),
        ({tube.name: (tube, tree)},),
    ):
        cs.write_workspace(path, *given)
        written.add(path.read_bytes())
    for given, error, cause in (
        (([result],), SettingError, "needs the samples"),
        (([], []), SettingError, "no samples"),
        ((tube,), GateError, "no drawn gates"),
        (([tube], [tree, tree]), GateError, "1 samples and gates for 2"),
        (([tube], {"b": tree}), GateError, "No gates are given for a b"),
        ((cs.Sample(tube.events[:9], tube.markers), result), GateError, "in the order"),
    ):
        with pytest.raises(error, match=cause):
            cs.write_workspace(path, *given)
    assert written == {path.read_bytes()}
    with pytest.raises(OutputError, match="one of the inputs"):
        cs.write_workspace(tube.path, tube, tree)


def test_flagged_samples_have_a_group_and_namesakes_stay_apart(tmp_path, tube):
    other = write(tmp_path / "more/a b.fcs", tube.events[:900], CHANNELS, MARKERS)
    cohort, tree = cs.Cohort.open([tube.path, other]), cd4_tree()
    flagged = SimpleNamespace(gate_tree=tree, flags={"T": [Flag("few events", "only 3")]})
    cs.write_workspace(tmp_path / "w.wsp", cohort, [tree, flagged])
    assert cs.Cohort.open(tmp_path / "w.wsp").names == cohort.names
    assert cs.Cohort.open(tmp_path / "w.wsp", group="Flagged").names == ["more_a b"]
    root = etree.parse(tmp_path / "w.wsp")
    for found in root.xpath("//SampleNode/@name"), root.xpath("//Gate/@*[local-name()='id']"):
        assert len(set(found)) == len(found) > 1
    assert "only 3" in root.xpath("//Population[@name='T']/@annotation")[1]


@pytest.mark.parametrize("kept", [True, False], ids=["as written", "saved again"])
def test_edits_are_found_and_outrank_the_exact_gate(tmp_path, tube, kept):
    tree = cd4_tree().replace("CD8", dimensions=(axis(3, Hyperlog()),), name="T/CD8")
    path = both(tmp_path, tube, tree)[0]
    path = path if kept else resaved(path)
    text = re.sub(r'min="1234\.\d+"', 'min="1240"', path.read_text())
    path.write_text(text.replace('<Population name="large"', '<Population name="big"'))
    [sample] = read_edited(path)
    changes = sample.changes(tree)
    [gate] = changes.gates
    assert (gate.name, gate.markers, gate.shape.bounds) == ("T/CD8", ("CD8",), ((1240, 1e5),))
    assert (sample.name, changes.unknown, list(changes.broken)) == ("a b", ["big"], ["rest"])
    corrected = tree.replace("T/CD8", shape=gate.shape, dimensions=gate.dimensions)
    assert sample.changes(corrected).gates == []
    with pytest.warns(cs.CytosiftWarning, match="'rest'"):
        found = cs.Cohort.open(path)[0].gate("T/CD8" if kept else "CD8")
    assert_equal(found, corrected.apply(tube)["T/CD8"])


@pytest.mark.filterwarnings("ignore:.*other counts than FlowJo stored")
@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ('value="150.0"', 'value="160.0"', ["T"]),
        (
            '<gating:EllipsoidGate eventsInside="1"',
            '<gating:EllipsoidGate eventsInside="0"',
            ["large"],
        ),
        ('transforms:value="0.2"', 'transforms:value="0.25"', ["T", "CD8", "large"]),
        ("AndNode", "OrNode", []),
    ],
)
def test_each_kind_of_edit_gives_the_workspaces_count(tmp_path, tube, old, new, names):
    tree = cd4_tree()
    path = resaved(both(tmp_path, tube, tree)[0], 12)
    path.write_text(path.read_text().replace(old, new))
    changes = read_edited(path)[0].changes(tree)
    assert [gate.name for gate in changes.gates] == names
    assert list(changes.broken) == ([] if names else ["rest"])
    corrected = GateTree({gate.path: gate for gate in (*tree.gates, *changes.gates)}.values())
    for name in names:
        assert_equal(corrected.apply(tube)[name], cs.Cohort.open(path)[0].gates[name])
