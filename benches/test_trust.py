"""Intervals, detection limits, review flags, the audit and `suggest`, against held-out gates.

An error is 1 - F1, averaged over a sample's populations.
"""

import time
from functools import cache

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from cytosift.gating.review import Review
from cytosift.metrics import f_measure
from cytosift.qc.timing import Timeline
from faults import damaged, misgated
from gating_data import COHORTS, POPULATIONS, cohort, folds
from reference_data import shared

FEW = "1 to 3 gated"
ROWS = [(n, way) for n in ("HIPC", "FlowAtlas", "Simulated") for way in ("sample", "batch", FEW)]
ROWS += [("OT", "sample"), ("CyTOF", "batch")]


def few(training, testing, populations):
    random, splits = np.random.default_rng(0), []
    while len(splits) < 6:
        chosen = [training[i] for i in random.permutation(len(training))[: len(splits) % 3 + 1]]
        if all(any(s.gates[p].sum() >= 20 for s in chosen) for p in populations):
            rest = [testing[i] for i in random.permutation(len(testing))]
            splits.append((chosen, [s for s in rest if s not in chosen][:6]))
    return splits


def splits_of(name, left_out, request):
    """The populations, and the training and test samples of each fit."""
    if name != "Simulated":
        populations, samples = POPULATIONS[name], cohort(name)
        if left_out == FEW:
            return populations, few(samples, samples, populations)
        return populations, folds(name, COHORTS[name][1] if left_out == "batch" else None)
    training, testing = request.getfixturevalue("challenge")
    populations = list(training[0].gates)
    if left_out != "batch":
        return populations, few(training, testing, populations) if left_out == FEW else [
            (training, testing)
        ]
    thirds = [
        [[s for s in half if s.metadata["lab"] % 3 == k] for half in (training, testing)]
        for k in range(3)
    ]
    return populations, [
        ((thirds[k - 1][0] + thirds[k - 2][0])[::3], thirds[k][1][::3]) for k in range(3)
    ]


def scored(model, sample):
    result = model.predict(sample)
    gates = [(sample.gates[p], result.masks[p]) for p in result.populations]
    return result.counts.assign(
        true=[gate.sum() for gate, _ in gates], error=[1 - f_measure(*pair) for pair in gates]
    )


