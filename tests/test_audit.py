"""The audit puts a bad manual gate first."""

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from blobs import blob_sample
from reference_data import shared

FAULTS = {
    "half missing": lambda x, gate: gate & (x[:, 3] > 0),
    "other cells": lambda x, gate: gate | ((x[:, 0] > 4.8) & (x[:, 1] < 2) | (x[:, 2] > 0.9)),
    "forgotten": lambda x, gate: np.zeros_like(gate),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_gate_comes_first(fault):
    rares = [80, 2, 80, 120, 60]
    samples = [blob_sample(seed, rare, events=6_000) for seed, rare in enumerate(rares)]
    # A tiny gate that is wholly wrong must not outrank it.
    samples[1].gates["rare"] = np.arange(6_000) < 2
    good = samples[2].gates["rare"]
    bad = samples[2].gates["rare"] = FAULTS[fault](samples[2].events, good)
    audit = cs.cross_validate(cs.GateEnsemble(), samples).audit
    assert audit["sample"][0] == "s2"
    assert audit["disagreement"].is_monotonic_decreasing
    assert audit["disagreement"].between(0, 1).all()
    verb, count = audit["finding"][0].split(" events")[0].rsplit(" ", 1)
    assert verb == ("holds" if fault == "other cells" else "leaves out")
    assert int(count) == pytest.approx((good != bad).sum(), abs=2)


def test_validate_writes_the_audit(tmp_path):
    cohort = cs.Cohort([blob_sample(seed, events=3_000) for seed in range(3)])
    check = cs.run_validate(cs.GateEnsemble(), cohort, tmp_path, report=False)
    written = pd.read_csv(tmp_path / "audit.csv", keep_default_na=False)
    assert list(written.columns) == list(check.audit.columns)
    assert list(written["sample"]) == list(check.audit["sample"])


def test_the_known_odd_gate_of_hipc_comes_first():
    cohort = cs.Cohort.open(shared("data/hipc_tcell/samples.csv"))
    audit = cs.cross_validate(cs.GateEnsemble(["CD4 Effector"]), cohort, by="lab").audit
    assert audit["sample"][0] == "UCLA_1228_A"
