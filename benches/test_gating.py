"""The default gating method beside the published one and LightGBM: accuracy, then speed.

A score is the mean F1 over left-out samples and populations, and then over three seeds.
"""

import time
from functools import partial

import numpy as np
import pytest

import cytosift as cs
from blobs import SHAPES, blob_sample, regated
from cytosift.datasets import challenge as design
from cytosift.gating.boundaries import density_prior, population
from cytosift.gating.boundaries import thresholds as placement
from cytosift.metrics import f_measure
from gating_data import COHORTS, POPULATIONS, UNTOUCHED, cohort, folds
from lightgbm_baseline import BoostedTrees

SEEDS = range(3)
BATCHES = [(name, column) for name, (_, column, _) in COHORTS.items()]
ROWS = [(n, by) for n, column in BATCHES for by in (None, column) if by or n != "CyTOF"]


def fitted(method, populations, seed, training, memo=None):
    """A function from a sample to its masks."""
    if method == "LightGBM":
        return BoostedTrees(populations, seed, threads=1).fit(training).masks
    model = cs.GateEnsemble(populations, method=method, random_state=seed).fit(training, memo=memo)
    return lambda sample: model.predict(sample).masks


def score(method, populations, splits, seed):
    scores, memo = [], {}
    entries = {s: cs.Cohort([s]).entries[0] for split in splits for s in split[0]}
    for training, testing in splits:
        shared = training if method == "LightGBM" else [entries[s] for s in training]
        masks = fitted(method, populations, seed, shared, memo)
        for sample, found in zip(testing, map(masks, testing), strict=True):
            scores += [f_measure(sample.gates[name], found[name]) for name in populations]
    return np.mean(scores)


def show(label, scores):
    print(f"\n{label:48} {np.mean(scores):.3f}  ({min(scores):.3f} to {max(scores):.3f})", end="")


@pytest.mark.parametrize("method", ["paper", "LightGBM", "default"])
@pytest.mark.parametrize(("name", "by"), ROWS)
def test_real_cohorts(name, by, method):
    scores = [score(method, POPULATIONS[name], folds(name, by), seed) for seed in SEEDS]
    show(f"{name} by {by or 'sample'}, {method}", scores)


@pytest.mark.parametrize("method", ["paper", "LightGBM", "default"])
def test_simulation(challenge, method):
    show(f"Simulated, {method}", [score(method, design.POPULATIONS, [challenge], s) for s in SEEDS])


@pytest.mark.parametrize("method", ["LightGBM", "default"])
@pytest.mark.parametrize(("name", "by"), BATCHES)
def test_untouched_populations(name, by, method):
    scores = [score(method, UNTOUCHED[name], folds(name, by), seed) for seed in SEEDS]
    show(f"Untouched, {name} by {by}, {method}", scores)


@pytest.mark.parametrize("method", ["LightGBM", "default"])
@pytest.mark.parametrize("name", ["HIPC", "FlowAtlas", "OT"])
def test_learning_curve(name, method):
    """Five draws of gated files that hold every population; the other files are scored."""
    samples, populations = cohort(name), POPULATIONS[name]
    for size in (1, 2, 5, 10):
        random, scores = np.random.default_rng(size), []
        while len(scores) < 5:
            order = [samples[i] for i in random.permutation(len(samples))]
            if all(any(s.gates[p].any() for s in order[:size]) for p in populations):
                splits = [(order[:size], order[size:])]
                scores.append(score(method, populations, splits, len(scores)))
        show(f"{name}, {size} gated, {method}", scores)


@pytest.mark.parametrize(("name", "by"), BATCHES)
def test_prefilter(name, by):
    kept, true, shares = 0, 0, []
    for training, testing in folds(name, by):
        model = cs.GateEnsemble(POPULATIONS[name]).fit(training)
        for sample in testing:
            for gate, calls in model.predict(sample).calls.items():
                kept += sample.gates[gate][calls.rows].sum()
                true += sample.gates[gate].sum()
                shares.append(len(calls.rows) / len(sample.events))
    print(f"\n{name} by {by}: keeps {kept / true:.2%} of true events, {np.mean(shares):.0%} of all")


ABLATIONS = {
    "drift": {(placement, "FOLLOWS"): np.zeros(2), (placement, "FOLLOWS_DOUBT"): 0.0},
    "neighbours": {(placement, "DIVISIONS"): np.array([[1.0, 0, 0]])},
    "clearance": {(density_prior.DensityPrior, "refine"): lambda self, _, *cuts: cuts},
    "SVMs": {(population, "EXPLAINED"): np.inf},
}


@pytest.mark.parametrize("part", ABLATIONS)
def test_ablation(monkeypatch, part):
    for (owner, attribute), value in ABLATIONS[part].items():
        monkeypatch.setattr(owner, attribute, value)
    for name, by in [("HIPC", None), ("HIPC", "lab"), ("FlowAtlas", "donor"), ("CyTOF", "batch")]:
        scores = [score("default", POPULATIONS[name], folds(name, by), seed) for seed in SEEDS]
        show(f"Without {part}, {name} by {by or 'sample'}", scores)


@pytest.mark.parametrize("svms", [True, False])
def test_curved_gates(monkeypatch, svms):
    """Simulated gates that no few straight edges bound."""
    if not svms:
        monkeypatch.setattr(population, "EXPLAINED", np.inf)
    samples = [regated(blob_sample(seed), **SHAPES) for seed in range(6)]
    for shape in ("disc", "ring", "oblique"):
        scores = [score("default", [shape], [(samples[:3], samples[3:])], s) for s in SEEDS]
        show(f"{shape}, {'with' if svms else 'without'} SVMs", scores)


def seconds_each(masks, samples):
    masks(samples[0])
    start = time.perf_counter()
    for sample in samples:
        masks(sample)
    return (time.perf_counter() - start) / len(samples)


def predicted(model, sample):
    return model.predict(sample).masks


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
    theirs = seconds_each(trees.fit(training).masks, testing)
    print(
        f"\n{name}: {1e3 * ours[0]:.1f} ms a sample ({1e3 * ours[1]:.1f} on one thread), "
        f"LightGBM {1e3 * theirs:.1f} ms: {theirs / ours[0]:.1f}x"
    )


@pytest.mark.parametrize("name", COHORTS)
def test_validation_speed(name):
    start = time.perf_counter()
    cs.cross_validate(cs.GateEnsemble(POPULATIONS[name], n_jobs=2), cohort(name))
    print(f"\n{name}: leave-one-sample-out takes {time.perf_counter() - start:.1f} s")