def held_out(name, left_out, method, request):
    """A row per sample, fault and population. Up to 40 samples of a fit are also damaged."""
    populations, splits = splits_of(name, left_out, request)
    random, memo, tables = np.random.default_rng(0), {}, []
    entry = cache(lambda sample: cs.Cohort([sample]).entries[0])
    for training, testing in splits:
        model = cs.GateEnsemble(populations, method=method).fit(map(entry, training), memo=memo)
        for i, sample in enumerate(testing):
            harmed = damaged(name, sample, random) if i % -(-len(testing) // 40) == 0 else []
            for fault, case in [("", sample), *harmed]:
                tables.append(scored(model, case).assign(fault=fault, case=len(tables)))
    return pd.concat(tables, ignore_index=True)


def show_intervals(rows):
    large = rows[rows["count"] >= 50]
    width = ((large["high"] - large["low"]) / large["count"]).median()
    covered = rows["true"].between(rows["low"], rows["high"]).mean()
    print(f"  intervals: {covered:.0%} of {len(rows)} covered; median width {width:.0%}")
    detected = rows["count"] >= rows["detection_limit"]
    condition = rows["condition"].astype(str)
    controls = (condition == "unstimulated") | condition.str.endswith("OVA 0")
    for kind, chosen in ("controls", controls), ("manual counts of 50 up", rows["true"] >= 50):
        if chosen.any():
            print(f"  detected, {kind}: {detected[chosen].sum()} of {chosen.sum()}")


def show_flags(rows):
    cases = rows.groupby("case").agg(
        fault=("fault", "first"), flagged=("review", any), error=("error", "mean")
    )
    for fault, some in [*cases.groupby("fault"), ("all together", cases)]:
        errors = [some["error"][some["flagged"] == side].mean() for side in (True, False)]
        print(
            f"  flagged, {fault or 'sound'}: {some['flagged'].sum()} of {len(some)}; "
            f"error {errors[0]:.2f}, against {errors[1]:.2f}"
        )
    sound = rows[rows["fault"] == ""]
    for reason in "swapped", "compensation", "far from", "too few", "uncertain", "another gain":
        if (hit := sound["review"].str.contains(reason)).any():
            errors = sound["error"][hit].mean(), sound["error"][~hit].mean()
            print(f"    sound rows, {reason!r}: {hit.sum()}; ", end="")
            print("error {:.2f}, against {:.2f}".format(*errors))


@pytest.mark.parametrize(("name", "left_out"), ROWS)
def test_default_method(name, left_out, request):
    rows = held_out(name, left_out, "default", request)
    print(f"\n{name}, {left_out}")
    sound = rows[rows["fault"] == ""]
    show_intervals(sound)
    show_flags(rows)
    assert sound["true"].between(sound["low"], sound["high"]).mean() > 0.7


@pytest.mark.parametrize("name", ["HIPC", "Simulated"])
def test_paper_method(name, request):
    print(f"\n{name}, sample, paper method")
    show_flags(held_out(name, "sample", "paper", request))


def raw_ot():
    """The OT samples that have FCS files: each file, and its gates."""
    files = {int(f.stem.split("_")[1]): f for f in shared("data/ot_activation/raw").glob("*.fcs")}
    numbered = {int(sample.name.split("_")[1]): sample for sample in cohort("OT")}
    return [(cs.read(files[number]), numbered[number].gates) for number in sorted(files)]


def test_real_spillover():
    path = shared("data/ot_activation/raw/Compensation-Spillover-Matrix.csv")
    spill = pd.read_csv(path, index_col=0)
    raw = [(f.events[:, [f.channels.index(c) for c in spill]], gates) for f, gates in raw_ot()]
    sound = [cs.Sample(x @ np.linalg.inv(spill), gates=gates) for x, gates in raw]
    flags = []
    for sample, (uncompensated, _) in zip(sound, raw, strict=True):
        others = [s for s in sound if s is not sample]
        model = cs.GateEnsemble(POPULATIONS["OT"], transform=150).fit(others)
        flags.append([any(model.predict(x).counts["review"]) for x in (sample, uncompensated)])
    print(f"\nOT files flagged of {len(raw)}, compensated and not: {np.sum(flags, axis=0)}")


def test_clogs():
    """Manual gates on real clocks, and then with a burst of half as many events again."""
    workspace = cs.Cohort.open(shared("data/flowatlas_tissue_t/raw/workspace.wsp"))
    files = [(s, s.gates) for e in workspace.entries if not e.problem for s in [e.load()]]
    random, sound, clogged = np.random.default_rng(0), [], []
    for sample, gates in files + raw_ot():
        timeline, events = Timeline.of(sample), len(sample.events)
        for rows in map(np.flatnonzero, gates.values()):
            sound.append(bool(timeline.bunched(rows)))
            if 30 <= len(rows) <= events / 25:
                burst = random.integers(events * 0.98) + random.permutation(events // 50)
                both = np.union1d(rows, burst[: len(rows) // 2])
                clogged.append(bool(timeline.bunched(both)))
    print(f"\nBunched: {sum(sound)} of {len(sound)} gates; {sum(clogged)} of {len(clogged)} bursts")


@pytest.mark.parametrize("name", ["HIPC", "Simulated"])
def test_audit(name, request):
    random, ranks = np.random.default_rng(0), []
    for trial in range(10):
        if name == "HIPC":
            samples, population = cohort(name), POPULATIONS[name][1 + trial % 2]
        else:
            training = request.getfixturevalue("challenge")[0]
            samples = [training[i] for i in random.permutation(len(training))[:10]]
            population = list(samples[0].gates)[trial % 2]
        bad = random.choice([i for i, s in enumerate(samples) if s.gates[population].sum() >= 50])
        planted = [*samples[:bad], misgated(samples[bad], population, trial), *samples[bad + 1 :]]
        audit = cs.cross_validate(cs.GateEnsemble([population]), planted).audit
        ranks.append(list(audit["sample"]).index(samples[bad].name) + 1)
    print(f"\n{name}, rank of each planted gate: {ranks}")


def test_known_odd_gate():
    audit = cs.cross_validate(cs.GateEnsemble(POPULATIONS["HIPC"]), cohort("HIPC")).audit
    print(f"\n{audit.head(3).round(2).to_string()}")


@pytest.mark.parametrize("name", ["HIPC", "Simulated"])
def test_suggest(name, request):
    if name == "Simulated":
        pool, testing = request.getfixturevalue("challenge")
        testing, populations = testing[::7], list(pool[0].gates)
    else:
        pool, testing, populations = cohort(name), cohort(name), POPULATIONS[name]

    @cache
    def f1(names):
        model = cs.GateEnsemble(populations).fit([s for s in pool if s.name in names])
        return 1 - np.mean([scored(model, s)["error"] for s in testing if s.name not in names])

    random, names = np.random.default_rng(1), [sample.name for sample in pool]
    drawn = [f1(frozenset(random.choice(names, 5, replace=False))) for _ in range(20)]
    chosen = [f1(frozenset(cs.suggest(pool, 5, random_state=seed)["sample"])) for seed in range(3)]
    print(f"\n{name}, F1 from 5 files: suggested {np.round(chosen, 3)}, ", end="")
    print(f"random {np.mean(drawn):.3f} (standard deviation {np.std(drawn):.3f})")


def test_cost(challenge, monkeypatch):
    """CPU time on one thread."""
    training, testing = challenge
    spent, learn = [], Review.of

    def timed(work, *arguments):
        start = time.process_time()
        result = work(*arguments)
        spent.append(time.process_time() - start)
        return result

    monkeypatch.setattr(Review, "of", lambda *given: timed(learn, *given))
    model = timed(cs.GateEnsemble(n_jobs=1).fit, training)
    print(f"\nReview: {spent[0]:.2f} s of {spent[1]:.2f} s of training; ", end="")
    for sample in testing[:30]:
        timed(timed(model.predict, sample).count_rows)
    print(f"{1e3 * np.median(spent[3::2]):.2f} ms after {1e3 * np.median(spent[2::2]):.1f} ms each")

    many = [cs.Sample(s.events[i * 1_500 :][:2_000]) for s in training[:200] for i in range(50)]
    timed(lambda: cs.suggest(many, 10, n_jobs=1))
    print(f"suggest, 10 of {len(many):,} samples of 2,000 events in memory: {spent[-1]:.1f} s")
