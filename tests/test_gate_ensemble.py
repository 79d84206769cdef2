"""What both gating methods share: choosing populations, hierarchy, results, errors and files."""

import numpy as np
import pytest
from sklearn.base import clone

import cytosift as cs
from blobs import blob_sample, f1, regated
from cytosift.errors import DataError, GateError, MarkerError, ModelError, SettingError


def small(seed, **options):
    return blob_sample(seed, events=3_000, **options)


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request):
    return cs.GateEnsemble(method=request.param).fit([small(s) for s in range(3)])


def test_a_result_has_masks_scores_counts_and_neighbors(model):
    sample = small(9, lab="Yale", events_gated="3")
    result = model.predict(sample)
    assert np.array_equal(result.masks["rare"], sample.gates["rare"])
    assert np.array_equal(result.scores["rare"] > 0.5, result.masks["rare"])
    (row,) = result.counts.to_dict("records")
    assert list(row.items())[:5] == [
        ("sample", "s9"),
        ("population", "rare"),
        ("count", 60),
        ("events", 3_000),
        ("percent", 2.0),
    ]
    assert {"low", "high", "detection_limit", "review"} <= row.keys()
    assert list(row)[-2:] == ["lab", "events_gated"]
    assert sorted(result.neighbors["neighbor"]) == ["s0", "s1", "s2"]
    assert result.neighbors["divergence"].is_monotonic_increasing


def test_markers_match_by_name_in_any_order_and_case(model):
    sample = small(9)
    names = [f" {marker.upper()}" for marker in sample.markers[::-1]]
    turned = cs.Sample(sample.events[:, ::-1], names, sample.gates)
    assert f1(model, turned) == 1


def test_bad_samples_are_refused_by_name_and_cause(model):
    sample = small(9)
    with pytest.raises(MarkerError, match=r"s9.*m4"):
        model.predict(cs.Sample(sample.events[:, :4], sample.markers[:4], name="s9"))
    with pytest.raises(DataError, match=r"s9.*another scale"):
        model.predict(cs.Sample(150 * np.sinh(sample.events), sample.markers, name="s9"))
    large = blob_sample(9, events=100_000)
    large.events[77_777, 4] = np.nan
    with pytest.raises(DataError, match=r"s9.*m4 is NaN"):
        model.predict(large)


def test_a_saved_model_gives_the_same_scores(model, tmp_path):
    model.save(tmp_path / "m.cytosift")
    loaded, sample = cs.load(tmp_path / "m.cytosift"), small(9)
    assert np.array_equal(
        loaded.predict(sample).scores["rare"], model.predict(sample).scores["rare"]
    )
    assert loaded.get_params() == model.get_params()


def test_clone_keeps_the_settings_and_forgets_the_fit(model):
    with pytest.raises(ModelError, match="fit first"):
        clone(model).predict(small(9))
    assert clone(model).method == model.method


def test_a_changed_setting_needs_a_new_fit():
    model = cs.GateEnsemble().fit([small(0)])
    assert f1(model.set_params(n_jobs=1), small(9)) > 0.95
    with pytest.raises(ModelError, match="fit first"):
        model.set_params(method="paper").predict(small(9))
    with pytest.raises(SettingError, match="colour"):
        model.set_params(colour=1)


def test_populations_that_cannot_be_learned_say_why():
    cohort = [regated(small(0), rare=lambda a, b, c, *_: c > 2, none=lambda a, *_: a > 99)]
    with pytest.raises(GateError, match=r"'Th17'.*rare, none"):
        cs.GateEnsemble(["Th17"]).fit(cohort)
    with pytest.raises(GateError, match="No training sample has an event in 'none'"):
        cs.GateEnsemble(["NONE"]).fit(cohort)
    with pytest.raises(GateError, match="No sample has gates"):
        cs.GateEnsemble().fit([cohort[0].events])
    with pytest.warns(cs.CytosiftWarning, match="'none'.*left out"):
        assert cs.GateEnsemble().fit(cohort).populations_ == ["rare"]


@pytest.mark.parametrize("setting", [{"method": "svm"}, {"random_state": -1}, {"match": "lab"}])
def test_wrong_settings_are_refused(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        cs.GateEnsemble(**setting).fit([small(0)])


def test_a_sample_that_was_never_gated_teaches_nothing():
    gated, others = small(0), [regated(small(s), other=lambda a, *_: a > 2) for s in range(1, 6)]
    assert f1(cs.GateEnsemble().fit([gated, *others]), small(9)) == 1


def test_each_population_uses_the_markers_of_its_own_files():
    narrow = regated(small(1, markers=3), common=lambda a, *_: a > 2)
    with pytest.warns(cs.CytosiftWarning, match="left out"):
        model = cs.GateEnsemble().fit(
            [regated(small(0), rare=lambda *m: m[4] > 0.8, common=lambda a, *_: a > 2), narrow]
        )
    assert model.markers_ == {"rare": ("m0", "m1", "m2", "m3", "m4"), "common": ("m0", "m1", "m2")}


def test_a_child_stays_within_its_parent_and_is_counted_against_it():
    gates = {"child": lambda a, b, c, d, e: d > 0.5, "T": lambda a, *_: a > 2}
    model = cs.GateEnsemble(["child"], parent="t").fit([regated(small(s), **gates) for s in (0, 1)])
    result = model.predict(small(9))
    child, parent = result.masks["child"], result.masks["T"]
    assert child.any()
    assert not (child & ~parent).any()
    (row,) = result.counts.to_dict("records")
    assert (row["parent"], row["parent_count"]) == ("T", parent.sum())
    assert row["percent_of_parent"] == pytest.approx(100 * child.sum() / parent.sum())
