"""Moved gates beside copied ones: docs/benchmarks/moved-gates.md."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import flowkit
import numpy as np
import openreadout
import pandas as pd
import pytest

import cytosift as cs
import drawn_data as data
from processes import python
from timing import show

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")

COHORTS = {"FlowAtlas": data.flowatlas, "HIPC": data.hipc, "OT": data.ot}
# Cohort, gated files and planted drift: the F1 that was recorded on all populations, and the rare.
ROWS = {
    ("FlowAtlas", 1, False): (0.890, 0.808),
    ("FlowAtlas", 2, False): (0.881, 0.812),
    ("FlowAtlas", 5, False): (0.909, 0.855),
    ("FlowAtlas", "donor", False): (0.912, 0.873),
    ("HIPC", 1, False): (0.893, 0.639),
    ("HIPC", 5, False): (0.926, 0.706),
    ("OT", 1, False): (0.999, 0.998),
    ("FlowAtlas", 5, True): (0.850, 0.746),
    ("OT", 1, True): (0.940, 0.798),
}
CHOICES = 12
CD69 = ["CD69+ CD4 T Cells", "CD69+ CD8 T Cells"]
MEMORY = """
import resource, sys, cytosift as cs
model, _ = cs.load(sys.argv[1]), cs.read
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
masks = model.predict(cs.read(sys.argv[2])).masks
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(1024 * int(peak.split()[1]) - before)
"""


def splits(samples, gated):
    """Every file alone, every donor left out, or random choices of so many files."""
    if gated == "donor":
        donors = dict.fromkeys(sample.metadata["donor"] for sample in samples)
        return [[s for s in samples if s.metadata["donor"] != donor] for donor in donors]
    if gated == 1:
        return [[sample] for sample in samples]
    # Another seed than the one that the constants were tuned with.
    rng = np.random.default_rng(100)
    return [[samples[i] for i in rng.permutation(len(samples))[:gated]] for _ in range(CHOICES)]


@cache
def outcomes(cohort, gated, drift):
    """A row per held-out file and population that the model counts there."""
    samples, rows = COHORTS[cohort](), []
    for number, training in enumerate(splits(samples, gated)):
        moved = cs.GateEnsemble().fit(training)
        nearest, first = (
            cs.GateEnsemble(method="copy").fit(own) for own in (training, training[:1])
        )
        for i, sample in enumerate(samples):
            if sample in training or (gated == 1 and not has_every_marker(moved, sample)):
                continue
            new = data.drifted(sample, [number, i]) if drift else sample
            ours, *copies = (model.predict(new) for model in (moved, nearest, first))
            for row in ours.count_rows():
                if not sample.gated(name := row["population"]):
                    continue
                truth = sample.gate(name)
                scores = [
                    f1(truth, r.masks[name]) if name in r.masks else np.nan for r in (ours, *copies)
                ]
                kinds = {flag.kind for flag in ours.flags[name]}
                row |= {"true": truth.sum(), "share": truth.mean(), "kinds": kinds}
                rows.append(row | dict(zip(["ours", "nearest", "copy"], scores, strict=True)))
            rows += [{"population": name} for name in ours.left_out if sample.gated(name)]
    return pd.DataFrame(rows)


def has_every_marker(model, sample):
    result = model.predict(sample)
    return not result.left_out and not any(
        flag.kind == "missing_marker" for flags in result.flags.values() for flag in flags
    )


def f1(truth, called):
    return 2 * (truth & called).sum() / (truth.sum() + called.sum()) if truth.any() else np.nan


@pytest.mark.parametrize("row", ROWS, ids=lambda row: "-".join(map(str, row)))
def test_accuracy(row):
    table = outcomes(*row)
    rare = table.groupby("population")["share"].transform("mean") < 0.01
    both = [
        table[["copy", "nearest", "ours"]].mean(),
        table[rare][["copy", "nearest", "ours"]].mean(),
    ]
    cells = (f"{name} {both[0][name]:.3f}/{both[1][name]:.3f}" for name in both[0].index)
    print(f"\n{row}: {', '.join(cells)}; left out {table['count'].isna().mean():.1%}")
    for scores, recorded in zip(both, ROWS[row], strict=True):
        assert scores["ours"] > recorded - 0.01


def test_flags_and_intervals():
    tables = {row: outcomes(*row).dropna(subset="count") for row in ROWS if not row[2]}
    tables["all"] = pd.concat(tables.values())
    for row, table in tables.items():
        covered = table["true"].between(table["low"], table["high"]).mean()
        large = table[table["true"] >= 30]
        fold = np.exp(np.abs(np.log(large["count"].clip(0.1) / large["true"])))
        flagged = large["review"] != ""
        bad, good = flagged[fold > 2], flagged[(large["count"] / large["true"] - 1).abs() <= 0.2]
        print(
            f"\n{row}: intervals cover {covered:.1%}; flagged: {bad.sum()} of {len(bad)} that are "
            f"twofold off, and {good.mean():.1%} of {len(good)} that are within 20%",
            end="",
        )
    assert 0.85 <= covered <= 0.95


def test_a_response_is_not_taken_for_a_gain():
    table = outcomes("OT", 1, False)
    table = table[table["population"].isin(CD69) & (table["true"] >= 20)]
    ratios = table["count"] / table["true"]
    print(
        f"\n{len(ratios)} CD69+ counts, from {ratios.min():.2f} to {ratios.max():.2f} of the manual"
    )
    assert ratios.between(0.5, 2, inclusive="neither").all()


@pytest.mark.parametrize("gated", [1, 3])
def test_a_changed_gain_is_followed_or_flagged(gated):
    samples = data.ot()
    model, verdicts = cs.GateEnsemble().fit(samples[3 : 3 + gated]), []
    for sample in samples[7], samples[11], samples[14]:
        for columns in [*range(len(sample.markers)), slice(None)]:
            for gain in 1 / 3, 1 / 2, 2, 3:
                events = sample.events.copy()
                events[:, columns] *= gain
                result = model.predict(data.with_events(sample, events))
                for name in CD69:
                    near = abs(result.packed.counts[name] / sample.gate(name).sum() - 1) <= 0.25
                    verdicts.append(
                        "followed" if near else "flagged" if result.flags[name] else "silent"
                    )
    print(f"\nfrom {gated}: {pd.Series(verdicts).value_counts().to_dict()}")
    assert "silent" not in verdicts


def resized(sample, events):
    """So many of its events, drawn again with a little noise, and without its gates."""
    rng = np.random.default_rng(0)
    values = sample.events[rng.integers(len(sample.events), size=events)]
    values *= rng.normal(1, 0.01, (events, 1)).astype(np.float32)
    return cs.Sample.from_header(replace(sample.header, gate_tree=None), values)


def test_speed(tmp_path):
    samples = data.flowatlas()
    source = max(samples, key=lambda sample: len(sample.events))
    model = cs.GateEnsemble().fit([s for s in samples if s is not source][::3])
    assert len(model.training_samples_) == 5 and len(model.predict(source).populations) >= 24
    file, workspace = str(tmp_path / "large.fcs"), str(tmp_path / "large.wsp")
    cs.write_fcs(file, resized(source, 1_000_000))
    cs.write_workspace(workspace, [cs.read(file)], [source.gate_tree])
    model.save(tmp_path / "model")
    theirs = flowkit.Workspace(workspace, fcs_samples=file)
    strategy = theirs.get_gating_strategy(theirs.get_sample_ids()[0])

    def ours():
        return model.predict(cs.read(file)).masks

    small = resized(source, 20_000)
    jobs = {
        "a million events, file to masks": (
            ours,
            "FlowKit",
            lambda: strategy.gate_sample(flowkit.Sample(file)),
        ),
        "the same": (
            ours,
            "openreadout",
            lambda: openreadout.analyze(file, "gate", workspace=workspace),
        ),
    }
    for name, work in (
        ("masks", lambda r: r.masks),
        ("flags and intervals too", lambda r: r.count_rows()),
    ):
        jobs[f"20,000 events, {name}"] = (
            lambda work=work: work(model.predict(small)),
            "the drawn gates, unmoved, by cytosift",
            lambda: source.gate_tree.apply(small),
        )
    show("24 gates from five gated files", jobs)
    used = float(python("-c", MEMORY, tmp_path / "model", file).output)
    print(f"  memory: {used / Path(file).stat().st_size:.2f} times the file")
