"""A result computes on demand, and tells of the sample as it was when it was predicted."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import cytosift as cs
from cytosift.errors import DataError


def tube(donor):
    return cs.datasets.cytokine_tube(donor, "SEB", events=4_000).sample


@pytest.fixture(scope="module", params=["drawn", "labels"])
def model(request):
    gated = [tube(1), tube(2)]
    if request.param == "labels":
        for sample in gated:
            sample.gate_tree = None
    return cs.GateEnsemble(["CD4", "CD8"]).fit(gated)


def test_a_sample_may_be_filtered_and_renamed_afterwards(model):
    expected, result = model.predict(tube(3)), model.predict(sample := tube(3))
    sample.events = sample.events[result.masks["CD4"]]
    sample.markers.reverse()
    sample.spillover = None
    for found in pickle.loads(pickle.dumps(result)), result:
        assert found.counts.equals(expected.counts)
        np.testing.assert_array_equal(found.scores["CD8"], expected.scores["CD8"])


@pytest.mark.parametrize("asked", ["counts", "scores", "flags"])
def test_events_that_were_transformed_in_place_are_refused(model, asked):
    result = model.predict(sample := tube(3))
    np.arcsinh(sample.events, out=sample.events)
    with pytest.raises(DataError, match="changed after `predict`"):
        getattr(result, asked)


def test_a_cohorts_results_hold_no_events(model, tmp_path, monkeypatch):
    for donor in 3, 4:
        cs.write_fcs(tmp_path / f"{donor}.fcs", tube(donor))
    read, predict = [], type(model.model_).predict

    def watched(self, sample, *rest):
        read.append(weakref.ref(sample.events))
        return predict(self, sample, *rest)

    monkeypatch.setattr(type(model.model_), "predict", watched)
    study = model.predict(cs.Cohort.open(tmp_path))
    gc.collect()
    assert [events() is None for events in read] == [True, True]
    assert len(study.counts) == 4
