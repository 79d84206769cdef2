"""The plots of a clustering show its events and its numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import cytosift as cs
from cluster_data import study_tube
from cytosift.errors import SettingError

SAMPLE, TRUTH = study_tube(0, 3_000, 0)


@pytest.fixture(scope="module")
def model():
    return cs.Floptics().fit(SAMPLE)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_heatmap_has_medians_with_like_clusters_together(model, ax):
    cs.plot.heatmap(model.with_names({2: "$B$"}), ax=ax)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    order = [int(label.split(":")[0]) for label in labels]
    medians = np.array([np.median(SAMPLE.events[model.labels_ == k], axis=0) for k in order])
    shown = np.array([float(text.get_text()) for text in ax.texts]).reshape(medians.shape)
    np.testing.assert_allclose(shown, medians, atol=0.15)
    np.testing.assert_array_equal(ax.images[0].get_array()[:, :5] > 0.5, medians[:, :5] > 2)
    assert abs(order.index(0) - order.index(1)) == 1
    assert labels[order.index(2)].startswith(r"2: \$B\$")


def test_a_cluster_is_drawn_on_the_markers_that_set_it_apart(model, ax):
    cs.plot.cluster(model, SAMPLE, "cluster_2", ax=ax)
    assert "CD19" in (ax.get_xlabel(), ax.get_ylabel())
    assert [len(dots.get_offsets()) for dots in ax.collections] == [
        np.sum(TRUTH != 2),
        np.sum(TRUTH == 2),
    ]
    with pytest.raises(SettingError, match="Choose among: cluster_0"):
        cs.plot.cluster(model, SAMPLE, 99, ax=ax)


def test_all_clusters_at_once(model, ax):
    cs.plot.clusters(model, SAMPLE, ax=ax)
    assert [len(dots.get_offsets()) for dots in ax.collections] == np.bincount(TRUTH).tolist()
    assert "IFNg" not in ax.get_xlabel() + ax.get_ylabel()


@pytest.mark.parametrize("n_clusters", [1, 30])
def test_no_cluster_hides_another_on_the_map(n_clusters, ax):
    model = cs.Floptics(n_clusters).fit(SAMPLE)
    _, discs, dots = cs.plot.bin_map(model, ax=ax).collections
    radii = discs.get_widths() / 2
    touching = (radii[:, None] + radii)[np.triu_indices(n_clusters, 1)]
    assert (pdist(discs.get_offsets()) >= touching).all()
    assert len(dots.get_offsets()) == len(model.bin_labels_)


def test_the_reachability_plot(model, ax):
    bars = cs.plot.reachability(model, ax=ax).images[0].get_array()[:, :, 3].mean(axis=0)
    top = ax.get_ylim()[1]
    expected = np.minimum(model.reachability_[model.ordering_], top)
    np.testing.assert_allclose(bars * top, expected, atol=top / 100)


@pytest.mark.parametrize(
    "settings", [{"markers": ["CD3"]}, {"n_clusters": 1}, {"method": "paper", "eps": 1e-3}]
)
def test_a_report_of_one_marker_one_cluster_or_none(settings, tmp_path):
    cs.run_cluster(cs.Floptics(**settings), cs.Cohort([SAMPLE]), tmp_path)
    assert (tmp_path / "report.html").exists()
