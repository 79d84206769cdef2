"""Clustering many samples at once, and keeping the model."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import cytosift as cs
from cluster_data import best_f1, mixture, overlapping
from cytosift.clustering import pool
from cytosift.errors import DataError, ModelError
from cytosift.persistence.container import encode

MARKERS = ["CD3", "CD4", "CD8", "CD19"]


@pytest.fixture(scope="module")
def study():
    """Three samples and their labels. Only the last has the 200 rare events."""
    events, truth = mixture(300_000, 4, rare=200)
    pieces = np.split(events, [20_000, 100_000])
    metadata = {"lab": "north", "events": "many"}
    return [cs.Sample(x, MARKERS, None, f"s{i}", metadata) for i, x in enumerate(pieces)], truth


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr(pool, "_POOL_EVENTS", 30_000)
    monkeypatch.setattr("cytosift.prepare.preparation._BLOCK_VALUES", 50_000)


def test_numbers_mean_the_same_in_every_sample_and_rare_events_survive(study):
    samples, truth = study
    model = cs.Floptics()
    labels = np.concatenate(model.fit_predict(samples))
    assert adjusted_rand_score(truth, labels) > 0.99
    assert best_f1(truth == 10, labels) > 0.9
    assert model.bin_counts_.sum() == pytest.approx(len(truth), rel=0.05)
    assert not hasattr(model, "labels_")


def test_order_of_samples_and_rows_and_threads_change_nothing(study):
    samples, _ = study
    backwards = [cs.Sample(sample.events[::-1], MARKERS) for sample in samples[::-1]]
    first, second = cs.Floptics(n_jobs=1).fit(samples), cs.Floptics(n_jobs=2).fit(backwards)
    assert (first.predict(samples[1]) == second.predict(samples[1])).all()


def test_a_lone_file_is_clustered_as_its_sample_is(study, tmp_path):
    frame = pd.DataFrame(np.sinh(study[0][1].events / 5) * 150, columns=MARKERS)
    frame.insert(0, "Time", 1.0)
    frame.to_parquet(path := tmp_path / "a.parquet")
    from_file = cs.Floptics(transform=150).fit(path)
    assert (from_file.predict(frame) == cs.Floptics(transform=150).fit_predict(frame)).all()
    frame.iloc[[20_000, 70_000], 2] = np.nan
    frame.to_parquet(path)
    with pytest.raises(DataError, match=r"CD4 is NaN.* in 2 of its events, first in event 20,001"):
        cs.Floptics(transform=150).fit(path)


@pytest.mark.parametrize(("factor", "message"), [(np.nan, "NaN"), (1000, "another scale")])
def test_a_bad_sample_is_refused_or_left_out(study, factor, message):
    samples, _ = study
    bad = cs.Sample(samples[0].events * factor, MARKERS, name="bad")
    with pytest.raises(DataError, match=f"bad.*{message}"):
        cs.Floptics().fit([*samples, bad])
    model = cs.Floptics().fit([*samples, bad], keep_going=True)
    assert model.n_clusters_ == 11
    with pytest.raises(DataError, match=message):
        model.assign(bad)


def test_counts_and_masks(study):
    samples, _ = study
    result = cs.Floptics().fit(samples).assign(samples[0])
    first = ["sample", "population", "count", "events", "percent", "review"]
    assert list(result.counts) == [*first, "lab", "metadata_events"]
    assert (
        result.counts.population.tolist() == [*result.masks] == [f"cluster_{k}" for k in range(11)]
    )
    assert result.counts["count"].tolist() == [mask.sum() for mask in result.masks.values()]
    assert result.counts.percent.sum() == pytest.approx(100)
    assert (result.masks["cluster_2"] == (result.labels == 2)).all()


@pytest.mark.parametrize("method", ["default", "paper"])
def test_saved_and_pickled_models_predict_the_same(method, tmp_path):
    events, new = overlapping(2, 0)[0], overlapping(2, 1)[0]
    model = cs.Floptics(method=method, transform=500).fit(events)
    model.save(tmp_path / "model.cytosift")
    for copy in cs.load(tmp_path / "model.cytosift"), pickle.loads(pickle.dumps(model)):
        assert copy.get_params() == model.get_params()
        assert (copy.predict(new) == model.predict(new)).all()
        assert (copy.reachability_ == model.reachability_).all()


@pytest.mark.parametrize("method", ["default", "paper"])
def test_format_1_still_loads(method):
    """These were fitted to `overlapping(1, 0)`."""
    model = cs.load(Path(__file__).parent / "models" / f"clustering-{method}-1.cytosift")
    events, truth = overlapping(1, 1)
    assert adjusted_rand_score(truth, model.predict(events)) > 0.99


@pytest.mark.parametrize(
    ("part", "spoil"),
    [
        ("below", np.zeros_like),
        ("around", lambda values: values + 1000),
        ("cut_markers", lambda values: values + 2),
        ("centres", lambda values: values * np.nan),
        ("limits", lambda values: values[1:]),
        ("margins", lambda values: values[1:]),
        ("means", lambda values: values[:, :1].copy()),
        ("factor", lambda values: values.astype(float)),
    ],
)
def test_an_unsound_grid_is_refused(part, spoil, tmp_path):
    state = cs.Floptics().fit(overlapping(1, 0)[0]).state()
    state["grid"]["grid"][part] = spoil(state["grid"]["grid"][part])
    (tmp_path / "model.cytosift").write_bytes(encode("clustering", state))
    with pytest.raises(ModelError, match="damaged"):
        cs.load(tmp_path / "model.cytosift")
