"""Parents that are inferred from labels."""

import numpy as np

import cytosift as cs


def test_a_few_cells_are_nested_in_their_lineage_and_not_in_another_response():
    rows = np.arange(5_000)
    gates = {"CD4": rows < 2_000, "IFNg": rows < 120, "IL2": rows < 8}
    events = np.random.default_rng(0).normal(0, 0.3, (5_000, 3)) + 4 * np.transpose(
        [*gates.values()]
    )
    model = cs.GateEnsemble().fit([cs.Sample(events, list(gates), gates)])
    assert model.parents_ == {"IFNg": "CD4", "IL2": "CD4"}
