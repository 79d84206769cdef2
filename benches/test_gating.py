"""The default gating method beside the published one and LightGBM: accuracy, then speed.

A score is the mean F1 over left-out samples and populations. The default method fails if it falls
more than `SLACK` below its recorded figure.
"""

import time
from collections import Counter
from functools import partial

import numpy as np
import pytest

import cytosift as cs
from blobs import SHAPES, blob_sample, regated
from cytosift.datasets import challenge as design
from cytosift.gating.boundaries import alignment, density_prior, population, pruning
from cytosift.gating.boundaries import thresholds as placement
from cytosift.metrics import f_measure
from gating_data import (
    COHORTS,
    POPULATIONS,
    UNTOUCHED,
    cohort,
    few_files,
    folds,
    linear_ot,
    with_parents,
)
from lightgbm_baseline import BoostedTrees

BATCHES = [(name, column) for name, (_, column, _) in COHORTS.items()]
ROWS = [(n, by) for n, column in BATCHES for by in (None, column) if by or n != "CyTOF"]
SLACK = 0.02
# The figures of docs/benchmarks/gating.md.
RECORDED = {
    "HIPC by sample": 0.866,
    "HIPC by lab": 0.748,
    "FlowAtlas by sample": 0.765,
    "FlowAtlas by donor": 0.727,
    "OT by sample": 0.969,
    "OT by treatment": 0.969,
    "CyTOF by batch": 0.949,
    "Simulated": 0.860,
    "Untouched, HIPC": 0.919,
    "Untouched, FlowAtlas": 0.884,
    "Untouched, OT": 0.994,
    "Untouched, CyTOF": 0.934,
    "HIPC, 1 gated": 0.762,
    "HIPC, 2 gated": 0.782,
    "HIPC, 5 gated": 0.834,
    "HIPC, 10 gated": 0.865,
    "FlowAtlas, 1 gated": 0.460,
    "FlowAtlas, 2 gated": 0.464,
    "FlowAtlas, 5 gated": 0.594,
    "FlowAtlas, 10 gated": 0.712,
    "OT, 1 gated": 0.646,
    "OT, 2 gated": 0.813,
    "OT, 5 gated": 0.961,
    "OT, 10 gated": 0.965,
    "FlowAtlas with parents, 1 gated": 0.567,
    "FlowAtlas with parents, 2 gated": 0.648,
    "FlowAtlas with parents, 3 gated": 0.712,
    "OT with parents, 1 gated": 0.880,
    "OT with parents, 2 gated": 0.922,
    "OT with parents, 3 gated": 0.939,
}


def fitted(method, populations, training, memo=None):
    """A function from a sample to its masks."""
    if method == "LightGBM":
        return BoostedTrees(populations, threads=1).fit(training).masks
    model = cs.GateEnsemble(populations, method=method).fit(training, memo=memo)
    return partial(predicted, model)


def predicted(model, sample):
    return model.predict(sample).masks


def score(method, populations, splits):
    scores, memo = [], {}
    entries = {s: cs.Cohort([s]).entries[0] for split in splits for s in split[0]}
    for training, testing in splits:
        shared = training if method == "LightGBM" else [entries[s] for s in training]
        masks = fitted(method, populations, shared, memo)
        for sample, found in zip(testing, map(masks, testing), strict=True):
            scores += [f_measure(sample.gates[name], found[name]) for name in populations]
    return np.mean(scores)


def show(label, value):
    print(f"\n{label:56} {value:.3f}", end="")


def check(row, method, populations, splits):
    value = score(method, populations, splits)
    show(f"{row}, {method}", value)
    assert method != "default" or value >= RECORDED[row] - SLACK


@pytest.mark.parametrize("method", ["paper", "LightGBM", "default"])
@pytest.mark.parametrize(("name", "by"), ROWS)
def test_real_cohorts(name, by, method):
    check(f"{name} by {by or 'sample'}", method, POPULATIONS[name], folds(name, by))


@pytest.mark.parametrize("method", ["paper", "LightGBM", "default"])
def test_simulation(challenge, method):
    check("Simulated", method, design.POPULATIONS, [challenge])


@pytest.mark.parametrize("method", ["LightGBM", "default"])
@pytest.mark.parametrize(("name", "by"), BATCHES)
def test_untouched_populations(name, by, method):
    check(f"Untouched, {name}", method, UNTOUCHED[name], folds(name, by))


@pytest.mark.parametrize("method", ["LightGBM", "default"])
@pytest.mark.parametrize("size", [1, 2, 5, 10])
@pytest.mark.parametrize("name", ["HIPC", "FlowAtlas", "OT"])
def test_learning_curve(name, size, method):
    splits = few_files(cohort(name), POPULATIONS[name], size, draws=5)
    check(f"{name}, {size} gated", method, POPULATIONS[name], splits)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("name", ["FlowAtlas", "OT"])
def test_given_the_parents(name, size):
    splits = few_files(with_parents(name), POPULATIONS[name], size, draws=6)
    check(f"{name} with parents, {size} gated", "default", POPULATIONS[name], splits)


