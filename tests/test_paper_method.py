"""The published method against its NumPy and scikit-learn form."""

import numpy as np
import pytest
from sklearn.svm import SVC

import cytosift as cs
import paper_baseline as baseline
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.datasets.challenge import MARKERS, POPULATIONS, challenge_sample
from cytosift.gating.qiu2015 import method as paper
from cytosift.gating.qiu2015.linear_svm import fit_linear_svm
from cytosift.similarity.paper_divergence import Density


def simulated(index, events=50_000):
    raw = challenge_sample(index, events=events)
    return cs.Sample(np.arcsinh(raw.events / 100), MARKERS, raw.gates, raw.name, raw.metadata)


def changed(sample, events=None, gates=None):
    events = sample.events if events is None else events
    return cs.Sample(events, None, gates or sample.gates, sample.name, sample.metadata)


def baseline_summary(sample):
    reps = cs.faithful_downsample(sample.events)
    return baseline.Summary(sample.events[reps.indices].astype(float), reps.weights, reps.sigma)


def fitted(samples, **settings):
    return cs.GateEnsemble(method="paper", **settings).fit(samples)


@pytest.fixture(scope="module")
def training():
    return [simulated(index) for index in (0, 4, 5, 6, 13, 31, 32, 33)]


@pytest.fixture(scope="module")
def new():
    return simulated(14, 80_000)


@pytest.fixture(scope="module")
def summaries(training):
    return [baseline_summary(sample) for sample in training]


def baseline_calls(training, summaries, voters, population, events):
    gates = {i: training[i].gates[population] for i in voters}
    members = [
        baseline.Member.fit(training[i].events, gate, summaries[i].sigma)
        for i, gate in gates.items()
        if gate.any()
    ]
    return baseline.vote(events, members)


@pytest.mark.parametrize("neighbors", [4, 50])
def test_neighbors_and_calls_are_the_baselines(monkeypatch, training, summaries, new, neighbors):
    monkeypatch.setattr(paper, "NEIGHBORS", neighbors)
    result = fitted(training).predict(new)
    query = baseline_summary(new)
    divergences = np.array([baseline.divergence(query, summary) for summary in summaries])
    voters = np.argsort(divergences)[:neighbors]
    assert list(result.neighbors["neighbor"]) == [training[i].name for i in voters]
    np.testing.assert_allclose(result.neighbors["divergence"], divergences[voters], rtol=1e-4)
    for name in POPULATIONS:
        expected = baseline_calls(training, summaries, voters, name, new.events)
        assert expected.sum() > 10
        np.testing.assert_array_equal(result.masks[name], expected)
        np.testing.assert_array_equal(result.scores[name] > 0.5, expected)


def test_in_phase_two_all_of_the_lab_votes(monkeypatch, training, summaries, new):
    monkeypatch.setattr(paper, "NEIGHBORS", 2)
    result = fitted(training, match="lab").predict(new)
    expected = baseline_calls(training, summaries, range(5), POPULATIONS[1], new.events)
    np.testing.assert_array_equal(result.masks[POPULATIONS[1]], expected)


def test_a_population_draws_its_neighbors_from_samples_gated_for_it(monkeypatch, training, new):
    monkeypatch.setattr(paper, "NEIGHBORS", 1)
    first, second = POPULATIONS
    near, far = changed(new, gates={first: new.gates[first]}), changed(training[7])
    both, alone = (fitted(cohort).predict(changed(new)) for cohort in ([near, far], [far]))
    assert alone.masks[second].any()
    np.testing.assert_array_equal(both.masks[second], alone.masks[second])


@pytest.mark.parametrize("sigma", [0.1, 1.0])
@pytest.mark.parametrize("outlier", [0, 1e9])
def test_the_prefilter_keeps_the_densest_events(new, sigma, outlier):
    events, rare = new.events.copy(), new.events[new.gates[POPULATIONS[0]]]
    events[::5000, 2] += outlier
    density = Density(rare, np.ones(len(rare), "f"), sigma)
    (kept,) = _core.densest_events(job(), events, [density], paper.KEPT_EVENTS)
    expected = baseline.prefilter(events.astype(float), rare.astype(float), sigma)
    assert len(np.setxor1d(kept, expected)) <= 2


@pytest.mark.parametrize("noise", [0, 0.5, 3])
def test_the_svm_is_libsvms_on_all_events(noise):
    rng = np.random.default_rng(0)
    events = rng.normal(3, 1, (3000, 5)).astype("f")
    inside = events[:, 0] + events[:, 1] + noise * rng.normal(size=3000) > 8.5
    coefficients, intercept = fit_linear_svm(events * 8, inside, scale=8)
    expected = SVC(kernel="linear").fit(events, inside).decision_function(events)
    np.testing.assert_allclose(
        events * 8 @ coefficients + intercept, expected, atol=0.02, rtol=0.01
    )


def test_threads_order_and_saving_change_nothing(training, new, tmp_path):
    expected = fitted(training, n_jobs=1).predict(new)
    model = fitted(training[::-1], n_jobs=3)
    model.save(tmp_path / "model.cytosift")
    for result in model.predict(new), cs.load(tmp_path / "model.cytosift").predict(new):
        assert result.neighbors.equals(expected.neighbors)
        for name in POPULATIONS:
            np.testing.assert_array_equal(result.scores[name], expected.scores[name])


@pytest.mark.parametrize("unit", [1 / 64, 1024])
def test_values_of_another_size_are_brought_to_that_of_arcsinh(training, new, unit):
    expected = fitted(training[1:3]).predict(new).masks
    model = fitted([changed(sample, sample.events * unit) for sample in training[1:3]])
    for name, mask in model.predict(changed(new, new.events * unit)).masks.items():
        assert mask.any()
        np.testing.assert_array_equal(mask, expected[name])


def test_five_events_and_a_constant_marker_are_enough():
    events = np.array([[0, 1], [0.2, 1], [0.4, 1], [4, 1], [4.2, 1]])
    sample = cs.Sample(events, gates={"high": events[:, 0] > 2, "all": np.ones(5)})
    masks = fitted([sample]).predict(sample).masks
    assert masks["high"].tolist() == [False, False, False, True, True]
    assert masks["all"].all()


def test_a_population_too_large_for_the_prefilter_is_pointed_out(monkeypatch, training):
    monkeypatch.setattr(paper, "KEPT_EVENTS", 20)
    with pytest.warns(cs.CytosiftWarning, match="is for rare cells"):
        fitted(training[1:2])
