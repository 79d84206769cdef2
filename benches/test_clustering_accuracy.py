"""Accuracy of the clustering: the paper's Table 3, real samples, and rare populations."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN

from cluster_data import (
    CELL_TYPES,
    REAL_SETS,
    UNGATED,
    best_f1,
    matched_accuracy,
    mixture,
    overlapping,
    real_samples,
    scores,
    study_tube,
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


def test_level_4_over_many_draws():
    """A draw either has a cut between its two nearest clusters or has none."""
    rows = []
    for seed in range(120):
        events, truth = overlapping(4, seed)
        models = {n: Floptics(method="paper", min_pts=n) for n in (10, 11)}
        rows.append({n: matched_accuracy(truth, m.fit_predict(events)) for n, m in models.items()})
    percent = 100 * pd.DataFrame(rows)
    cut = percent > 80
    columns = {
        "mean": percent,
        "% with a cut": 100 * cut,
        "with": percent[cut],
        "without": percent[~cut],
    }
    table = pd.DataFrame({name: values.mean() for name, values in columns.items()})
    print(f"\n{table.rename_axis('min_pts').round(1)}")
    assert abs(table["with"][10] - 90.45) < 1
    assert table["mean"][10] > 81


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


@pytest.fixture(scope="module")
def samples():
    return {name: list(real_samples(shared("data"), name)) for name in REAL_SETS}


def summary(rows):
    """By method: F in each set, and then the means over the sets."""
    frame = pd.DataFrame(rows, columns=["method", "set", "F", "macro F1", "ARI"])
    means = frame.groupby(["method", "set"], sort=False).mean()
    table = means.F.unstack()[list(REAL_SETS)].join(means.groupby("method").mean())
    print(f"\n{table.round(3).to_string()}")
    return table


@pytest.fixture(scope="module")
def file_by_file(samples):
    return summary(
        (method, name, *scores(truth, Floptics(k, random_state=seed).fit_predict(events)))
        for name, pairs in samples.items()
        for events, truth in pairs
        for seed in SEEDS
        for method, k in [("default", None), ("default, true k", true_k(truth))]
    )


def test_file_by_file(file_by_file):
    assert (file_by_file.loc["default", ["F", "macro F1", "ARI"]] >= [0.91, 0.81, 0.85]).all()


def test_beside_flowsom(samples, file_by_file):
    found = flowsom_scores(samples)
    theirs = summary(("FlowSOM, true k", name, *row) for name in found for row in found[name])
    assert (file_by_file.loc["default"] >= theirs.iloc[0] - 0.02).all()


@pytest.mark.parametrize(("name", "least"), [("CyTOF", 0.92), ("HIPC", 0.88), ("FlowAtlas", 0.57)])
def test_pooled(samples, name, least):
    cohort, truths = zip(*samples[name], strict=True)
    found = {}
    for align in False, True:
        models = [Floptics(align=align, random_state=seed) for seed in range(5)]
        labels = (np.concatenate(model.fit_predict(list(cohort))) for model in models)
        found[align] = [scores(np.concatenate(truths), own)[0] for own in labels]
        counts = [model.n_clusters_ for model in models]
        print(
            f"\n{name}, align={align}: F {np.mean(found[align]):.3f}",
            np.round(found[align], 3),
            counts,
        )
    assert np.mean(found[True]) >= least
    assert min(found[True]) >= least - 0.03


def test_a_rare_population_in_half_of_the_files_of_two_batches():
    found = []
    for seed in range(10):
        tubes = [study_tube(8 * seed + i, 100_000, i % 2, rare=50 * (i < 4)) for i in range(8)]
        cohort, truths = zip(*tubes, strict=True)
        labels = np.concatenate(Floptics(random_state=seed).fit_predict(list(cohort)))
        found.append(best_f1(np.concatenate(truths) == len(CELL_TYPES), labels))
    print(f"\nF1 of 0.05% of the events of 4 files in 8: {np.round(found, 2)}")
    assert min(found) > 0.9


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