@pytest.mark.parametrize("gated", [[3], [5], [0, 1, 2, 3, 5]])
def test_another_gain(gated):
    """On each detector in turn, and on all but scatter together, against the unchanged file."""
    samples = linear_ot()
    model, new = cs.GateEnsemble(POPULATIONS["OT"]).fit([samples[i] for i in gated]), samples[4]
    before, outcomes = model.predict(new).counts["count"], Counter()
    for columns in [*range(len(new.markers)), slice(3, None)]:
        for gain in 1 / 3, 1 / 2, 2, 3:
            changed = cs.Sample(new.events.copy(), new.markers)
            changed.events[:, columns] *= gain
            changed.raw = True
            counts = model.predict(changed).counts
            near = (counts["count"] - before).abs() <= 0.25 * before
            outcomes.update(
                np.where(
                    near, "within 25%", np.where(counts["review"] == "", "silent", "flagged")
                ).tolist()
            )
    print(f"\nOT from {len(gated)} gated, another gain: {dict(outcomes)}", end="")
    assert not outcomes["silent"]


def count_ranges(models, samples):
    counts = np.array([[m.predict(s).counts["count"] for s in samples] for m in models])
    return (np.ptp(counts, axis=0) / np.median(counts, axis=0).clip(1)).ravel()


def shuffled(sample, seed):
    rows = np.random.default_rng(seed).permutation(len(sample.events))
    gates = {name: mask[rows] for name, mask in sample.gates.items()}
    return cs.Sample(sample.events[rows], sample.markers, gates, sample.name)


def test_seeds():
    """The range of five counts over their median. Other orders of the events give other draws."""
    populations, by_seed, by_order = POPULATIONS["FlowAtlas"], [], []
    for training, testing in folds("FlowAtlas", "donor"):
        seeded = (cs.GateEnsemble(populations, random_state=s).fit(training) for s in range(5))
        orders = ([shuffled(sample, seed) for sample in training] for seed in range(5))
        by_seed.extend(count_ranges(seeded, testing))
        by_order.extend(
            count_ranges((cs.GateEnsemble(populations).fit(o) for o in orders), testing)
        )
    show("FlowAtlas, median range over five seeds", np.median(by_seed))
    show("FlowAtlas, median range over five orders of events", np.median(by_order))
    assert np.median(by_seed) < 0.05


ABLATIONS = {
    "drift": {(placement, "FOLLOWS"): np.zeros(2), (placement, "FOLLOWS_SD"): 0.0},
    "warps": {(alignment.Alignment, "of"): lambda *_: alignment.Alignment()},
    "neighbours": {(placement, "DIVISIONS"): np.array([[1.0, 0, 0]])},
    "the density prior": {(density_prior.DensityPrior, "refine"): lambda self, _, *cuts: cuts},
    "pruning": {(pruning, "LEAST_WORTH"): -np.inf},
    "SVMs": {(population, "EXPLAINED"): np.inf},
}


@pytest.mark.parametrize("part", ABLATIONS)
def test_ablation(monkeypatch, part):
    for (owner, attribute), value in ABLATIONS[part].items():
        monkeypatch.setattr(owner, attribute, value)
    for name, by in [("HIPC", None), ("HIPC", "lab"), ("FlowAtlas", "donor"), ("CyTOF", "batch")]:
        value = score("default", POPULATIONS[name], folds(name, by))
        show(f"Without {part}, {name} by {by or 'sample'}", value)


@pytest.mark.parametrize("svms", [True, False])
def test_curved_gates(monkeypatch, svms):
    """Simulated gates that no few straight edges bound."""
    if not svms:
        monkeypatch.setattr(population, "EXPLAINED", np.inf)
    samples = [regated(blob_sample(seed), **SHAPES) for seed in range(6)]
    # Without SVMs a ring cannot be reproduced, and training stops.
    for shape in ("disc", "ring", "oblique") if svms else ("disc", "oblique"):
        value = score("default", [shape], [(samples[:3], samples[3:])])
        show(f"{shape}, {'with' if svms else 'without'} SVMs", value)
        assert value > 0.93 or not svms


def seconds_each(masks, samples):
    masks(samples[0])
    start = time.perf_counter()
    for sample in samples:
        masks(sample)
    return (time.perf_counter() - start) / len(samples)


def counted(model, sample):
    return model.predict(sample).count_rows()


@pytest.mark.parametrize("name", ["Simulated", *COHORTS])
def test_prediction_speed(request, name):
    if name == "Simulated":
        (training, testing), populations = request.getfixturevalue("challenge"), design.POPULATIONS
    else:
        training, testing, populations = cohort(name), 5 * cohort(name), POPULATIONS[name]
    model, trees = cs.GateEnsemble(populations).fit(training), BoostedTrees(populations)
    ours = []
    for model.n_jobs in (2, 1):
        ours.append(seconds_each(partial(predicted, model), testing))
    model.n_jobs = 2
    reviewed = seconds_each(partial(counted, model), testing)
    theirs = seconds_each(trees.fit(training).masks, testing)
    print(
        f"\n{name}: {1e3 * ours[0]:.1f} ms a sample ({1e3 * ours[1]:.1f} on one thread, "
        f"{1e3 * reviewed:.1f} with intervals and flags), "
        f"LightGBM {1e3 * theirs:.1f} ms: {theirs / ours[0]:.1f}x"
    )


@pytest.mark.parametrize("name", COHORTS)
def test_validation_speed(name):
    start = time.perf_counter()
    cs.cross_validate(cs.GateEnsemble(POPULATIONS[name], n_jobs=2), cohort(name))
    print(f"\n{name}: leave-one-sample-out takes {time.perf_counter() - start:.1f} s")
