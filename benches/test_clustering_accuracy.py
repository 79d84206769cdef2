"""Accuracy of the clustering: the paper's Table 3, real samples, and rare populations."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN

from cluster_data import (
    REAL_SETS,
    UNGATED,
    best_f1,
    matched_accuracy,
    mixture,
    overlapping,
    real_samples,
    scores,
)
from cluster_peers import HOME, worker
from cytosift import Floptics, _core
from cytosift._parallel.resources import job
from reference_data import shared

SEEDS = range(3)


def best_cut(truth, ordering, reachability, core_distances, point_of_event):
    """The accuracy at the paper's "optimal" eps, which is chosen with the labels."""
    heights = np.unique(reachability[np.isfinite(reachability)])
    accuracies = []
    for eps in np.unique(np.quantile(heights, 1 - np.geomspace(1e-4, 1, 200), method="lower")):
        far, core = reachability[ordering] > eps, core_distances[ordering] <= eps
        labels = np.empty(len(ordering), int)
        labels[ordering] = np.where(far & ~core, -1, np.cumsum(far & core))
        accuracies.append(matched_accuracy(truth, labels[point_of_event]))
    return max(accuracies)


def table_3_row(events, truth, flowgrid):
    points, everyone = events.astype(np.float32), np.arange(len(events))
    plain = _core.optics_ordering(job(), points, np.ones_like(everyone), 10)
    del plain["predecessor"]
    paper = Floptics(method="paper").fit(points)
    plot = paper.ordering_, paper.reachability_, paper.core_distances_
    _, bins = _core.equal_width_bins(job(), points, points.min(0), points.max(0), 100)
    return {
        "DBSCAN": matched_accuracy(truth, DBSCAN(0.8, min_samples=10).fit_predict(events)),
        "OPTICS": best_cut(truth, **plain, point_of_event=everyone),
        "FlowGrid": matched_accuracy(truth, flowgrid(events, 3, bin_n=100, eps=6)[0]),
        "FLOPTICS": best_cut(truth, *plot, bins),
        "FLOPTICS, eps from the plot": matched_accuracy(truth, paper.labels_),
        "default": matched_accuracy(truth, Floptics().fit_predict(points)),
    }


def test_table_3():
    with worker("FlowGrid") as flowgrid:
        rows = [
            {"level": level} | table_3_row(*overlapping(level, seed), flowgrid)
            for level in (1, 2, 3, 4)
            for seed in SEEDS
        ]
    table = 100 * pd.DataFrame(rows).groupby("level").mean().T
    table["mean"] = table.mean(axis=1)
    print(f"\n{table.round(2)}")
    published = pd.Series({"DBSCAN": 86.8, "OPTICS": 97.59, "FlowGrid": 95.09, "FLOPTICS": 96.85})
    assert (table["mean"][published.index] - published).abs().max() < 5
    assert table["mean"]["default"] >= 99.3


def true_k(truth):
    return len(set(truth) - {UNGATED})


def flowsom_scores(samples):
    """Per set. They never change and take minutes, so they are kept beside the peers."""
    kept = HOME / "flowsom_scores.json"
    if not kept.exists():
        with worker("FlowSOM") as run:
            found = {
                name: [scores(truth, run(events, true_k(truth))[0]) for events, truth in pairs]
                for name, pairs in samples.items()
            }
        kept.write_text(json.dumps(found))
    return json.loads(kept.read_text())


def test_real_samples():
    samples = {name: list(real_samples(shared("data"), name)) for name in REAL_SETS}
    rows = []
    for name, found in flowsom_scores(samples).items():
        rows += [("FlowSOM, true k", name, *row) for row in found]
        for (events, truth), seed in ((pair, seed) for pair in samples[name] for seed in SEEDS):
            for method, k in ("default", None), ("default, true k", true_k(truth)):
                labels = Floptics(k, random_state=seed).fit_predict(events)
                rows.append((method, name, *scores(truth, labels)))
    frame = pd.DataFrame(rows, columns=["method", "set", "F", "macro F1", "ARI"])
    means = frame.groupby(["method", "set"], sort=False).mean()
    by_set, overall = means.F.unstack()[list(REAL_SETS)], means.groupby("method").mean()
    print(f"\n{by_set.join(overall).round(3).to_string()}")
    assert (overall.loc["default"] >= [0.91, 0.78, 0.86]).all()
    assert (by_set.loc["default"] >= by_set.loc["FlowSOM, true k"] - 0.02).all()


@pytest.mark.parametrize("n_markers", [6, 15, 30])
def test_200_events_among_a_million(n_markers):
    rare = np.arange(10**6) >= 10**6 - 200
    beside_one, beside_ten, alone = [], [], []
    for seed in range(10):
        rng = np.random.default_rng([n_markers, seed])
        events = rng.standard_normal((len(rare), n_markers), np.float32)
        alone.append(Floptics().fit(events).n_clusters_)
        direction = rng.normal(size=n_markers)
        events[rare] += 8 * direction / np.linalg.norm(direction)
        beside_one.append(best_f1(rare, Floptics().fit_predict(events)))
        events, _ = mixture(len(rare), n_markers, seed, rare=200)
        beside_ten.append(best_f1(rare, Floptics().fit_predict(events)))
    print(f"\n{n_markers} markers. Clusters in one Gaussian: {alone}")
    for name, found in ("one population", beside_one), ("ten populations", beside_ten):
        print(f"F1 beside {name}: {np.round(found, 2)}")
    assert alone == [1] * 10
    assert min(np.sum(np.array(found) >= 0.8) for found in (beside_one, beside_ten)) >= 9
