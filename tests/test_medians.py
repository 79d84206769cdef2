"""What is computed from packed masks, against NumPy on plain ones."""

import numpy as np
import pytest

import cytosift as cs
from cytosift import _core
from cytosift._parallel.resources import using
from cytosift.data.spillover import Spillover
from cytosift.gates.masks import pack
from cytosift.gates.medians import medians


def awkward_values(events, markers):
    """Smooth, tied, mostly zero, constant, sorted, and periodic so that a sample misleads."""
    random, rows = np.random.default_rng(events), np.arange(events)
    smooth = random.normal(size=events)
    kinds = [smooth, smooth.round(), np.maximum(smooth, 0), 0 * smooth, rows, -rows]
    kinds += [(rows % period == 0) * 9 + smooth for period in range(2, 60)]
    return np.column_stack(kinds[:markers]).astype(np.float32)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("events", "markers"), [(1, 1), (64, 3), (1_025, 16), (4_096, 17), (27_000, 40)]
)
def test_medians_are_exact(events, markers, threads):
    values, chance = awkward_values(events, markers), np.random.default_rng(0).random(events)
    masks = {str(share): chance < share for share in (0, 0.001, 0.04, 0.3, 0.5, 0.99, 1)}
    masks["late"] = np.arange(events) >= events // 3
    with using(threads):
        found = medians(cs.Sample(values), masks).iloc[:, 2:]
    expected = [
        np.median(values[mask].astype(float), 0) if mask.any() else [np.nan] * markers
        for mask in masks.values()
    ]
    np.testing.assert_array_equal(found, expected)


def test_many_large_populations_take_several_passes():
    random = np.random.default_rng(0)
    values = random.normal(size=(5_000, 32)).astype(np.float32)
    masks = {str(p): random.random(5_000) < 0.9 for p in range(60)}
    found = medians(cs.Sample(values), masks).iloc[::13, 2:]
    expected = [np.median(values[mask].astype(float), 0) for mask in list(masks.values())[::13]]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("events", [100, 9_000])
def test_a_missing_value_matters_only_within_a_population(events):
    values = awkward_values(events, 2)
    values[7, 1] = np.nan
    sample, others = cs.Sample(values, ["CD4", "CD8"]), np.arange(events) != 7
    assert medians(sample, {"a": others})["CD8"][0] == np.median(values[others, 1])
    with pytest.raises(cs.CytosiftError, match=r"CD8 is NaN.* event 8"):
        medians(sample, {"a": np.ones(events, bool)})


@pytest.mark.parametrize(("events", "count"), [(0, 2), (1, 1), (65, 7), (64, 8), (20_001, 17)])
def test_clr_text(tmp_path, events, count):
    masks = np.random.default_rng(count).random((count, events)) < 0.4
    cs.write_clr(tmp_path / "a.csv", {f"p{p}": mask for p, mask in enumerate(masks)})
    expected = "".join(",".join(row) + "\r\n" for row in np.where(masks.T, "1", "0"))
    assert (tmp_path / "a.csv").read_bytes().partition(b"\r\n")[2] == expected.encode()


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_spaced_members(share):
    mask = np.random.default_rng(0).random(10_001) < share
    rows = np.flatnonzero(mask)
    found = _core.spaced_members(pack(mask), 100)
    np.testing.assert_array_equal(found, rows[:: len(rows) // 100 + 1])


@pytest.mark.parametrize("markers", [2, 16, 17, 35])
def test_compensation_at_every_width(markers):
    random = np.random.default_rng(markers)
    sample = cs.Sample(random.normal(size=(1_303, markers)))
    matrix = np.eye(markers) + 0.02 * random.random((markers, markers))
    sample.raw, sample.spillover = True, Spillover(tuple(sample.channels), matrix)
    expected = sample.events @ np.linalg.inv(matrix)
    np.testing.assert_allclose(sample.to_frame(transform="none"), expected, atol=1e-5)
    found = medians(sample, {"all": np.ones(1_303, bool)}).iloc[0, 2:].astype(float)
    np.testing.assert_allclose(found, np.median(expected, 0), atol=1e-5)
