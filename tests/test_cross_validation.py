import numpy as np
import pytest

import cytosift as cs
from cytosift.evaluation import cross_validation
from cytosift.gating.qiu2015 import method as paper
from cytosift.metrics import f_measure
from reference_data import shared


def sample(k, populations=("up", "right"), **metadata):
    rng = np.random.default_rng(k)
    events = rng.normal(k % 3 / 10, 1, (1500, 3))
    events[:40, 0] += 3
    events[40:90, 1] += 3
    gates = {"up": events[:, 0] > 2.4, "right": events[:, 1] > 2.4, "left": events[:, 2] < -2}
    metadata = {"Lab": "abc"[k % 3], **metadata}
    return cs.Sample(events, None, {p: gates[p] for p in populations}, f"s{k}", metadata)


def validate(samples, by=None, **settings):
    return cs.cross_validate(cs.GateEnsemble(**{"method": "paper", **settings}), samples, by=by)


@pytest.mark.parametrize("method", ["paper", "default"])
@pytest.mark.parametrize(("by", "threads"), [(None, 2), ("lab", 1)])
def test_each_fold_equals_a_fresh_fit(method, by, threads):
    samples = [sample(k) for k in range(6)]
    check = validate(samples, by, method=method, n_jobs=threads)
    table = check.table.set_index(["sample", "population"])
    for k in 0, 4:
        held = samples[k]
        others = [s for j, s in enumerate(samples) if (j % 3 != k % 3 if by else j != k)]
        result = cs.GateEnsemble(method=method).fit(others).predict(held)
        assert list(check.neighbors[held.name]) == list(result.neighbors["neighbor"])
        for name, truth in held.gates.items():
            row, called = table.loc[held.name, name], result.masks[name]
            assert (row["true"], row["predicted"]) == (truth.sum(), called.sum())
            assert row["f1"] == f_measure(truth, called) > 0.5
            rows, scores = check.mistakes[held.name, name]
            np.testing.assert_array_equal(rows, np.flatnonzero(truth != called))
            np.testing.assert_array_equal(scores, result.scores[name][rows])


def test_many_samples_share_a_few_fits(monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_ALONE", 6)
    monkeypatch.setattr(cross_validation, "SHARED_FOLDS", 3)
    samples = [sample(k) for k in (3, 0, 6, 1, 5, 2, 4)]
    with pytest.warns(cs.CytosiftWarning, match="left out in 3 folds"):
        check = validate(samples)
    assert list(check.neighbors) == [s.name for s in samples]
    assert sorted(check.neighbors["s3"]) == ["s1", "s2", "s4", "s5"]
    others = [s for s in samples if s.name in check.neighbors["s3"]]
    fresh = cs.GateEnsemble(method="paper").fit(others).predict(samples[0])
    assert check.trees["s3"] == fresh.gate_tree
    alone = cs.cross_validate(check.estimator, samples, folds=7)
    assert len(alone.neighbors["s3"]) == 6
    with pytest.raises(cs.CytosiftError, match="from 2 up"):
        cs.cross_validate(check.estimator, samples, folds=1)


def test_each_sample_is_fitted_once(monkeypatch):
    calls, fit = [], paper.fit_members
    monkeypatch.setattr(paper, "fit_members", lambda *args: calls.append(1) or fit(*args))
    validate([sample(k) for k in range(5)], n_jobs=1)
    assert len(calls) == 5


def test_the_table_and_its_summary():
    samples = [sample(0, ["up"], f1="kept"), sample(1), sample(2), sample(3, [])]
    check = validate(samples)
    table = check.table
    assert " ".join(table.columns[:7]) == "sample population true predicted precision recall f1"
    assert list(table["sample"]) == ["s0", "s1", "s1", "s2", "s2"]
    assert (table["Lab"][0], table["metadata_f1"][0], table["events"][0]) == ("a", "kept", 1500)
    up = check.summary.set_index("population").loc["up"]
    assert up["samples"] == 3
    assert up["f1_low"] < up["f1"] < up["f1_high"]
    assert up["f1"] == pytest.approx(table["f1"][table["population"] == "up"].mean())


@pytest.mark.parametrize("populations", [None, ["UP", "left"]])
def test_a_population_that_only_the_left_out_sample_holds_is_missed(populations):
    samples = [sample(0, ["up", "left"]), sample(1, ["up"]), sample(2, ["up"])]
    table = validate(samples, populations=populations).table
    (row,) = table[table["population"] == "left"].itertuples()
    assert (row.predicted, row.f1, row.review) == (0, 0, "no training sample has any")


def test_spellings_of_a_value_are_one_group():
    samples = [sample(k, Lab=lab) for k, lab in enumerate(["Yale", "yale ", "UCLA"])]
    assert list(validate(samples, by="LAB").neighbors["s0"]) == ["s2"]


@pytest.mark.parametrize(
    ("samples", "settings", "message"),
    [
        ([sample(0), sample(1, [])], {}, "Only one sample is gated"),
        ([sample(0), sample(3)], {"by": "lab"}, "have one lab"),
        ([sample(0), sample(1)], {"by": "site"}, "column 'site'.*Lab"),
        ([sample(0), sample(1, Lab="")], {"by": "lab"}, "'s1' has no value"),
        ([sample(0), sample(1)], {"populations": ["down"]}, "'down'"),
    ],
)
def test_a_study_that_cannot_be_validated_says_why(samples, settings, message):
    with pytest.raises(cs.CytosiftError, match=message):
        validate(samples, **settings)


@pytest.mark.parametrize(("by", "expected"), [(None, 0.51), ("lab", 0.40)])
def test_the_paper_method_scores_as_its_numpy_form_does_on_real_data(by, expected):
    populations = ["CD4 Effector", "CD4 Activated", "CD8 Activated"]
    check = validate(shared("data/hipc_tcell/samples.csv"), by, populations=populations)
    assert check.summary["f1"].mean() == pytest.approx(expected, abs=0.05)
