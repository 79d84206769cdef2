"""Review flags name each planted fault, and leave sound samples alone."""

import numpy as np
import pytest

import cytosift as cs
from blobs import blob_sample
from cytosift.datasets.challenge import challenge_metadata, challenge_sample
from cytosift.gating.intervals import Calibration, ExpectedErrors
from cytosift.gating.labelled.assessment import _disputed
from cytosift.qc.staining import Staining, profile
from cytosift.qc.timing import Timeline

EVENTS = 30_000
STIMULATED = [i for i in range(81) if challenge_metadata(i)["condition"] == "both"]


def simulated(index):
    return challenge_sample(index, events=EVENTS)


def with_events(sample, events, markers=None):
    return cs.Sample(events, markers or sample.markers, name=sample.name)


def reviews(model, sample):
    return list(model.predict(sample).counts["review"])


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request):
    training = [simulated(i) for i in STIMULATED[::3]]
    return cs.GateEnsemble(method=request.param, transform=100).fit(training)


@pytest.fixture(scope="module")
def new():
    return simulated(STIMULATED[1])


def test_sound_samples_pass_even_with_a_low_count(model):
    unstimulated = [simulated(i) for i in (0, 28, 56)]
    assert all(model.predict(s).counts["count"].max() < 10 for s in unstimulated)
    for sample in [*unstimulated, *map(simulated, STIMULATED[1::9])]:
        assert reviews(model, sample) == ["", ""]


@pytest.mark.parametrize("pair", [(2, 3), (1, 2), (1, 4), (3, 5)])
def test_swapped_markers_are_named(model, new, pair):
    events = new.events.copy()
    events[:, pair] = events[:, pair[::-1]]
    named = "{} and {} may be swapped".format(*(new.markers[j] for j in pair))
    assert all(named in review for review in reviews(model, with_events(new, events)))


@pytest.mark.parametrize(("source", "target"), [(2, 4), (3, 5), (2, 3)])
def test_spillover_is_named(model, new, source, target):
    events = new.events.copy()
    events[:, target] += 0.3 * events[:, source]
    named = f"{new.markers[target]} rises with {new.markers[source]}"
    assert all(named in review for review in reviews(model, with_events(new, events)))


def test_a_failed_stain_is_far_from_training(model, new):
    events = new.events.copy()
    events[:, 1] /= 10
    assert "training sample, most of all in CD3" in reviews(model, with_events(new, events))[0]


@pytest.mark.parametrize("events", [1, 2, 2_000])
def test_too_few_events(model, new, events):
    assert f"too few events: {events:,}" in reviews(model, with_events(new, new.events[:events]))[0]


def test_a_clog_is_flagged_for_its_population_only(model, new):
    time = np.random.default_rng(0).uniform(0, 100, EVENTS)
    timed = with_events(new, np.c_[new.events, time], [*new.markers, "Time"])
    assert reviews(model, timed) == ["", ""]
    timed.events[new.gates["CD8_cytokine"], -1] = 40 + time[new.gates["CD8_cytokine"]] / 100
    cd4, cd8 = reviews(model, timed)
    assert not cd4
    assert "bunched in time" in cd8


def test_a_saved_model_reviews_alike(model, new, tmp_path):
    model.save(tmp_path / "m.cytosift")
    swapped = with_events(new, new.events[:2_500, [0, 1, 3, 2, 4, 5]])
    assert reviews(cs.load(tmp_path / "m.cytosift"), swapped) == reviews(model, swapped) != ["", ""]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_training_samples(count):
    fitted = cs.GateEnsemble().fit([blob_sample(seed, events=5_000) for seed in range(count)])
    sound = [blob_sample(seed, events=5_000, drift=0.1) for seed in range(10, 20)]
    assert [reviews(fitted, sample) for sample in sound] == [[""]] * 10
    assert (
        "swapped" in reviews(fitted, with_events(sound[0], sound[0].events[:, [2, 1, 0, 3, 4]]))[0]
    )


@pytest.mark.parametrize("ticks", [1, 3, 40, 10**6])
def test_chance_and_coarse_or_uneven_clocks_make_no_clog(ticks):
    random = np.random.default_rng(0)
    time = np.floor(np.sort(random.random(50_000)) ** 3 * ticks)
    timeline = Timeline.of(cs.Sample(time[:, None], ["TIME"]))
    for count in np.geomspace(1, 20_000, 200).astype(int):
        assert not timeline.bunched(np.sort(random.choice(50_000, count, replace=False)))


def test_row_order_is_time_in_fcs_files_only():
    sample = cs.Sample(np.zeros((10_000, 1)))
    assert Timeline.of(sample) is None
    sample.raw = True
    assert Timeline.of(sample).bunched(np.arange(9_960, 10_000))


def test_doubt_needs_many_events_and_more_than_in_training():
    def disputed(score, events, calibration):
        return _disputed(ExpectedErrors.of(np.full(events, score, "f")), calibration)

    sure, vague = Calibration(2, 0.1, 0.2, 0, 0), Calibration(2, 0.1, 3.0, 0, 0)
    assert "90 events in doubt" in disputed(0.3, 300, sure)[0].text
    assert "46% of their votes" in disputed(0.55, 300, None)[0].text
    assert not disputed(0.3, 300, vague)
    assert not disputed(0.3, 20, sure) + disputed(0.55, 10, None) + disputed(0.95, 300, None)


@pytest.mark.parametrize("kept_markers", [64, 0], ids=["at once", "by rows"])
def test_misfits_equal_those_of_really_exchanged_events(monkeypatch, kept_markers):
    monkeypatch.setattr("cytosift.qc.staining._MOST_KEPT_MARKERS", kept_markers)
    monkeypatch.setattr("cytosift.qc.staining._VALUES_AT_ONCE", 130)
    random = np.random.default_rng(0)
    mixing = random.normal(size=(4, 4))
    *known, subsample = (random.exponential(size=(3, 500, 4)) @ mixing).astype("f")
    staining = Staining.of(known)
    weights = staining._spread.weights
    misfits = staining._compared(profile(subsample))[0]
    for i, j in np.ndindex(4, 4):
        order = np.arange(4)
        order[[i, j]] = j, i
        direct = (weights * (profile(subsample[:, order]) - staining.profiles) ** 2).sum(-1)[:, i]
        np.testing.assert_allclose(misfits[i, j], direct, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (500, 1), (500, 3)])
def test_constant_events_are_like_themselves(shape):
    subsample = np.ones(shape, np.float32)
    with np.errstate(all="raise"):
        assert Staining.of([subsample, subsample]).flags(subsample, "abc") == []
