"""Count intervals and detection limits, against counts whose truth is known."""

import numpy as np
import pytest

import cytosift as cs
from blobs import blob_sample
from cytosift.gating.intervals import Calibration, ExpectedErrors, LeftOutCount


def smear(seed, events=6_000):
    """A gate on a continuous tail, whose cut a person moves a little from sample to sample."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(events, 2))
    return cs.Sample(x, gates={"tail": x[:, 0] > random.normal(1.6, 0.12)}, name=str(seed))


def test_intervals_cover_nine_manual_counts_in_ten():
    model = cs.GateEnsemble().fit([smear(seed) for seed in range(60)])
    covered = []
    for sample in map(smear, range(100, 250)):
        row = model.predict(sample).counts.iloc[0]
        assert row["low"] < row["count"] < row["high"]
        covered.append(row["low"] <= sample.gates["tail"].sum() <= row["high"])
    assert 0.82 <= np.mean(covered) <= 0.97


def test_a_sure_gate_leaves_counting_error():
    calibration = Calibration(0, 0.1, 0, 0, 0)
    assert calibration.interval(ExpectedErrors.of(np.ones(400, "f")), 10_000) == (368, 432)
    assert calibration.interval(ExpectedErrors.of(np.ones(0, "f")), 10_000) == (0, 1)
    assert calibration.interval(ExpectedErrors.of(np.ones(400, "f")), 400)[1] == 400


def test_intervals_widen_far_from_training():
    calibration = Calibration(2, 0.1, 0, 0, 0)
    stretches = [calibration.at(gap).stretch for gap in (0, 0.1, 0.3, 0.8, 1)]
    assert stretches == pytest.approx([2, 2, 2 * 3 ** (1 / 3), 4, 4])


def calibrated(counts, events=200_000):
    left_out = [LeftOutCount(ExpectedErrors(count, 1, 1), count, 0, events) for count in counts]
    return Calibration.of(left_out, np.zeros((len(counts), len(counts))))


def test_controls_seldom_reach_the_detection_limit():
    random = np.random.default_rng(0)
    controls = random.poisson(10 * random.lognormal(0, 0.4, 2_040))
    limit = calibrated([*controls[:40], *[300] * 20]).detection_limit(200_000)
    assert 0.01 < np.mean(controls[40:] >= limit) < 0.1


def test_a_population_that_is_always_present_is_no_background():
    assert calibrated([40, 60, 90, 150]).detection_limit(200_000) == 3
    assert calibrated([1_000, 2_000, 30_000, 50_000]).detection_limit(200_000) == 3


def test_the_detection_limit_parts_controls_from_responders():
    model = cs.GateEnsemble().fit([blob_sample(s, rare) for s, rare in enumerate([6, 9, 200, 250])])
    for rare, detected in (8, False), (40, True):
        row = model.predict(blob_sample(9, rare)).counts.iloc[0]
        assert (row["count"] >= row["detection_limit"]) == detected


@pytest.mark.parametrize("strong", [[], [4_000], [3_000, 4_000, 9_000]])
def test_weak_responders_are_no_controls_beside_a_strong_one(strong):
    limit = calibrated([3, 6, 10, 35, 50, 70, 120, 150, *strong]).detection_limit(200_000)
    assert 10 < limit < 25
