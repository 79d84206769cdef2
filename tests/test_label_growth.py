"""A model from labels works in blocks and batches, which change no result and bound its memory."""

import tracemalloc

import numpy as np
import pytest

import cytosift as cs
from cytosift.errors import DataError
from cytosift.gating.boundaries import second_pass


def tube(seed, events, markers=4, more=0):
    """A parent, a corner and a ring within it, and `more` populations of half of all events."""
    values = np.random.default_rng(seed).standard_normal((events, markers), np.float32)
    first, second, third = values.T[:3]
    gates = {"top": first > -0.5}
    gates["corner"] = gates["top"] & (second > 1)
    gates["ring"] = gates["top"] & (np.abs(np.hypot(second, third) - 1.2) < 0.4)
    gates |= {f"half {p}": values[:, 3 + p] > 0 for p in range(more)}
    return cs.Sample(values, [f"CD{j}" for j in range(markers)], gates, f"tube {seed}")


@pytest.fixture(scope="module")
def model():
    return cs.GateEnsemble().fit([tube(seed, 3_000) for seed in (0, 1)])


def test_the_size_of_a_block_changes_nothing(model, monkeypatch):
    sample = tube(2, 5_001)
    whole = model.predict(sample)
    rows, scores = whole.count_rows(), whole.scores
    assert (model.parents_["ring"], whole.gate_tree["ring"].dimensions) == ("top", ())
    monkeypatch.setattr("cytosift.gating.labelled.method._MOST_BLOCK", 1_000)
    monkeypatch.setattr("cytosift.gating.labelled.tree.AT_ONCE", 1)
    parts = model.predict(sample)
    assert parts.count_rows() == rows
    for name in scores:
        np.testing.assert_array_equal(parts.scores[name], scores[name])


def test_the_size_of_a_batch_changes_nothing(monkeypatch, tmp_path):
    tubes = [tube(seed, 2_000, 6, 3) for seed in (0, 1)]
    names = ["top", "corner", "half 0", "half 1", "half 2"]
    cs.GateEnsemble(names).fit(tubes).save(tmp_path / "whole")
    monkeypatch.setattr("cytosift.gating.boundaries.method.BATCH_VALUES", 0)
    monkeypatch.setattr("cytosift.gating.boundaries.method.LEAST_BATCH", 2)
    cs.GateEnsemble(names).fit(tubes).save(tmp_path / "parts")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "parts").read_bytes()


def test_a_small_cohort_is_learned_in_small_batches(monkeypatch):
    sizes = []

    def counted(training, *rest):
        sizes.append(len(training.populations))
        return second_pass.second_pass(training, *rest)

    monkeypatch.setattr("cytosift.gating.boundaries.method.second_pass", counted)
    monkeypatch.setattr("cytosift.gating.boundaries.method.SMALL_BATCH_VALUES", 0)
    cs.GateEnsemble(["top", "corner"], n_jobs=1).fit([tube(0, 1_000)])
    assert sizes == [1, 1]


def test_one_bad_value_is_refused_by_predict_itself(model):
    sample = tube(2, 200_000)
    sample.events[123_456, 3] = np.nan
    with pytest.raises(DataError, match=r"CD3 is NaN.* event 123,457"):
        model.predict(sample, ["top"])


@pytest.mark.parametrize(("events", "markers", "more"), [(20_000, 150, 0), (200_000, 15, 12)])
def test_counting_takes_less_memory_than_the_events(events, markers, more):
    names = ["top", "corner", *(f"half {p}" for p in range(more))]
    model = cs.GateEnsemble(names).fit([tube(0, 1_000, markers, more)])
    sample = tube(1, events, markers)
    tracemalloc.start()
    try:
        model.predict(sample).count_rows()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sample.events.nbytes


def test_a_diagonal_edge_is_found_among_many_markers():
    def slanted(seed):
        sample = tube(seed, 3_000, 70)
        gate = sample.events[:, 5] - sample.events[:, 66] > 1
        return cs.Sample(sample.events, sample.markers, {"slanted": gate})

    new = slanted(1)
    found = cs.GateEnsemble().fit([slanted(0)]).predict(new).masks["slanted"]
    assert (found != new.gates["slanted"]).sum() < 0.1 * found.sum()


def test_a_share_of_a_large_file_trains_as_well_as_all_of_it(monkeypatch):
    gated, new = [tube(0, 900_000), tube(1, 900_000)], tube(2, 50_000)
    shares = []
    draw = second_pass._random_rows
    monkeypatch.setattr(second_pass, "_random_rows", lambda *a: shares.append(a[1]) or draw(*a))
    part = cs.GateEnsemble(["corner"]).fit(gated).predict(new)
    assert len(shares) == 4
    monkeypatch.setattr(second_pass, "LARGE_SAMPLE", 10**7)
    whole = cs.GateEnsemble(["corner"]).fit(gated).predict(new)
    for name in "top", "corner":
        assert (part.masks[name] != new.gates[name]).mean() < 0.005
    columns = ["count", "low", "high"]
    np.testing.assert_allclose(part.counts[columns], whole.counts[columns], rtol=0.03)
