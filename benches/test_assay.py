"""From FCS files to responders: accuracy beside copied gates, and the memory of subsets."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cytosift as cs
from cytosift import gates
from cytosift.datasets import cytokine_tube, write_cytokine_study
from cytosift.datasets.cytokines import EVENTS, TUBES
from processes import command
from reference_data import shared

DONORS = 40
OPTIONS = {"together": "donor", "control": "stimulation=control", "combine": "IFNg,IL2,TNFa"}


def any_cytokine(responses, planted):
    """The rows of the donors who were not gated, with the planted response."""
    rows = responses[responses["population"].str.contains("/any of ")].query("donor != 'D01'")
    keys = zip(rows["sample"], rows["population"].str.split("/").str[-2], strict=True)
    return rows.assign(planted=[planted[sample][lineage] for sample, lineage in keys])


def with_own_gates(seed):
    """What a person gets by gating every donor."""
    rows = []
    for donor in range(1, DONORS + 1):
        for sample in (cytokine_tube(donor, tube, seed).sample for tube in TUBES):
            tree = cs.assay.combine(sample.gate_tree, OPTIONS["combine"])
            counts = {name: np.count_nonzero(mask) for name, mask in tree.apply(sample).items()}
            for name, count in counts.items():
                row = {"sample": sample.name, "population": name, "count": count, "events": EVENTS}
                rows.append(row | {"parent_count": counts.get(tree.parents.get(name))})
                rows[-1] |= sample.metadata
    return cs.assay.responses(pd.DataFrame(rows), OPTIONS["control"], OPTIONS["together"])


def summary(rows):
    peptide = rows.query("stimulation == 'peptide'")
    kinds = {
        "0.05% or more": "planted >= 0.05",
        "less": "0 < planted < 0.05",
        "none": "planted == 0",
    }
    called = {kind: peptide.query(query)["responder"] for kind, query in kinds.items()}
    found = {kind: f"{calls.sum()} of {len(calls)}" for kind, calls in called.items()}
    for name, part in ("peptide", peptide), ("SEB", rows.query("stimulation == 'SEB'")):
        ratios = (part["net_percent"] / part["planted"])[part["planted"] >= 0.1]
        found[f"{name}, net / planted"] = "{:.2f} ({:.2f} to {:.2f})".format(
            *ratios.quantile([0.5, 0, 1])
        )
    return found, called["0.05% or more"].mean(), called["none"].mean()


@pytest.mark.parametrize("seed", [0, 1])
def test_responders_from_one_gated_donor(tmp_path, seed):
    study = write_cytokine_study(tmp_path / "study", DONORS, EVENTS, seed)
    tubes = (cytokine_tube(d, t, seed, 100) for d in range(1, DONORS + 1) for t in TUBES)
    planted = {tube.sample.name: tube.responses for tube in tubes}
    responses = {"each donor's own gates": with_own_gates(seed)}
    for method in "copy", "default":
        model = cs.GateEnsemble(method=method).fit(cs.Cohort.open(study.training))
        run = cs.run_predict(model, study.new, tmp_path / method, report=False, **OPTIONS)
        responses[method] = run.responses
    found = {name: summary(any_cytokine(rows, planted)) for name, rows in responses.items()}
    print(f"\nSeed {seed}: responses called")
    print(pd.DataFrame({name: row for name, (row, *_) in found.items()}).T.to_string())

    ours = responses["default"].dropna(subset="p_value")
    a, n, c, m = (ours[f"{k}count"] for k in ("", "parent_", "control_", "control_parent_"))
    p_values = stats.hypergeom.sf(a - 1, n + m, a + c, n)
    np.testing.assert_allclose(ours["p_value"], p_values, rtol=1e-6, atol=1e-300)
    q_values = stats.false_discovery_control(p_values)
    np.testing.assert_allclose(ours["q_value"], q_values, rtol=1e-6, atol=1e-290)
    _, sensitivity, false_calls = found["default"]
    assert sensitivity >= 0.95 and false_calls <= 0.05


def ot_tree(folder, sample):
    """The author's gates, from the template. Each logicle axis is fitted to the stored values."""
    spillover, raw = sample.spillover, pd.DataFrame(sample.events, columns=sample.channels)
    dyes = list(spillover.channels)
    compensated = (raw[dyes] @ np.linalg.inv(spillover.matrix)).set_axis(dyes, axis=1)
    stored = pd.read_parquet(folder / "Activation_01.parquet")
    markers = pd.read_csv(folder / "raw/Activation-Experiment-Markers.csv", index_col=0)["Marker"]

    def axis(detector):
        """The dimension, and the template's units per length of the axis."""
        if detector not in dyes:
            return gates.Dimension(detector, detector), 262_144
        values, positions = compensated[detector][:2_000], stored[markers[detector]][:2_000] / 4.5

        def error(width):
            return np.abs(gates.Logicle(width=width).forward(values) - positions).mean()

        best = optimize.minimize_scalar(error, bounds=(0, 2.2))
        assert best.fun < 1e-3
        scale = gates.Logicle(width=float(best.x))
        return gates.Dimension(detector, detector, spillover, scale), 4.5

    drawn = {}
    for row in pd.read_csv(folder / "raw/Activation-gatingTemplate.csv").itertuples():
        path = (*(drawn[row.parent].path if row.parent in drawn else ()), row.alias)
        if row.gating_method == "boolGate":
            outside = gates.Boolean("and", complements=(drawn[row.gating_args[1:]].path,))
            drawn[row.alias] = gates.Gate(row.alias, path, (), outside)
        else:
            dimensions, units = zip(*map(axis, row.dims.split(",")), strict=True)
            shape = ot_shape(row.gating_args, dimensions, units[0])
            drawn[row.alias] = gates.Gate(row.alias, path, dimensions, shape)
    return gates.GateTree(drawn.values())


