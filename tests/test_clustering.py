"""The default clustering of one sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.utils.estimator_checks import parametrize_with_checks

import cytosift as cs
from cluster_data import best_f1, matched_accuracy, mixture, overlapping, real_samples, scores
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.errors import DataError, ModelError, SettingError
from reference_data import shared


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cluster(events, *args, **settings):
    return cs.Floptics(*args, **settings).fit_predict(events)


@parametrize_with_checks(
    [cs.Floptics(), cs.Floptics(3, transform=5, align=False), cs.Floptics(method="paper")]
)
@pytest.mark.filterwarnings("ignore:n_clusters is")
def test_is_a_scikit_learn_clusterer(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_markers", [2, 4, 20, 40])
def test_finds_ten_populations_and_numbers_them_by_size(n_markers):
    events, truth = mixture(20_000, n_markers)
    model = cs.Floptics().fit(events)
    sizes = np.bincount(model.labels_)
    assert adjusted_rand_score(truth, model.labels_) > 0.98
    assert len(sizes) == model.n_clusters_ == 10
    assert (np.diff(sizes) <= 0).all()
    assert (np.bincount(model.bin_labels_, model.bin_counts_) == sizes).all()
    assert sorted(model.ordering_) == list(range(len(model.bin_centers_)))
    assert (model.predict(events) == model.labels_).all()


def test_the_papers_overlapping_gaussians():
    cases = [overlapping(level, seed) for level in (1, 2, 3, 4) for seed in range(3)]
    assert np.mean([matched_accuracy(truth, cluster(events)) for events, truth in cases]) > 0.993


@pytest.mark.parametrize(("name", "least"), [("spleen", 0.96), ("GvHD", 0.92), ("barcode", 0.99)])
def test_agrees_with_manual_gates(name, least):
    found = [scores(truth, cluster(x))[0] for x, truth in real_samples(shared("data"), name)]
    assert np.mean(found) > least


@pytest.mark.parametrize("n_markers", [6, 15, 30])
def test_keeps_a_rare_population(n_markers):
    events, truth = mixture(1_000_000, n_markers, rare=200)
    assert best_f1(truth == 10, cluster(events)) > 0.8


def test_finds_a_population_on_the_shoulder_of_another(rng):
    events = rng.normal(size=(22_000, 3))
    events[:2000, 0] += 3.5
    assert best_f1(np.arange(22_000) < 2000, cluster(events)) > 0.8


@pytest.mark.parametrize("n_markers", [2, 5, 25])
@pytest.mark.parametrize("n_events", [200, 50_000])
@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda rng, size: rng.normal(size=size), id="Gaussian"),
        pytest.param(lambda rng, size: rng.random(size), id="uniform"),
        pytest.param(lambda rng, size: rng.lognormal(0, 0.5, size), id="skewed"),
        pytest.param(lambda rng, size: rng.poisson(2, size), id="low counts"),
        pytest.param(lambda rng, size: np.arcsinh(rng.poisson(1, size) / 5), id="ion counts"),
        pytest.param(lambda rng, size: rng.normal(size=size).clip(-1, 1.5), id="saturated"),
        pytest.param(lambda rng, size: np.arcsinh(rng.normal(0, 2, size)), id="small cofactor"),
    ],
)
def test_one_population_stays_one_cluster(draw, n_events, n_markers, rng):
    assert not cluster(draw(rng, (n_events, n_markers))).any()


def test_clusters_do_not_multiply_with_the_events():
    events, _ = mixture(1_000_000, 4)
    assert [cs.Floptics().fit(events[:n]).n_clusters_ for n in (10**4, 10**5, 10**6)] == [10] * 3


def test_follows_curved_shapes_in_a_plane():
    moons = make_moons(5000, noise=0.06, random_state=0)
    rings = make_circles(5000, noise=0.04, factor=0.5, random_state=0)
    for events, truth in moons, rings:
        assert adjusted_rand_score(truth, cluster(events)) > 0.99


@pytest.mark.parametrize("n_events", [5000, 100_000])
@pytest.mark.parametrize("step", [1e-6, 1.0])
def test_row_order_and_threads_change_nothing(n_events, step, rng):
    events = (mixture(n_events, 3)[0] / step).round() * step
    order = rng.permutation(n_events)
    labels = cluster(events, n_jobs=1)
    assert (cluster(events[order], n_jobs=3) == labels[order]).all()
    assert labels.max() > 5


@pytest.mark.parametrize("n_markers", [3, 21])
def test_the_discriminant_decides_most_events_as_the_nearest_bin_would(n_markers):
    events, _ = mixture(20_001, n_markers)
    model = cs.Floptics().fit(events[::2])
    nearest = model.bin_labels_[pairwise_distances_argmin(events, model.bin_centers_)]
    agreed = np.bincount(nearest, model.predict(events) == nearest) / np.bincount(nearest)
    assert agreed.min() > 0.96


def test_the_seed_chooses_the_sample():
    events, _ = mixture(5000, 3)
    first, second = (cs.Floptics(random_state=seed).fit(events).bin_centers_ for seed in (1, 2))
    assert not np.array_equal(first[:10], second[:10])


def test_a_weighted_sample_stands_for_all_events_and_favours_rare_ones():
    events, truth = mixture(200_000, 8, rare=100)
    rows, weights = _core.representatives(job(), events, 10_000, 0)
    assert np.bincount(truth[rows], weights) == pytest.approx(np.bincount(truth), rel=0.25)
    assert np.sum(truth[rows] == 10) > 50
    assert 8000 < len(rows) < 14_000


@pytest.mark.parametrize("wanted", [1, 3, 10, 17, 400])
def test_n_clusters_is_exact_and_only_joins_or_only_splits(wanted):
    events, _ = mixture(20_000, 4)
    labels = cluster(events, wanted)
    assert sorted(set(labels)) == list(range(wanted))
    if wanted < 100:
        assert len(set(zip(labels, cluster(events), strict=True))) == max(wanted, 10)


def test_n_clusters_up_to_the_distinct_events(rng):
    events = rng.normal(size=(7, 2))
    assert sorted(cluster(events, 7)) == list(range(7))
    assert np.bincount(cluster(events.repeat(500, axis=0), 7)).tolist() == [500] * 7
    with pytest.raises(DataError, match="into only 7"):
        cluster(events, 8)


def test_degenerate_tables(rng):
    assert cluster([[1.0, 2.0]]).tolist() == [0]
    assert not cluster(np.ones((100_000, 3))).any()
    pair = np.repeat([[0.0, 5.0], [9.0, 5.0]], [60_000, 40_000], axis=0)
    assert (cluster(pair) == (pair[:, 0] > 0)).all()
    one_channel = pair[:, :1] + rng.normal(size=(100_000, 1))
    assert np.mean(cluster(one_channel) == (pair[:, 0] > 0)) > 0.999


def test_constant_channels_units_and_far_outliers_do_no_harm():
    events, truth = mixture(20_000, 4)
    events = np.column_stack([events * [1, 1, 1, 1e4], np.full(20_000, 3.0)])
    events[:5] = np.diag([1e12, -1e9, 1e6, -1e12, 1e9])
    assert adjusted_rand_score(truth, cluster(events)) > 0.98


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=60),
        elements=st.floats(-(2.0**40), 2.0**40, width=32),
    )
)
def test_any_finite_table_gets_consecutive_labels_that_predict_repeats(events):
    model = cs.Floptics().fit(events)
    assert sorted(set(model.labels_)) == list(range(model.n_clusters_))
    assert (model.predict(events) == model.labels_).all()


def test_tables_match_by_marker_name():
    events, _ = mixture(5000, 3)
    frame = pd.DataFrame(events, columns=["CD3", "CD4", "CD8"]).assign(Time=range(5000), note="a")
    model = cs.Floptics().fit(frame)
    assert model.preparation_.markers == ("CD3", "CD4", "CD8")
    assert model.feature_names_in_.tolist() == list(frame)
    assert not hasattr(cs.Floptics().fit(events), "feature_names_in_")
    assert (model.labels_ == cluster(np.asfortranarray(events, float))).all()
    shuffled = cs.Sample(events[:, ::-1], ["cd8", "cd4", "cd3"])
    assert (model.predict(shuffled) == model.labels_).all()
    assert (cluster(frame, markers=["CD3", "CD4"]) == cluster(events[:, :2])).all()


def test_predict_takes_one_population_but_not_another_scale(rng):
    events = rng.normal(size=(4000, 3)) + 20 * (np.arange(4000) < 3000)[:, None]
    model = cs.Floptics().fit(events)
    assert (model.predict(rng.normal(size=(500, 3))) == 1).all()
    assert model.predict([[0, 0, 0]]).tolist() == [1]
    with pytest.raises(DataError, match="another scale"):
        model.predict(events * 1000)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([[1.0, np.nan]], "x1 is NaN"),
        ([[np.inf, 1.0]], "x0 is NaN, infinite"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        ([1.0, 2.0], "Reshape"),
        (pd.DataFrame({"name": ["a", "b"]}), "column of numbers"),
    ],
)
def test_bad_events_are_refused(events, message):
    with pytest.raises(DataError, match=message):
        cluster(events)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"method": "x"},
        {"eps": 2},
        {"random_state": "a"},
        {"within": 3},
        {"align": "no"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        cluster([[1.0]], **settings)


def test_an_unfitted_model_says_so(tmp_path):
    with pytest.raises(ModelError, match="not fitted"):
        cs.Floptics().save(tmp_path / "model.cytosift")
