"""Labels become a tree of shapes: its hierarchy, its masks, and gates that replace its own."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import cytosift as cs
from blobs import SHAPES, blob_sample, f1, regated
from cytosift.gates import GateTree, Membership, Rectangle
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.shapes import Outline, axes_of
from cytosift.prepare.preparation import Preparation

NESTED = {
    "bright": lambda a, b, c, d, e: (a > 2) & (b < 2) & (d > 0.5),
    "T": lambda a, *_: a > 2,
    "CD4": lambda a, b, *_: (a > 2) & (b < 2),
    "CD8": lambda a, b, *_: (a > 2) & (b > 2),
    "high": lambda a, b, c, d, e: e > 0.3,
}


def small(seed, gates=NESTED, **options):
    return regated(blob_sample(seed, events=4_000, **options), **gates)


@pytest.fixture(scope="module")
def nested():
    return cs.GateEnsemble().fit([small(0), small(1)])


def assert_masks_are_the_trees(result, sample):
    applied = result.gate_tree.apply(sample)
    assert applied.keys() == result.masks.keys()
    for name, mask in result.masks.items():
        assert np.array_equal(applied[name], mask)
        assert np.array_equal(result.scores[name] > 0.5, mask)


@pytest.mark.parametrize("seed", range(60))
def test_shapes_hold_the_events_that_pass_the_edges(seed):
    """Random edges, slopes and either-or pairs, on compensated arcsinh and on linear axes."""
    random = np.random.default_rng(seed)
    count, names = random.integers(1, 8), ["FSC-A", "CD3", "CD4", "CD8"]
    values = np.c_[random.uniform(0, 2e5, 2_000), 150 * np.sinh(random.normal(1, 1, (2_000, 3)))]
    matrix = pd.DataFrame([[1, 0.1], [0.05, 1]], columns=["CD3", "CD4"])
    sample = cs.Sample(values, names)
    sample.raw = True
    sample = cs.Cohort.open([sample], compensation=matrix)[0]
    preparation = Preparation.plan([sample.header])
    events = preparation.apply(sample)

    markers = random.integers(4, size=(count, 2))
    weights = random.choice([-1.0, 1.0], (count, 2)) * random.uniform(0.3, 2, (count, 2))
    weights[markers[:, 0] == markers[:, 1], 1] = 0
    either = (np.arange(count) % 2 == 1) & (random.random(count) < 0.5)
    boundary = Boundary(markers, weights, np.ones(count), either, events.mean(0))
    along = (events[:, markers] * weights).sum(2)
    thresholds = np.quantile(along, 0.2, axis=0) + 1e-4
    expected = np.ones(len(events), bool)
    for first in np.flatnonzero(~either):
        clause = slice(first, first + 1 + either[first + 1 : first + 2].sum())
        expected &= (along > thresholds)[:, clause].any(1)

    axes = axes_of(preparation, events.min(0) - 0.1, events.max(0) + 0.1, sample.header)
    tree = GateTree(Outline(boundary, thresholds, np.ones(count), axes).gates("p", ()))
    clear = np.abs(along - thresholds).min(1) > 1e-5
    assert np.array_equal(tree.apply(sample)["p"][clear], expected[clear])
    assert np.array_equal(boundary.holds(events, thresholds), expected)


def test_the_exported_tree_gives_the_masks(tmp_path):
    gates = NESTED | {name: SHAPES[name] for name in ("slanted", "either", "opposite corners")}

    def tube(seed):
        sample = small(seed, gates, drift=0.05 * seed)
        cs.write_fcs(
            tmp_path / f"{seed}.fcs", cs.Sample(150 * np.sinh(sample.events), sample.markers)
        )
        file = cs.read(tmp_path / f"{seed}.fcs")
        file.gates = sample.gates
        return file

    model = cs.GateEnsemble().fit([tube(0), tube(1)])
    for seed in range(2, 6):
        sample = tube(seed)
        result = model.predict(sample)
        assert_masks_are_the_trees(result, sample)
        assert {"range", "rectangle", "polygon"} <= {g.kind for g in result.gate_tree.gates}
        cs.write_gating_ml(tmp_path / f"{seed}.xml", result.gate_tree)
        (tmp_path / "sheet.csv").write_text(f"file,gates\n{seed}.fcs,{seed}.xml\n")
        exported = cs.Cohort.open(tmp_path / "sheet.csv")[0]
        for name, mask in result.masks.items():
            assert np.array_equal(exported.gate(name), mask), name


def test_the_hierarchy_is_found_from_the_labels(nested):
    assert nested.parents_ == {"bright": "CD4", "CD4": "T", "CD8": "T"}
    sample = small(9)
    row = nested.predict(sample).counts.set_index("population").loc["bright"]
    share = 100 * sample.gates["bright"].sum() / sample.gates["CD4"].sum()
    assert (row["parent"], row["percent_of_parent"]) == ("CD4", pytest.approx(share, rel=0.05))


def test_a_population_is_learned_within_its_parent():
    model = cs.GateEnsemble(["bright"]).fit([small(0), small(1)])
    rules = model.describe().set_index("population")["rule"]
    assert [rule.split()[:2] for rule in rules["bright"].split("; ")] == [["m3", ">"]]
    assert model.populations_ == ["bright"]
    assert f1(model, small(9), "bright") > 0.97


def test_a_few_events_inside_a_large_gate_by_chance_get_no_parent():
    sample = small(
        0, {"most": lambda *m: m[4] > -0.6, "few": lambda *m: (m[3] > 1.2) & (m[4] > -0.6)}
    )
    assert 0 < sample.gates["few"].sum() < 15
    assert cs.GateEnsemble().fit([sample]).parents_ == {}


def test_exclusive_siblings_share_no_event():
    def gated(seed, cut):
        return small(seed, {"low": lambda *m: m[3] < cut, "high": lambda *m: m[3] >= cut})

    model, new = cs.GateEnsemble().fit([gated(0, 0.2), gated(1, 0.3)]), small(9)
    high = model.predict(new).gate_tree["high"]
    wider = replace(high, shape=Rectangle(((0.0, np.inf),)))
    for options in {"corrections": [wider]}, {"shared": GateTree([wider])}:
        result = model.predict(new, **options)
        assert np.array_equal(result.masks["high"], new.events[:, 3] >= 0)
        assert np.array_equal(result.masks["low"], ~result.masks["high"])
        assert_masks_are_the_trees(result, new)
        assert {g.path for g in result.gate_tree.gates} <= {
            g.path for g in model.tree_for(new.header).gates
        }
        alone = model.predict(new, ["low"], **options)
        assert np.array_equal(alone.masks["low"], result.masks["low"])
        assert list(alone.masks) == ["low"]


def test_rare_gates_that_happened_not_to_overlap_may():
    gates = {"IFNg": lambda *m: m[3] > 1, "IL2": lambda *m: m[4] > 1}
    sample, new = small(1, gates), small(9)
    assert not (sample.gates["IFNg"] & sample.gates["IL2"]).any()
    new.events[:30, 3:] = 1.5
    masks = cs.GateEnsemble().fit([sample]).predict(new).masks
    assert (masks["IFNg"] & masks["IL2"])[:30].all()


def test_gates_below_a_correction_are_placed_within_it(nested):
    sample = small(9)
    gate = nested.predict(sample).gate_tree["CD4"]
    result = nested.predict(sample, corrections=[replace(gate, shape=Rectangle(((-np.inf, 0.0),)))])
    expected = sample.gates["T"] & (sample.events[:, 1] < 0)
    assert np.array_equal(result.masks["CD4"], expected)
    assert (result.masks["bright"] ^ (sample.gates["bright"] & expected)).sum() <= 3
    assert_masks_are_the_trees(result, sample)


def test_a_list_of_events_replaces_every_step_of_a_gate():
    gates = {"corner": lambda a, b, c, d, e: (a > 2) & (b < 2) & (d > 0)}
    model, sample = cs.GateEnsemble().fit([small(0, gates)]), small(9)
    tree, listed = model.predict(sample).gate_tree, np.arange(4_000) % 3 == 0
    assert len(tree.gates) == 2
    given = replace(tree["corner"], dimensions=(), shape=Membership.of(listed))
    assert np.array_equal(model.predict(sample, corrections=[given]).masks["corner"], listed)


def test_shared_gates_are_the_controls(nested):
    control, tubes = small(7, drift=0.3), [small(8), small(9, drift=-0.2)]
    shared = nested.shared_gates(iter(tubes), iter([control]))
    own = nested.predict(control).gate_tree
    between = nested.shared_gates(tubes)
    for name in own:
        assert np.allclose(shared[name].shape.bounds, own[name].shape.bounds)
        lows = [nested.predict(tube).gate_tree[name].shape.bounds for tube in tubes]
        assert (np.min(lows, 0) <= between[name].shape.bounds).all()
        assert (np.max(lows, 0) >= between[name].shape.bounds).all()
    for tube in tubes:
        result = nested.predict(tube, shared=shared)
        assert all(np.array_equal(result.masks[n], mask) for n, mask in shared.apply(tube).items())
