"""The default method on what labs have, against populations whose truth is known."""

import numpy as np
import pytest
from scipy.stats import norm

import cytosift as cs
from blobs import RARE, SHAPES, WIDTH, blob_sample, f1, regated
from reference_data import shared


def fit(samples, **settings):
    return cs.GateEnsemble(**settings).fit(samples)


@pytest.mark.parametrize("files", [1, 2, 3])
@pytest.mark.parametrize("markers", [3, 50])
def test_a_dozen_events_in_all_are_enough(files, markers):
    model = fit([blob_sample(s, rare=12 // files, markers=markers) for s in range(files)])
    assert f1(model, blob_sample(9, rare=100, markers=markers)) > 0.95


@pytest.mark.parametrize(("rare", "events"), [(10, 500_000), (8_000, 20_000)])
def test_populations_from_two_in_a_hundred_thousand_to_two_in_five(rare, events):
    model = fit([blob_sample(s, rare, events) for s in range(2)])
    assert f1(model, blob_sample(9, rare, events)) > 0.94


@pytest.mark.parametrize("files", [1, 4])
def test_a_control_gets_next_to_no_calls(files):
    model = fit([blob_sample(s) for s in range(files)])
    assert model.predict(blob_sample(9, rare=0, events=300_000)).masks["rare"].sum() <= 2


@pytest.mark.parametrize("place", [[2, 2, 0], [5.5, 0, -1.5], [4, 0, 1.0], RARE])
def test_an_abnormal_majority_is_not_taken_for_drift(place):
    def gated(sample):
        return regated(sample, tail=lambda a, b, c, *_: (a > 2) & (b < 2) & (c > 2.9))

    model = fit([gated(blob_sample(s, rare=200)) for s in range(4)])
    sample = blob_sample(9, rare=1_000, events=50_000)
    sample.events[:30_000, :3] = np.random.default_rng(0).normal(place, WIDTH, (30_000, 3))
    assert f1(model, gated(sample), "tail") > 0.95


def test_gates_follow_the_drift_of_a_new_batch():
    drifts = np.random.default_rng(0).normal(0, 0.4, (8, 5))
    model = fit([blob_sample(s, drift=drift) for s, drift in enumerate(drifts)])
    assert f1(model, blob_sample(9, drift=np.array([1.0, -1.0, 1.5, 0, 0]))) > 0.95


def test_a_fixed_gate_stays_put_when_its_population_grows():
    def gated(seed, rare):
        return regated(blob_sample(seed, rare), bright=lambda a, b, c, *_: c > 3.3)

    model = fit([gated(s, 100) for s in range(3)])
    assert f1(model, gated(9, 8_000), "bright") > 0.97


def test_each_lab_gets_its_own_habits():
    def gated(seed, lab):
        sample = blob_sample(seed, rare=600, drift=np.array([0, 0, 0, lab, 0]))
        return regated(sample, bright=lambda a, b, c, *_: c > 3.2 + 0.4 * lab)

    model = fit([gated(s, s % 2) for s in range(8)])
    assert min(f1(model, gated(20, lab), "bright") for lab in (0, 1)) > 0.97


def test_match_tells_labs_apart_when_their_events_cannot():
    def gated(seed, lab):
        sample = blob_sample(seed, rare=600, lab="AB"[lab])
        return regated(sample, bright=lambda a, b, c, *_: c > 3.2 + 0.4 * lab)

    cohort, new = [gated(s, s % 2) for s in range(8)], gated(20, 1)
    model = fit(cohort, match="lab")
    assert f1(model, new, "bright") > 0.97 > f1(fit(cohort), new, "bright")
    assert set(model.predict(new).neighbors["neighbor"]) == {"s1", "s3", "s5", "s7"}


@pytest.fixture(scope="module")
def shapes():
    return fit([regated(blob_sample(s), **SHAPES) for s in range(3)])


@pytest.mark.parametrize("shape", SHAPES)
def test_gates_of_any_shape_are_learned_together(shapes, shape):
    assert f1(shapes, regated(blob_sample(9), **SHAPES), shape) > 0.93


def test_the_rules_are_those_that_were_drawn(shapes):
    rules = shapes.describe().set_index("population")["rule"]
    clauses = [clause.split() for clause in rules["overlapping"].split("; ")]
    cuts = {(marker, side): float(cut) for marker, side, cut in clauses}
    assert cuts == {
        ("m0", ">"): pytest.approx(2, abs=0.4),
        ("m3", ">"): pytest.approx(0.3, abs=0.01),
    }
    assert " or " in rules["either"]
    assert "SVM" in rules["ring"]


def test_a_model_with_svms_survives_saving(shapes, tmp_path):
    shapes.save(tmp_path / "m")
    sample = blob_sample(9)
    loaded, scores = cs.load(tmp_path / "m").predict(sample).scores, shapes.predict(sample).scores
    assert all(np.array_equal(loaded[name], scores[name]) for name in SHAPES)


def test_scores_are_the_chance_of_being_gated():
    def gated(seed, cut):
        return regated(blob_sample(seed, 300, 4_000), bright=lambda a, b, c, *_: c > cut)

    cuts = np.random.default_rng(0).permutation(norm.ppf(np.linspace(0.02, 0.98, 30), 3.5, 0.15))
    model, new = fit([gated(*both) for both in enumerate(cuts)]), blob_sample(99, 300, 4_000)
    chances = norm.cdf(new.events[:, 2], 3.5, 0.15)
    assert np.abs(model.predict(new).scores["bright"] - chances).max() < 0.12


def test_a_gate_of_every_event_calls_every_event():
    cohort = [regated(blob_sample(0, events=2_000), all=lambda a, *_: a == a)]
    assert fit(cohort).predict(blob_sample(9)).masks["all"].all()


def test_tiny_samples_and_constant_channels_work():
    x = np.array([[0, 1, 7], [0.1, 1, 7], [0.2, 1, 7], [5, 1, 7], [5.1, 1, 7]])
    sample = cs.Sample(x, gates={"rare": x[:, 0] > 2})
    assert f1(fit([sample]), sample) == 1


def test_threads_do_not_change_the_scores():
    cohort, new = [regated(blob_sample(s), ring=SHAPES["ring"]) for s in range(3)], blob_sample(9)
    one, three = (fit(cohort, n_jobs=n).predict(new).scores["ring"] for n in (1, 3))
    assert np.array_equal(one, three)


def test_the_real_gating_strategy_of_a_cohort_is_recovered():
    cohort = cs.Cohort.open(shared("data/ot_activation/samples.csv"))
    model = fit(cohort[1:], populations=["CD69+ CD8 T Cells"])
    rule = model.describe()["rule"][0]
    assert all(edge in rule for edge in ("CD69 >", "CD8 >", "CD4 <", "Va2 >", "CD11c <"))
    assert f1(model, cohort[0], "CD69+ CD8 T Cells") > 0.9
