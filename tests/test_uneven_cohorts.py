"""Cohorts whose samples disagree in scale, spelling, panel or hierarchy."""

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from blobs import blob_sample
from cytosift.errors import CytosiftWarning, DataError, GateError, MarkerError
from cytosift.gates import Gate, GateTree, Membership

both_methods = pytest.mark.parametrize("method", ["default", "paper"])


def sample(seed, gate="rare", extra=(), labelled=False):
    """30 rare events on m0 to m2, and further markers that say nothing."""
    plain = blob_sample(seed, rare=30, events=1_000, markers=3 + len(extra))
    markers = [*plain.markers[:3], *extra]
    made = cs.Sample(plain.events, markers, {gate: plain.gates["rare"]}, plain.name)
    made.labelled = labelled
    return made


def counts(result):
    return dict(zip(result.counts["population"], result.counts["count"], strict=True))


@both_methods
@pytest.mark.parametrize("change", [lambda x: 150 * np.sinh(x), lambda x: np.arcsinh(x / 150)])
def test_a_training_sample_on_another_scale_is_named(method, change):
    odd = sample(2)
    odd.events = change(odd.events)
    with pytest.raises(DataError, match="'s2' is on another scale"):
        cs.GateEnsemble(method=method).fit([sample(0), sample(1), odd])


@both_methods
@pytest.mark.parametrize("labelled", [False, True])
def test_spellings_of_a_population_are_one_population(method, labelled):
    cohort = [sample(i, name, (), labelled) for i, name in enumerate(["Th17", "TH17", "th17 "])]
    estimator = cs.GateEnsemble(method=method)
    assert counts(estimator.fit(cohort).predict(sample(9))) == {"Th17": 30}
    table = cs.cross_validate(estimator, cohort).table
    assert table[["population", "true", "predicted"]].to_numpy().tolist() == [["Th17", 30, 30]] * 3


def test_spellings_within_one_sample_are_distinct_or_refused():
    both = sample(0, "a")
    both.gates["A"] = both.events[:, 1] > 2
    assert cs.GateEnsemble().fit([both]).populations_ == ["a", "A"]
    with pytest.raises(GateError, match="'s0' has gates whose names differ only in case"):
        cs.GateEnsemble().fit([both, sample(1, "a")])


@both_methods
def test_a_parent_must_hold_its_child(method):
    gated = sample(0)
    gated.gates["rest"] = ~gated.gates["rare"]
    with pytest.raises(GateError, match="30 of the 30 events of 'rare' lie outside it"):
        cs.GateEnsemble(["rare"], parent="rest", method=method).fit([gated])


def listed(gated, *path):
    return Gate(path[-1], path, (), Membership.of(gated.gate(path[-1])))


def test_a_gate_at_the_top_of_some_samples_has_no_parent():
    nested, top = sample(0, extra=["CD19"]), sample(1)
    nested.gates["non-B"] = nested.events[:, 0] > 2
    nested.gate_tree = GateTree([listed(nested, "non-B"), listed(nested, "non-B", "rare")])
    top.gate_tree = GateTree([listed(top, "rare")])
    with pytest.warns(CytosiftWarning, match="left out"):
        model = cs.GateEnsemble(["rare"]).fit([nested, top])
    assert model.parents_ == {}
    assert counts(model.predict(sample(9))) == {"rare": 30}


@both_methods
def test_each_panel_gets_the_populations_that_it_allows(method, tmp_path):
    cohort = [sample(i, *own) for i, own in enumerate([("B", ["CD19"]), ("T", ["CD45"])] * 2)]
    model = cs.GateEnsemble(method=method).fit(cohort)
    with pytest.warns(CytosiftWarning, match="Not counted in samples that lack CD(19: B|45: T)"):
        run = cs.run_predict(model, cs.Cohort(cohort), tmp_path, report=method == "default")
    assert run.counts[["population", "count"]].to_numpy().tolist() == [["B", 30], ["T", 30]] * 2
    if method == "default":
        assert "B in 2 of 4 samples" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(MarkerError, match="has no marker CD19"):
        model.predict(sample(9))
    named = cs.GateEnsemble(["B", "T"], method=method)
    assert cs.cross_validate(named, cohort).table["f1"].tolist() == [1] * 4
    with pytest.raises(MarkerError, match="has no marker CD45"):
        named.fit(cohort).predict(cohort[0])


def test_the_only_sample_that_lacks_a_marker_can_be_left_out():
    cohort = [sample(0, extra=["CD19"]), sample(1, extra=["CD19"]), sample(2)]
    with pytest.warns(CytosiftWarning, match="left out"):
        assert cs.cross_validate(cs.GateEnsemble(), cohort).table["f1"].tolist() == [1] * 3


def test_a_file_that_is_listed_twice_does_not_train_its_own_model(tmp_path):
    for seed in range(2):
        own = sample(seed)
        frame = pd.DataFrame(own.events, columns=own.markers)
        frame.assign(**{"gate:rare": own.gates["rare"]}).to_parquet(tmp_path / f"{seed}.parquet")
    (tmp_path / "samples.csv").write_text("file,sample\n0.parquet,a\n0.parquet,b\n1.parquet,c\n")
    check = cs.cross_validate(cs.GateEnsemble(), tmp_path)
    assert [*check.neighbors["a"]] == [*check.neighbors["b"]] == ["c"]


def test_subfolders_that_are_not_read_are_named(tmp_path):
    (tmp_path / "day2").mkdir()
    for name in "a.fcs", "day2/b.fcs":
        cs.write_fcs(tmp_path / name, sample(0), {})
    with pytest.warns(CytosiftWarning, match="Not read as samples: day2"):
        assert cs.Cohort.open(tmp_path).names == ["a"]