def ot_shape(text, dimensions, unit):
    """The template holds R code, in which only coordinates have a decimal point."""
    numbers = np.array(re.findall(r"-?\d+\.\d+", text), float) / unit

    def values(positions):
        pairs = zip(dimensions, positions, strict=True)
        return [dimension.transform.inverse(own).tolist() for dimension, own in pairs]

    if "polygonGate" in text:
        return gates.Polygon(tuple(zip(*values(numbers.reshape(2, -1)), strict=True)))
    if "rectangleGate" in text:
        return gates.Rectangle(tuple(map(tuple, values(numbers.reshape(2, 2).T))))
    covariance = (numbers[2:] / unit).reshape(2, 2).tolist()
    return gates.Ellipse(tuple(values(numbers[:2])), tuple(map(tuple, covariance)))


def test_the_dose_response_of_real_t_cells(tmp_path):
    folder, wanted = shared("data/ot_activation"), ["CD69+ CD4 T Cells", "CD69+ CD8 T Cells"]
    design = pd.read_csv(folder / "samples.csv")[["sample", "treatment", "ova"]]
    files = [folder / f"raw/{name.replace('_0', '_')}.fcs" for name in design["sample"]]
    design = design.assign(file=files)[[file.exists() for file in files]]
    design.to_csv(tmp_path / "sheet.csv", index=False)
    control = cs.read(files[0])
    tree = ot_tree(folder, control)
    cohort = cs.Cohort.open(tmp_path / "sheet.csv")
    manual = {sample.name: tree.apply(sample) for sample in cohort}
    # The author's own labels show that the template has been read rightly.
    labels = pd.read_parquet(folder / "Activation_07.parquet")["label"]
    assert all(cs.metrics.f_measure(labels == p, manual["Activation_07"][p]) > 0.98 for p in wanted)

    for gated in "Activation_01", "Activation_07":
        workspace = tmp_path / f"{gated}.wsp"
        cs.write_workspace(workspace, cohort[gated], tree)
        model = cs.GateEnsemble().fit(cs.Cohort.open(workspace))
        run = cs.run_predict(model, cohort, tmp_path / gated, control="ova=0", report=False)
        rows = run.responses.query("population in @wanted").sort_values(["population", "sample"])
        rows["manual"] = [manual[r.sample][r.population].sum() for r in rows.itertuples()]
        columns = ["population", "treatment", "ova", "manual", "count", "net_percent", "q_value"]
        print(f"\nOT from {gated}\n{rows[columns].to_string(index=False)}")
        for _, doses in rows.query("treatment == 'Stim-A'").groupby("population"):
            assert doses["net_percent"].is_monotonic_increasing and doses["responder"].iloc[-1]


def test_the_memory_of_256_subsets(tmp_path):
    """Eight gates on a file of twelve channels: the fewer channels, the harder the limit."""
    markers = ["FSC-A", "SSC-A", "CD3", "CD4", *(f"C{j}" for j in range(8))]
    for name, events in ("small", 20_000), ("large", 2_000_000):
        values = np.random.default_rng(0).lognormal(6, 1, (events, len(markers)))
        cs.write_fcs(tmp_path / f"{name}.fcs", cs.Sample(values, markers))
    bright = gates.Rectangle(((1_000, np.inf),))
    axes = {m: gates.Dimension(m, m, None, gates.Biex()) for m in markers[4:]}
    tree = gates.GateTree(gates.Gate(m, (m,), (axis,), bright) for m, axis in axes.items())
    cs.write_workspace(tmp_path / "gates.wsp", tmp_path / "small.fcs", tree)
    cs.run_train(cs.GateEnsemble(), tmp_path / "gates.wsp", tmp_path / "model")

    def peak(name, *options):
        model, file, out = (tmp_path / n for n in ("model", f"{name}.fcs", f"{name}{len(options)}"))
        return command("predict", model, file, "--out", out, *options).peak

    size, idle = (tmp_path / "large.fcs").stat().st_size, peak("small")
    plain = (peak("large") - idle) / size
    subsets = (peak("large", "--combine", ",".join(axes)) - idle) / size
    print(
        f"\nMemory, in sizes of the file: {plain:.2f} for 8 gates, {subsets:.2f} with 256 subsets"
    )
    assert subsets <= 2
