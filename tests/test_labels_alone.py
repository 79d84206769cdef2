"""What is inferred from labels alone: parents, and the valley that an edge lies in."""

import numpy as np
import pytest

import cytosift as cs


def test_a_few_cells_are_nested_in_their_lineage_and_not_in_another_response():
    rows = np.arange(5_000)
    gates = {"CD4": rows < 2_000, "IFNg": rows < 120, "IL2": rows < 8}
    events = np.random.default_rng(0).normal(0, 0.3, (5_000, 3)) + 4 * np.transpose(
        [*gates.values()]
    )
    model = cs.GateEnsemble().fit([cs.Sample(events, list(gates), gates)])
    assert model.parents_ == {"IFNg": "CD4", "IL2": "CD4"}


def test_a_few_cells_are_nested_in_a_lineage_that_is_a_small_part_of_the_file():
    rows = np.arange(5_000)
    gates = {"T": rows < 500, "CD4": rows < 200, "CD69": rows < 8}
    events = np.random.default_rng(0).normal(0, 0.3, (5_000, 3))
    events += 4 * np.transpose([*gates.values()])
    model = cs.GateEnsemble().fit([cs.Sample(events, list(gates), gates)])
    assert model.parents_ == {"CD4": "T", "CD69": "CD4"}


@pytest.mark.parametrize("gain", [1 / 3, 1 / 2])
def test_an_edge_on_a_linear_scale_does_not_jump_over_the_negative_cells(gain):
    def sample(seed, gain=1.0):
        rng = np.random.default_rng(seed)
        positive = rng.random((6_000, 4)) < 0.4
        events = rng.normal(0, 100, (6_000, 4)) + positive * rng.lognormal(8.5, 0.4, (6_000, 4))
        return cs.Sample(events * [gain, 1, 1, 1], list("ABCD"), {"T": positive[:, 0]}, f"s{seed}")

    result = cs.GateEnsemble().fit([sample(0), sample(1)]).predict(new := sample(9, gain))
    assert result.masks["T"][~new.gate("T")].mean() < 0.01
    assert "drift" in {flag.kind for flag in result.flags["T"]}
