"""The functions of drawn gates and of assays, on small and large inputs, beside a peer."""

import io
from functools import partial
from itertools import product

import flowkit
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytosift as cs
from timing import show
from tubes import drawn_tube

# Events, markers and gates.
SIZES = [(500, 4, 4), (100_000, 12, 12), (1_000_000, 30, 30)]

pytestmark = pytest.mark.filterwarnings("ignore")


def all_subsets(masks):
    sides = product(*((mask, ~mask) for mask in masks))
    return [np.logical_and.reduce(chosen) for chosen in sides]


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_drawn_gates(size, tmp_path):
    """FlowKit cannot move a gate, so it applies each file's own."""
    sample, *gated = (
        drawn_tube(s, min(size[0], 100_000) if s else size[0], *size[1:]) for s in range(4)
    )
    file, workspace, tree = tmp_path / "a.fcs", tmp_path / "a.wsp", sample.gate_tree
    cs.write_fcs(file, sample)
    cs.write_workspace(workspace, file, tree)
    theirs = flowkit.Workspace(str(workspace), fcs_samples=str(file))
    strategy = theirs.get_gating_strategy(theirs.get_sample_ids()[0])
    copies = [flowkit.Sample(s.events, "copy", channel_labels=s.markers) for s in (sample, *gated)]
    model, siblings = cs.GateEnsemble().fit(gated), ["p0", "p1", "p2", "p3"]
    result, scale = model.predict(sample), tree["p0"].dimensions[0].transform
    values = sample.events[:, 0].astype(float)

    def by_flowkit(*samples):
        return "FlowKit", lambda: [strategy.gate_sample(copy) for copy in samples]

    jobs = {
        "GateTree.apply": (partial(tree.apply, sample), *by_flowkit(copies[0])),
        "GateEnsemble.fit": (partial(cs.GateEnsemble().fit, gated), *by_flowkit(*copies[1:])),
        "GateEnsemble.predict": (lambda: model.predict(sample).masks, *by_flowkit(copies[0])),
        "  with counts and flags": (lambda: model.predict(sample).counts, *by_flowkit(copies[0])),
        "shared_gates": (partial(model.shared_gates, [sample, *gated]), *by_flowkit(*copies)),
        "cross_validate": (
            partial(cs.cross_validate, model, [sample, *gated]),
            *by_flowkit(*copies),
        ),
        "Biex.forward": (
            partial(scale.forward, values),
            "FlowKit",
            partial(flowkit.transforms.WSPBiexTransform().apply, values),
        ),
        "subsets of four gates": (
            lambda: (
                result.with_gates(cs.assay.subset_gates(result.gate_tree, siblings), sample).packed
            ),
            "NumPy",
            partial(all_subsets, [sample.gates[name] for name in siblings]),
        ),
        "write_gating_ml": (
            partial(cs.write_gating_ml, tmp_path / "a.xml", sample),
            "FlowKit, to memory",
            lambda: flowkit.export_gatingml(portable, io.BytesIO()),
        ),
    }
    cs.write_gating_ml(tmp_path / "a.xml", sample)
    portable = flowkit.parse_gating_xml(str(tmp_path / "a.xml"))
    show("{:,} events x {}, {} drawn gates".format(*size), jobs)


def fisher_tests(counts):
    controls = counts[counts["tube"] == 0].set_index(["donor", "population"])
    rows = counts[counts["tube"] > 0].join(controls, ["donor", "population"], rsuffix="_0")
    a, n, c, m = (rows[name] for name in ("count", "parent_count", "count_0", "parent_count_0"))
    return stats.false_discovery_control(stats.hypergeom.sf(a - 1, n + m, a + c, n))


@pytest.mark.parametrize("donors", [2, 200])
def test_assay_tables(donors):
    levels = {"donor": range(donors), "tube": range(3), "population": [f"p{p}" for p in range(30)]}
    counts = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    counts["sample"] = counts["donor"].astype(str) + "_" + counts["tube"].astype(str)
    counts["count"] = np.random.default_rng(0).poisson(20 + 30 * counts["tube"])
    counts = counts.assign(events=200_000, parent_count=50_000)
    counts["percent_of_parent"] = counts["count"] / 500
    jobs = {
        "assay.responses": (
            partial(cs.assay.responses, counts, "tube=0", "donor"),
            "SciPy, p and q only",
            partial(fisher_tests, counts),
        ),
        "assay.table": (
            partial(cs.assay.table, counts),
            "pandas",
            partial(
                counts.pivot,
                index="sample",
                columns="population",
                values=["count", "percent_of_parent"],
            ),
        ),
    }
    show(f"{len(counts):,} counts", jobs)
