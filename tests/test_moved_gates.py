"""Drawn gates, moved to other files."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import cytosift as cs
from cytosift import _core
from cytosift.errors import CytosiftWarning, DataError, GateError, MarkerError
from cytosift.gates import (
    Arcsinh,
    Boolean,
    Dimension,
    Ellipse,
    Gate,
    GateTree,
    Linear,
    Logicle,
    Polygon,
    Quadrant,
    Rectangle,
)
from reference_data import shared

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")

MARKERS = ["CD3", "CD4", "CD8", "IFNg", "Dump", "Time"]
SCALE, INF = Logicle(width=0.7), math.inf


def on(*markers):
    return tuple(
        Dimension(m, m, transform=Linear(0, 100) if m == "Time" else SCALE) for m in markers
    )


def tube(seed, gains=1.0, responding=0.02, events=6_000):
    """Negatives around 0 and positives around 8,000. The true populations are its gates."""
    rng = np.random.default_rng(seed)
    t = rng.random(events) < 0.6
    cd4 = t & (rng.random(events) < 0.6)
    positive = [
        t,
        cd4,
        t & ~cd4,
        cd4 & (rng.random(events) < responding),
        rng.random(events) < 0.002,
    ]
    values = rng.normal(0, 120, (events, 5)) + np.transpose(positive) * rng.lognormal(
        9, 0.3, (events, 5)
    )
    clock = np.sort(rng.uniform(0, 100, events))
    truth = {"T": t, "CD4": cd4, "IFNg+": positive[3]}
    return cs.Sample(np.column_stack([values * gains, clock]), MARKERS, truth, f"s{seed}")


def tree(cut=1_500, top=()):
    t, cd4 = (*top, "T"), (*top, "T", "CD4")
    corners = ((cut, -2_000), (200_000, -2_000), (200_000, 2 * cut), (cut, cut))
    return [
        Gate("T", t, on("CD3"), Rectangle(((cut, INF),))),
        Gate("CD4", cd4, on("CD4", "CD8"), Polygon(corners)),
        Gate("IFNg+", (*cd4, "IFNg+"), on("IFNg"), Rectangle(((cut, INF),))),
    ]


def gated(sample, gates):
    sample.gate_tree = GateTree(gates)
    sample.gates = sample.gate_tree.apply(sample)
    return sample


def fit(*trees, **settings):
    return cs.GateEnsemble(**settings).fit([gated(tube(i), own) for i, own in enumerate(trees)])


def without(sample, marker):
    kept = [j for j, name in enumerate(MARKERS) if name != marker]
    return cs.Sample(sample.events[:, kept], [MARKERS[j] for j in kept], sample.gates, sample.name)


def f1(result, sample, name):
    return cs.metrics.Agreement.of(sample.gate(name), result.masks[name]).f1


def kinds(result, name):
    return {flag.kind for flag in result.flags[name]}


@pytest.fixture(scope="module")
def model():
    return fit(tree())


@pytest.mark.parametrize("gain", [0.2, 1 / 3, 3, 5])
def test_gates_follow_a_gain_that_copies_miss(model, gain):
    new = tube(9, gain)
    moved, copied = model.predict(new), fit(tree(), method="copy").predict(new)
    assert copied.gate_tree["CD4"].shape == tree()[1].shape
    assert min(f1(moved, new, name) for name in new.gates) > 0.97
    assert moved.gate_tree["T"].shape.bounds[0][0] == pytest.approx(1_500 * gain, rel=0.35)
    if gain in (0.2, 5):
        assert f1(copied, new, "IFNg+") < 0.9


@pytest.mark.parametrize("responding", [0, 0.3, 0.8])
def test_a_response_moves_no_gate(model, responding):
    new = tube(9, responding=responding)
    assert np.array_equal(model.predict(new).masks["IFNg+"], new.gate("IFNg+"))


def test_a_gate_that_was_empty_is_learned_like_any_other():
    empty = gated(tube(0, responding=0), tree())
    new = tube(9, 2.0)
    assert f1(cs.GateEnsemble(["IFNg+"]).fit([empty]).predict(new), new, "IFNg+") > 0.97


def every_kind():
    sides = [(a, b) for a in (False, True) for b in (False, True)]
    plot, quadrants = on("CD4", "CD8"), [("T", f"Q{k}") for k in range(4)]
    return [
        *tree(),
        *(
            Gate(p[1], p, plot, Quadrant((900, 1_100), s))
            for p, s in zip(quadrants, sides, strict=True)
        ),
        *(
            Gate(f"C{k}", ("T", f"C{k}"), plot, Quadrant((900, 900), s, True))
            for k, s in enumerate(sides)
        ),
        Gate("left", ("left",), plot, Polygon(((-900, -900), (99e3, 60e3), (-900, 99e3)))),
        Gate("right", ("right",), plot, Polygon(((99e3, 60e3), (-900, -900), (99e3, -900)))),
        Gate("dim", ("dim",), on("CD3"), Rectangle(((-INF, 1_500),))),
        Gate(
            "oval", ("oval",), on("CD3", "CD4"), Ellipse((8e3, 8e3), ((0.01, 0.002), (0.002, 0.01)))
        ),
        Gate(
            "not oval", ("not oval",), on("CD3", "CD4"), Rectangle(((2e3, 5e4), (2e3, 5e4))), False
        ),
        Gate("either", ("T", "either"), (), Boolean("or", tuple(quadrants[1:3]))),
    ]


@pytest.fixture(scope="module")
def rich():
    return fit(every_kind(), every_kind())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.4, 2.5), min_size=5, max_size=5), st.integers(0, 99))
def test_the_tree_is_the_result_and_keeps_its_kinds_and_shared_edges(rich, gains, seed):
    new = tube(seed, np.array(gains), events=3_000)
    result = rich.predict(new)
    moved, masks = result.gate_tree, result.masks
    assert all(np.array_equal(mask, masks[name]) for name, mask in moved.apply(new).items())
    assert [gate.kind for gate in moved.values()] == [gate.kind for gate in every_kind()]
    for letter in "QC":
        assert np.array_equal(sum(masks[f"{letter}{k}"].astype(int) for k in range(4)), masks["T"])
    assert np.array_equal(masks["dim"], ~masks["T"])
    assert np.array_equal(masks["either"], masks["Q1"] | masks["Q2"])
    assert not (masks["left"] & masks["right"]).any()
    for row in result.count_rows():
        assert row["low"] <= row["count"] <= row["high"]
        assert np.array_equal(result.scores[row["population"]] > 0.5, masks[row["population"]])


def test_a_gate_that_never_moved_stays_put_until_the_drift_is_new():
    model = cs.GateEnsemble().fit([gated(tube(i, g), tree()) for i, g in enumerate([0.8, 1, 1.25])])
    usual, drifted = model.predict(tube(9, 1.1)), model.predict(new := tube(9, 5.0))
    assert [gate.shape for gate in usual.gate_tree.values()] == [gate.shape for gate in tree()]
    assert not any(usual.flags.values())
    assert f1(drifted, new, "IFNg+") > 0.97
    assert "new_drift" in kinds(drifted, "IFNg+")


def test_a_count_that_the_move_halved_is_flagged_with_the_unmoved_count(monkeypatch):
    model, new = fit(tree(600)), tube(9, np.array([1, 1, 1, 4, 1]), events=20_000)
    unmoved = GateTree(tree(600)).apply(new)["IFNg+"].sum()
    for most in 2**16, 5_000:
        monkeypatch.setattr("cytosift.gating.drawn.core_arguments.MOST_EVENTS", most)
        result = model.predict(new)
        assert (
            f"halved this count: unmoved, they hold {unmoved:,}" in result.count_rows()[2]["review"]
        )
        assert "large_move" not in kinds(result, "CD4")


@pytest.mark.parametrize("events", [0, 5])
def test_a_parent_with_few_events_gives_an_unmoved_gate_and_a_flag(model, events):
    new = tube(9, np.array([1, 1, 1, 3, 1]))
    rows = np.r_[np.flatnonzero(~new.gate("CD4")), np.flatnonzero(new.gate("CD4"))[:events]]
    result = model.predict(cs.Sample(new.events[np.sort(rows)], MARKERS))
    assert result.gate_tree["IFNg+"].shape == tree()[2].shape
    assert "empty_parent" in kinds(result, "IFNg+")


def test_without_a_marker_only_what_it_hardly_changes_is_counted():
    clean = Gate("clean", ("clean",), on("Dump"), Rectangle(((-INF, 1_500),)))
    model = fit([clean, *tree(top=("clean",))])
    with pytest.warns(CytosiftWarning, match="clean: it is drawn on Dump"):
        result = model.predict(new := without(tube(9), "Dump"))
    assert result.populations == ["T", "CD4", "IFNg+"]
    assert f1(result, new, "IFNg+") > 0.97
    assert "missing_marker" in kinds(result, "IFNg+")
    with pytest.raises(MarkerError, match="clean: it is drawn on Dump"):
        model.predict(new, ["clean"])

    negative = Gate("DN", ("T", "DN"), on("CD4"), Rectangle(((-INF, 1_500),)))
    result = fit([*tree(), negative]).predict(without(tube(9), "CD3"))
    assert result.populations == ["CD4", "IFNg+"]
    assert result.left_out["DN"] == "it lies within T, which is drawn on CD3"


def test_a_gate_that_lacks_one_of_its_two_markers_still_serves_on_the_other():
    both = replace(
        tree()[0], dimensions=on("CD3", "Dump"), shape=Rectangle(((1_500, INF), (-INF, 1_500)))
    )
    negative = Gate("DN", ("T", "DN"), on("CD4"), Rectangle(((-INF, 1_500),)))
    result = fit([both, negative]).predict(new := without(tube(9), "Dump"))
    assert result.gate_tree["DN"].path == ("T (without Dump)", "DN")
    assert result.populations == ["DN"]
    assert np.array_equal(result.masks["DN"], new.gate("T") & ~new.gate("CD4"))


def test_gated_files_are_used_as_far_as_they_agree():
    t, cd4, ifng = tree(2_400)
    exchanged = replace(
        cd4, dimensions=on("CD8", "CD4"), shape=Rectangle(((-2e3, 2_400), (2_400, 2e5)))
    )
    other = [t, exchanged, replace(ifng, path=("T", "IFNg+"))]
    with pytest.warns(CytosiftWarning) as notes:
        model = fit(tree(900), tree(900), other)
    assert {str(n.message).split(".")[0] for n in notes} == {
        "The gated files disagree on the parent of IFNg+",
        "The gated files have different kinds of shape for CD4",
    }
    result = model.predict(new := tube(9))
    assert result.parents["IFNg+"] == "CD4"
    assert 950 < result.gate_tree["IFNg+"].shape.bounds[0][0] < 2_300
    assert f1(result, new, "CD4") > 0.99


def timed():
    window = Gate("Time", ("Time",), on("Time"), Rectangle(((10, 50),)))
    return [window, *tree(top=("Time",))]


def test_a_time_gate_keeps_a_sound_file_whole_and_cuts_a_clog():
    model, new = fit(timed(), timed()), tube(9, events=20_000)
    new.events[:, -1] *= 7
    result = model.predict(new)
    assert result.masks["Time"].all()
    assert result.count_rows()[1]["detection_limit"] < 20
    clog = np.zeros(20_000, bool)
    clog[8_000:10_000] = True
    new.events[clog, :5] += 2_000
    result = model.predict(new)
    assert not result.masks["Time"][clog].any()
    assert result.masks["Time"][~clog].mean() > 0.96
    assert "clog" in kinds(result, "Time")
    assert np.array_equal(result.gate_tree.apply(new)["CD4"], result.masks["CD4"])


def test_a_gate_around_a_clog_excludes_nothing_from_a_sound_file():
    clog = Gate("clog", ("clog",), on("Time", "CD3"), Rectangle(((40, 50), (-INF, INF))))
    sound = Gate("sound", ("sound",), (), Boolean("and", (), (("clog",),)))
    assert fit([clog, sound, *tree(top=("sound",))]).predict(tube(9)).masks["sound"].all()


def test_adjusted_gates_outrank_an_unchanged_template():
    template = [replace(gate, from_template=True) for gate in tree()[:2]]
    careless = replace(tree(150)[2], from_template=True)
    with pytest.warns(CytosiftWarning, match="s1, s2, s3 still have the group's template for IFNg"):
        model = fit([*template, tree()[2]], *[[*template, careless]] * 3)
    assert f1(model.predict(new := tube(9)), new, "IFNg+") == 1


@pytest.mark.parametrize(
    ("case", "name", "count"),
    [("time-gate-parent", "CD4", 512), ("unchecked-template", "IFNg", 102)],
)
def test_the_reported_cases(case, name, count):
    folder = shared(f"cases/{case}")
    model = cs.GateEnsemble().fit(next(folder.glob("*.wsp")))
    assert model.predict(cs.read(folder / "new.fcs")).masks[name].sum() == count


def test_a_correction_is_exact_and_the_gates_below_it_are_placed_afresh(model):
    new = tube(9, 3.0)
    narrow = replace(tree()[0], shape=Rectangle(((24_000, INF),)))
    result = model.predict(new, corrections=[narrow])
    assert np.array_equal(result.masks["T"], new.events[:, 0] >= 24_000)
    assert np.array_equal(result.masks["IFNg+"], new.gate("IFNg+") & result.masks["T"])
    assert list(result.sources.values()) == ["corrected", "predicted", "predicted"]


def test_tubes_that_go_together_get_the_controls_cut(model):
    control, stimulated = tube(8, 2.0, 0), tube(9, np.array([0.5, 0.5, 2, 2, 2]), 0.3)
    for sample, stimulation in (control, "none"), (stimulated, "PMA"):
        sample.metadata = {"donor": 1, "stimulation": stimulation}
    study = model.predict([control, stimulated], together="donor", control="stimulation=none")
    assert study[0].gate_tree == study["s9"].gate_tree
    assert study[0].gate_tree["IFNg+"] == model.shared_gates([], [control])["IFNg+"]
    assert f1(study[1], stimulated, "IFNg+") > 0.98
    assert study.responses.set_index("population").loc["IFNg+", "responder"]
    assert np.array_equal(study[1].scores["CD4"] > 0.5, study[1].masks["CD4"])


def test_a_tree_may_mix_shapes_with_labels():
    samples = [tube(0), tube(1)]
    for sample in samples:
        label = sample.gate("IFNg+")
        gated(sample, tree()[:2]).gates["IFNg+"] = label
    result = cs.GateEnsemble().fit(samples).predict(new := tube(9))
    assert result.parents == {"CD4": "T", "IFNg+": "CD4"}
    assert f1(result, new, "IFNg+") > 0.95
    with pytest.raises(GateError, match="no shape to copy for IFNg"):
        cs.GateEnsemble(method="copy").fit(samples)


def test_a_mask_that_was_edited_outranks_its_shape():
    sample = gated(tube(0), tree())
    sample.gates["IFNg+"] = sample.gate("CD4") & ~sample.gate("IFNg+")
    assert cs.GateEnsemble().fit([sample]).predict(tube(9)).masks["IFNg+"].sum() > 1_500


def test_neither_seed_nor_threads_nor_the_samples_own_gates_matter(rich):
    new = tube(9, 1.7, events=70_000)
    other = fit(every_kind(), every_kind(), random_state=5, n_jobs=1)
    first, second = rich.predict(new), other.predict(gated(tube(9, 1.7, events=70_000), tree(50)))
    assert first.gate_tree == second.gate_tree
    assert first.counts.equals(second.counts)


def test_a_saved_model_predicts_the_same_and_holds_no_events(rich, tmp_path):
    rich.save(tmp_path / "rich")
    new = tube(9, 1.7)
    for restored in cs.load(tmp_path / "rich"), pickle.loads(pickle.dumps(rich)):
        assert restored.predict(new).counts.equals(rich.predict(new).counts)
        assert restored.manual_gates(tube(1)) == GateTree(every_kind())
    assert rich.manual_gates(new) is None
    for events in 20_000, 400_000:
        cs.GateEnsemble().fit([gated(tube(0, events=events), tree())]).save(tmp_path / str(events))
    assert (tmp_path / "400000").stat().st_size < 1.5 * (tmp_path / "20000").stat().st_size


def test_gates_on_linear_axes_follow_too():
    linear = [replace(g, dimensions=tuple(Dimension(m, m) for m in g.markers)) for g in tree()]
    new = tube(9, 0.2)
    assert f1(fit(linear).predict(new), new, "IFNg+") > 0.97


def test_another_scale_and_missing_values_are_errors(model):
    new = tube(9)
    with pytest.raises(DataError, match="another scale"):
        model.predict(cs.Sample(np.arcsinh(new.events / 150), MARKERS))
    new.events[4_001, 0] = np.nan
    with pytest.raises(DataError, match="CD3 is NaN"):
        model.predict(new)


def test_validation_skips_what_a_panel_lacks():
    samples = [gated(tube(0), tree()), gated(tube(1), tree())]
    samples.append(gated(without(tube(2), "IFNg"), tree()[:2]))
    check = cs.cross_validate(cs.GateEnsemble(), samples)
    assert check.summary["samples"].tolist() == [3, 3, 2]
    assert check.table["f1"].min() > 0.99


@pytest.mark.parametrize("method", ["default", "copy"])
def test_quadrants_add_up_though_a_gated_file_has_only_some(method):
    def quadrants(cut):
        shapes = (Quadrant((cut, cut), (k > 1, k % 2 == 1)) for k in range(4))
        return [Gate(f"Q{k}", (f"Q{k}",), on("CD4", "CD8"), s) for k, s in enumerate(shapes)]

    model = fit(quadrants(100), quadrants(7_000)[2:], method=method)
    assert (sum(mask.astype(int) for mask in model.predict(tube(1)).masks.values()) == 1).all()


def test_transformed_markers_beside_linear_scatter_are_an_error():
    def with_scatter(seed, curve):
        scatter = np.random.default_rng(seed).normal(6e4, 1e4, (6_000, 2))
        values = np.column_stack([scatter, curve(tube(seed).events[:, 0])])
        return cs.Sample(values, ["FSC-A", "SSC-A", "CD3"])

    cells = Gate("cells", ("cells",), on("FSC-A", "SSC-A"), Rectangle(((2e4, INF),) * 2))
    model = cs.GateEnsemble().fit([gated(with_scatter(0, abs), [cells, tree(top=["cells"])[0]])])
    assert model.predict(with_scatter(1, lambda x: x.clip(max=300))).masks["cells"].any()
    with pytest.raises(DataError, match="transformed already"):
        model.predict(with_scatter(1, lambda x: np.arcsinh(x / 150)))


def test_a_sample_that_lacks_a_marker_is_still_checked(model):
    assert not any(model.predict(without(tube(9), "IFNg")).flags.values())
    assert "few_events" in kinds(model.predict(without(tube(9, events=150), "IFNg")), "CD4")
    spilt = tube(9)
    spilt.events[:, 2] += 0.5 * spilt.events[:, 1]
    assert "spillover" in kinds(model.predict(without(spilt, "IFNg")), "CD4")


def test_another_scale_is_refused_although_most_events_are_zero_on_both():
    rng = np.random.default_rng(0)
    events = (rng.random((5_000, 1)) < 0.03) * rng.lognormal(4, 0.3, (5_000, 1))
    gated = cs.Sample(events, ["A"])
    axis = Dimension("A", "A", transform=Logicle())
    gated.gate_tree = GateTree([Gate("up", ("up",), (axis,), Rectangle(((10, 1e6),)))])
    gated.gates = gated.gate_tree.apply(gated)
    model = cs.GateEnsemble().fit([gated])
    with pytest.raises(cs.CytosiftError, match="another scale"):
        model.predict(cs.Sample(100 * events, ["A"]))


def test_a_gate_over_zeros_is_flagged_if_the_other_markers_lose_gain():
    def counts(seed, gain):
        rng = np.random.default_rng(seed)
        lineage, rare = rng.random((2, 20_000)) < [[0.7], [0.01]]
        means = np.column_stack([np.where(lineage, 200, 0.3), np.where(rare, 20, 0.2)])
        ions = rng.poisson(gain * means * rng.lognormal(0, 0.4, means.shape))
        values = np.maximum(ions - rng.random(ions.shape), 0)
        return cs.Sample(values, ["CD3", "Rare"]), (lineage & rare).sum()

    gated, _ = counts(0, 1)
    cd3, rare = (Dimension(m, m, transform=Arcsinh(1e4, 3.6, 0)) for m in gated.markers)
    gated.gate_tree = GateTree(
        [
            Gate("T", ("T",), (cd3,), Rectangle(((20, math.inf),))),
            Gate("R", ("T", "R"), (rare,), Rectangle(((8, math.inf),))),
        ]
    )
    gated.gates = gated.gate_tree.apply(gated)
    model = cs.GateEnsemble().fit([gated])
    for gain in 1, 0.5:
        new, true = counts(1, gain)
        result = model.predict(new)
        kinds = {name: {flag.kind for flag in own} for name, own in result.flags.items()}
        assert ("uncertain" in kinds["R"], "uncertain" in kinds["T"]) == (gain < 1, False)
        assert result.count_rows()[1]["high"] > 0.9 * true


def test_two_threads_can_assess_their_samples_at_once(monkeypatch):
    tubes = [cs.datasets.cytokine_tube(n, "SEB", events=2_000).sample for n in (1, 2)]
    model = cs.GateEnsemble(["CD4"], n_jobs=1).fit(tubes[:1])
    results = [model.predict(tube) for tube in tubes]
    together, profiles = Barrier(2, timeout=10), _core.margin_profiles

    def meeting(*arguments):
        together.wait()
        return profiles(*arguments)

    monkeypatch.setattr(_core, "margin_profiles", meeting)
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(cs.GatingResult.count_rows, results))
    assert [row["sample"] for (row,) in rows] == [tube.name for tube in tubes]


def test_a_control_that_is_alone_in_its_group_is_gated_alone():
    gated, tube = (cs.datasets.cytokine_tube(n, "control", events=3_000).sample for n in (1, 2))
    model = cs.GateEnsemble(["CD4"]).fit([gated])
    (result,) = model.predict([tube], together="donor", control="stimulation=control")
    assert result.gate_tree == model.predict(tube).gate_tree
