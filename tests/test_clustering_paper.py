"""The published clustering, against scikit-learn's OPTICS and DBSCAN on the same bins."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, OPTICS
from sklearn.metrics import adjusted_rand_score

import cytosift as cs
from cluster_data import matched_accuracy, mixture, overlapping


def bin_up(events, steps):
    low, high = events.min(axis=0).astype(float), events.max(axis=0).astype(float)
    cells = np.minimum(np.floor((events - low) / (high - low) * steps), steps - 1)
    cells, bin_of_event, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return cells, bin_of_event.ravel(), counts


@pytest.mark.parametrize(("n_markers", "steps"), [(1, 100), (2, 100), (4, 30)])
def test_ordering_and_cut_equal_scikit_learns(n_markers, steps):
    events, _ = mixture(1500, n_markers)
    cells, bin_of_event, counts = bin_up(events, steps)
    eps = 5 if n_markers == 1 else 2.5
    ours = cs.Floptics(method="paper", bins=steps, eps=eps).fit(events)
    theirs = OPTICS(min_samples=10, cluster_method="dbscan", eps=eps).fit(cells)
    assert (ours.bin_counts_ == counts).all()
    assert (ours.ordering_ == theirs.ordering_).all()
    assert ours.reachability_ == pytest.approx(theirs.reachability_)
    assert ours.core_distances_ == pytest.approx(theirs.core_distances_)
    assert adjusted_rand_score(ours.labels_, theirs.labels_[bin_of_event]) == 1
    assert ((ours.bin_labels_ < 0) == (theirs.labels_ < 0)).all()
    assert (np.diff(np.bincount(ours.labels_[ours.labels_ >= 0])) <= 0).all()


def test_the_default_orders_its_bins_in_the_same_way():
    model = cs.Floptics().fit(mixture(3000, 3)[0])
    theirs = OPTICS(min_samples=6).fit(model.bin_centers_)
    assert (model.ordering_ == theirs.ordering_).all()


def test_weighted_core_bins_equal_those_of_weighted_dbscan():
    events, _ = mixture(5000, 2)
    cells, _, counts = bin_up(events, 100)
    ours = cs.Floptics(method="paper", min_pts=40, eps=1.5, weighted=True).fit(events)
    theirs = DBSCAN(1.5, min_samples=40).fit(cells, sample_weight=counts)
    core = np.flatnonzero(ours.core_distances_ <= 1.5)
    assert (core == theirs.core_sample_indices_).all()
    assert adjusted_rand_score(ours.bin_labels_[core], theirs.labels_[core]) == 1


def test_eps_is_chosen_from_the_plot():
    events, truth = overlapping(2, 0)
    model = cs.Floptics(method="paper").fit(events)
    assert model.n_clusters_ == 3
    assert matched_accuracy(truth, model.labels_) > 0.99
    assert (cs.Floptics(method="paper", eps=model.eps_).fit_predict(events) == model.labels_).all()


def test_n_clusters_is_exact_or_warned_of():
    events, _ = overlapping(1, 0)
    for wanted in 1, 2, 3:
        assert cs.Floptics(wanted, method="paper").fit_predict(events).max() == wanted - 1
    with pytest.warns(cs.CytosiftWarning, match="into only 3"):
        cs.Floptics(200, method="paper").fit(events)


def test_new_events_join_a_bin_within_eps():
    events, _ = overlapping(1, 0)
    model = cs.Floptics(method="paper", eps=3).fit(events)
    assert (model.predict(events) == model.labels_).all()
    assert model.predict([[5, 35], [20, 75], [-5, -1e6]]).tolist() == [0, -1, -1]


def test_too_few_bins_are_noise():
    model = cs.Floptics(method="paper").fit(np.ones((50, 2)))
    assert (model.labels_ == -1).all()
    assert model.assign(np.ones((5, 2))).counts.empty


def test_too_many_bins_in_many_dimensions_are_refused():
    events = np.random.default_rng(0).random((200_001, 11), np.float32)
    with pytest.raises(cs.errors.DataError, match="200,001 bins"):
        cs.Floptics(method="paper").fit(events)
