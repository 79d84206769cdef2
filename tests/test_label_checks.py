"""Labels that cannot be learned, and samples unlike training, are never wrong in silence."""

import numpy as np
import pytest

import cytosift as cs
from blobs import blob_sample, f1, regated
from cytosift.errors import GateError


def small(seed, rare=150, **options):
    return blob_sample(seed, rare, 4_000, **options)


def with_gates(sample, gates):
    return cs.Sample(sample.events, sample.markers, gates, sample.name)


def kinds(result, name="rare"):
    return [flag.kind for flag in result.flags[name]]


@pytest.mark.parametrize(
    ("order", "named"), [([1, 0, 2, 3], "s0, s1"), ([1, 2, 3, 0], "s0, s1, s2, s3")]
)
def test_gates_of_other_files_are_refused_by_name(order, named):
    cohort = [small(seed) for seed in range(4)]
    mixed = [with_gates(sample, cohort[i].gates) for sample, i in zip(cohort, order, strict=True)]
    with pytest.raises(GateError, match=f"gates of {named} do not fit.*exchanged"):
        cs.GateEnsemble().fit(mixed)


def test_a_gate_on_a_detector_with_two_names_is_refused():
    cohort = [small(seed) for seed in range(3)]
    cohort[2].markers[2] = "Foxp3"
    for sample in cohort:
        sample.channels = [f"FL{j}-A" for j in range(5)]
    with (
        pytest.warns(cs.CytosiftWarning, match="left out"),
        pytest.raises(GateError, match="FL2-A is m2 in s0, s1 and Foxp3 in s2"),
    ):
        cs.GateEnsemble().fit(cohort)


def test_files_in_which_a_population_was_never_labelled_teach_nothing():
    cohort = [small(seed) for seed in range(5)]
    for sample in cohort[2:]:
        sample.gates, sample.labelled = {}, True
    control = small(5, rare=0)
    with pytest.warns(cs.CytosiftWarning, match="no event in s2, s3, s4, although"):
        model = cs.GateEnsemble().fit([*cohort, control])
    assert f1(model, small(9)) > 0.98


def test_a_gate_that_no_marker_explains_is_flagged_with_those_below_it():
    def gated(seed):
        sample, early = small(seed), np.arange(4_000) < 1_600
        return with_gates(sample, {"early": early, "rare": sample.gates["rare"] & early})

    with pytest.warns(cs.CytosiftWarning, match="'early' cannot be reproduced in s0, s1"):
        model = cs.GateEnsemble().fit([gated(0), gated(1)])
    result = model.predict(small(9))
    assert kinds(result, "early")[-1] == kinds(result)[-1] == "poor_fit"
    assert result.masks["rare"].sum() > 140
    with pytest.raises(GateError, match="s0, s1"):
        cs.GateEnsemble(["early"]).fit([gated(0), gated(1)])


def test_cells_are_flagged_and_kept_where_no_gate_needed_a_bound():
    model = cs.GateEnsemble().fit([small(seed) for seed in range(3)])
    assert model.describe()["rule"][0].count("m") == 1
    new = small(9)
    assert kinds(model.predict(new)) == []
    new.events[new.gates["rare"], 0] -= 4
    assert f1(model, new) == 1
    assert "lower in m0" in model.predict(new).flags["rare"][-1].text


def test_an_edge_that_changes_next_to_nothing_is_dropped():
    def gated(seed):
        sample = blob_sample(seed)
        sample.events[:20, 4] = 5
        return regated(sample, big=lambda a, b, c, d, e: (a > 2) & (e < 4))

    assert "m4" not in cs.GateEnsemble().fit([gated(0), gated(1)]).describe()["rule"][0]


def tube(seed, responding=0.02, gain=1.0):
    """Instrument values with a gate that cuts a tail on CD69."""
    random = np.random.default_rng(seed)
    x = random.lognormal(6, 0.45, (12_000, 4))
    x[:5_000, 0] *= 25
    x[: int(12_000 * responding), 1] *= random.lognormal(1.6, 0.5, int(12_000 * responding))
    gate = (x[:, 0] > 2_000) & (x[:, 1] > 1_700)
    x[:, 1] *= gain
    return cs.Sample(x, ["CD3", "CD69", "CD4", "CD8"], {"active": gate}, f"t{seed}")


@pytest.fixture(scope="module")
def tubes():
    return cs.GateEnsemble(transform=150).fit([tube(0), tube(1)])


@pytest.mark.parametrize("gain", [1 / 3, 1 / 2, 2, 3])
def test_another_gain_is_followed_and_flagged(tubes, gain):
    new = tube(9, gain=gain)
    result = tubes.predict(new)
    assert result.masks["active"].sum() == pytest.approx(new.gates["active"].sum(), rel=0.15)
    assert f"CD69 is {'brighter' if gain > 1 else 'dimmer'}" in result.counts["review"][0]


@pytest.mark.parametrize("responding", [0.002, 0.2])
def test_a_response_is_no_gain(tubes, responding):
    new = tube(9, responding)
    assert f1(tubes, new, "active") > 0.9
    assert "drift" not in kinds(tubes.predict(new), "active")


def test_the_seed_moves_no_gate():
    first, second = (
        cs.GateEnsemble(random_state=seed, transform=150).fit([tube(0), tube(1)]) for seed in (1, 2)
    )
    assert first.predict(tube(9)).gate_tree == second.predict(tube(9)).gate_tree


def test_a_flag_quotes_the_count_of_its_row():
    gates = {"T": lambda a, *_: a > 2, "tail": lambda *m: m[3] > 0.9}
    model = cs.GateEnsemble(["tail"], parent="T").fit([regated(small(s), **gates) for s in (0, 1)])
    new = small(9)
    new.events[:1_500, 3] = np.linspace(0.85, 0.9, 1_500)
    new.events[:20, 3] = 3
    (row,) = model.predict(new).count_rows()
    assert 0 < row["count"] <= row["parent_count"]
    assert f"against {row['count']:,} called" in row["review"]
