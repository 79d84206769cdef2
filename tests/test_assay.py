"""Boolean subsets against NumPy, and the statistics against SciPy and published values."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytosift as cs
from cytosift import assay
from cytosift.assay import statistics
from cytosift.gates import Dimension, Gate, GateTree, Membership, Quadrant, Rectangle

MARKERS = ["CD4", "IFNg", "IL2", "TNFa"]
SAMPLE = cs.Sample(np.random.default_rng(0).normal(size=(3_000, 4)), MARKERS)
POSITIVE = dict(zip(MARKERS, SAMPLE.events.T >= 0, strict=True))


def above(marker, *path, name=None, bounds=(0, math.inf)):
    return Gate(name or path[-1], path, (Dimension(marker, marker),), Rectangle((bounds,)))


def quadrants():
    axes = Dimension("IFNg", "IFNg"), Dimension("IL2", "IL2")
    sides = enumerate(itertools.product([False, True], repeat=2))
    return [Gate(f"Q{i}", (f"Q{i}",), axes, Quadrant((0, 0), side)) for i, side in sides]


def assert_subsets(tree, markers, prefix="", parent=True):
    masks = tree.apply(SAMPLE)
    for signs in itertools.product("+-", repeat=len(markers)):
        pairs = list(zip(markers, signs, strict=True))
        expected = np.all([POSITIVE[m] == (sign == "+") for m, sign in pairs], 0) & parent
        np.testing.assert_array_equal(masks[prefix + "".join(map("".join, pairs))], expected)
    expected = np.any([POSITIVE[m] for m in markers], 0) & parent
    np.testing.assert_array_equal(masks[f"{prefix}any of {', '.join(markers)}"], expected)


@pytest.mark.parametrize("typed", ["IFNg,IL2,TNFa", " ifng+, IL2 + ,tnfa,", MARKERS[1:]])
@pytest.mark.parametrize("own", ["{m}+", "{m}", "{p} {m}+"])
def test_subsets_under_each_parent_that_has_the_gates(typed, own):
    gates = [above("CD4", "CD4"), above("CD4", "CD8", bounds=(-math.inf, 0)), above("CD4", "NK")]
    for p, m in [*itertools.product(["CD4", "CD8"], MARKERS[1:]), ("NK", "IFNg")]:
        gates.append(above(m, p, own.format(m=m, p=p), name=f"{p}/{own.format(m=m, p=p)}"))
    tree = assay.combine(GateTree(gates), typed)
    assert len(tree) == len(gates) + 2 * 9
    assert_subsets(tree, MARKERS[1:], "CD4/", POSITIVE["CD4"])
    assert_subsets(tree, MARKERS[1:], "CD8/", ~POSITIVE["CD4"])
    assert assay.combine(tree, typed) == tree


def test_quadrants_and_labels_combine():
    helper = Gate("edge", ("edge",), (), Membership.of(POSITIVE["TNFa"]), helper=True)
    labelled = above("CD4", "edge", "TNFa", bounds=(-math.inf, math.inf))
    tree = assay.combine(GateTree([*quadrants(), helper, labelled]), "IFNg,IL2,TNFa")
    assert len(tree) == 5 + 9
    assert_subsets(tree, MARKERS[1:])


def test_a_drawn_gate_keeps_its_name():
    drawn = above("TNFa", "IFNg+IL2+")
    tree = assay.combine(GateTree([above("IFNg", "IFNg"), above("IL2", "IL2"), drawn]), "IFNg,IL2")
    assert tree["IFNg+IL2+"] == drawn and tree["IFNg+IL2+ (Boolean)"].kind == "boolean"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("IFNg", "2 to 10"),
        (",".join("abcdefghijk"), "not 11"),
        ("IFNg,ifng+", "twice"),
        ("IFNg,IL17", "Choose among: IFNg, IL2"),
        ("CD4,IL2", "children"),
    ],
)
def test_what_cannot_be_combined(typed, message):
    tree = GateTree([above("CD4", "CD4"), above("IFNg", "CD4", "IFNg"), above("IL2", "CD4", "IL2")])
    with pytest.raises(cs.CytosiftError, match=message):
        assay.combine(tree, typed)


def random_tables(count):
    rng = np.random.default_rng(1)
    totals = (10 ** rng.uniform(0, 6.5, (2, count))).astype(int)
    shares = 10 ** rng.uniform(-5, 0, count) * rng.lognormal(0, 0.1, (2, count))
    counts = rng.binomial(totals, np.minimum(shares, 1))
    small = [t for t in itertools.product(range(5), repeat=4) if t[0] <= t[1] > 0 < t[3] >= t[2]]
    return np.vstack([np.column_stack([counts[0], totals[0], counts[1], totals[1]]), small])


def fisher(a, n, c, m):
    return stats.fisher_exact([[a, n - a], [c, m - c]], alternative="greater").pvalue


def test_the_tests_agree_with_scipy():
    tables = random_tables(400)
    p_values = statistics.fisher_greater(tables.astype(float))
    np.testing.assert_allclose(p_values, [fisher(*t) for t in tables], rtol=1e-6, atol=1e-300)
    expected = stats.false_discovery_control(p_values)
    np.testing.assert_allclose(statistics.benjamini_hochberg(p_values), expected, rtol=1e-12)


def test_the_detection_limit_is_the_least_significant_count():
    tables = random_tables(100)
    limits = statistics.least_significant_counts(tables.astype(float)).astype(int)
    for limit, (_, n, c, m) in zip(limits, tables, strict=True):
        assert limit > n or fisher(limit, n, c, m) <= 0.05 + 1e-9
        assert limit == 3 or fisher(limit - 1, n, c, m) > 0.05 - 1e-9


@pytest.mark.parametrize(
    ("table", "interval"),
    # Newcombe 1998, Statistics in Medicine 17:873, method 10.
    [((56, 70, 48, 80), (0.0524, 0.3339)), ((5, 56, 0, 29), (-0.0381, 0.1926))],
)
def test_the_net_interval_is_newcombes(table, interval):
    assert statistics.net_interval(*table) == pytest.approx(interval, abs=5e-5)


def test_the_interval_of_a_percent_holds_counting_error_and_the_counts_interval():
    for count in 0, 7, 400:
        wilson = stats.binomtest(count, 400).proportion_ci(0.9, "wilson")
        assert statistics.percent_interval(count, 400) == pytest.approx(100 * np.array(wilson))
    assert statistics.percent_interval(100, 400, 40, 500) == (10, 100)
    assert np.isnan(statistics.percent_interval(0, 0)).all()


@pytest.fixture
def counts():
    tubes = [
        ("a0", "A", "0", 4, 10_000),
        ("a0 again", "a ", "0.0", 8, 30_000),
        ("a5", "A", "5", 40, 20_000),
        ("a50", "A", "50", 0, 0),
        ("b0", "B", "0", 30, 10_000),
        ("b5", "B", "5", 28, 10_000),
    ]
    frame = pd.DataFrame(tubes, columns=["sample", "Donor", "dose", "count", "parent_count"])
    return frame.assign(population="IFNg+", events=50_000, review=["", "odd", "", "", "", ""])


def test_each_group_is_tested_against_its_own_pooled_controls(counts):
    found = assay.responses(counts, "DOSE = 0", "donor").set_index("sample")
    assert found["control"].to_dict() == {"a5": "a0; a0 again", "a50": "a0; a0 again", "b5": "b0"}
    assert found["responder"].tolist() == [True, False, False]
    assert found.loc["a5", "net_percent"] == pytest.approx(0.2 - 0.03)
    assert found.loc["a5", "review"] == "control a0 again: odd"
    p_values = [fisher(40, 20_000, 12, 40_000), fisher(28, 10_000, 30, 10_000)]
    assert found["p_value"].dropna().tolist() == pytest.approx(p_values)
    assert found["q_value"].dropna().tolist() == pytest.approx([2 * p_values[0], p_values[1]])
    limits = assay.with_detection_limits(counts, "dose=0", "donor")
    assert limits["sample"][limits["count"] >= limits["detection_limit"]].tolist() == ["a5"]


def test_lineage_gates_are_no_responses_and_have_no_background(counts):
    cd4 = counts.assign(population="CD4", count=counts["parent_count"], parent_count=50_000)
    memory = counts.assign(population="memory", parent="IFNg+", parent_count=counts["count"])
    tree = pd.concat([cd4, counts.assign(parent="CD4"), memory]).assign(detection_limit=3)
    assert set(assay.responses(tree, "dose=0")["population"]) == {"IFNg+", "memory"}
    asked = assay.responses(tree, "dose=0", populations=["cd4", "IFNg+"])
    assert set(asked["population"]) == {"CD4", "IFNg+"}
    limits = assay.with_detection_limits(tree, "dose=0").query("sample == 'a5'")
    assert (limits["detection_limit"] > 3).tolist() == [False, True, False]


def test_without_groups_all_controls_serve_all(counts):
    assert set(assay.responses(counts, "dose=0")["control_count"]) == {42}


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("dose", "1", "no control .* for donor B"),
        ("Donor", None, "no donor for b0|for donor B"),
        ("population", "other", "No control of donor B has a count of IFNg"),
    ],
)
def test_a_group_without_a_control_is_named_and_the_others_finish(counts, column, value, message):
    counts.loc[4, column] = value
    with pytest.warns(cs.CytosiftWarning, match=message):
        assert assay.responses(counts, "dose=0", "donor")["sample"].tolist() == ["a5", "a50"]


def test_controls_that_cannot_be_found(counts):
    for control, message in {
        "dose=none": "'none' .* Choose among: 0, 0.0, 5, 50",
        "stim=0": "no column 'stim'. Choose among: Donor, dose",
        "dose": "COLUMN=VALUE",
    }.items():
        with pytest.raises(cs.CytosiftError, match=message):
            assay.responses(counts, control)
    with pytest.warns(cs.CytosiftWarning, match="control value 'none'"):
        assert len(assay.responses(counts, "dose=0,none")) == 3


def test_groups_by_several_columns_keep_like_numbers_apart():
    values = ("1.1", 1), ("1.10", 1), ("1.1", 2), ("1.1", 1.0)
    tubes = {str(i): {"donor": donor, "visit": visit} for i, (donor, visit) in enumerate(values)}
    groups = assay.Design.of(tubes, "donor, visit").groups
    assert [group.samples for group in groups] == [("0", "3"), ("1",), ("2",)]


def test_the_wide_table(counts):
    more = counts[:1].assign(population="IL2+", count=5)
    wide = assay.table(pd.concat([counts, more])).set_index("sample")
    assert list(wide)[:4] == ["Donor", "dose", "events", "IFNg+ count"]
    assert wide["IFNg+ count"].tolist() == counts["count"].tolist()
    assert wide["IL2+ percent_of_parent"].dropna().to_dict() == {"a0": 0.05}
