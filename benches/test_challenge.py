"""The whole simulated challenge (202 + 203 samples), beside the NumPy and scikit-learn baseline.

The baseline would take most of an hour, so each of its stages is timed on a few samples and scaled.
"""

import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import sklearn.svm  # noqa: F401  (neither side is timed while it imports)
from threadpoolctl import threadpool_limits

import cytosift as cs
import paper_baseline as baseline
from cytosift import _core
from cytosift.gating.qiu2015 import method as paper
from cytosift.metrics import bootstrap_interval, f_measure, same_group_auc

# Each stage of the baseline, and the function that does the same job here.
STAGES = {
    "downsampling": (paper.Summary, "of"),
    "equation 5": (_core, "least_divergent"),
    "prefilter and SVM": (paper, "fit_members"),
    "prediction": (paper, "vote"),
}


@contextmanager
def timed(seconds, stage, scale=1):
    start = time.perf_counter()
    yield
    seconds[stage] += scale * (time.perf_counter() - start)


def events_in(samples):
    return sum(len(sample.events) for sample in samples)


@pytest.fixture(scope="module")
def baseline_seconds(challenge):
    # The baseline's matrices are so small that a second BLAS thread slows it down.
    with threadpool_limits(1):
        return time_baseline(*challenge)


def time_baseline(training, testing):
    # A member's cost follows its rare events, so these span the range of their numbers.
    ordered = sorted(training, key=lambda s: sum(gate.sum() for gate in s.gates.values()))
    few, new = ordered[12::25], testing[25::50]
    seconds = Counter()
    with timed(seconds, "downsampling", events_in(training + testing) / events_in(few)):
        summaries = [baseline.summarize(sample.events) for sample in few]
    with timed(seconds, "equation 5", len(training) * len(testing) / len(few) ** 2):
        for summary in summaries:
            baseline.nearest(summary, summaries)
    with timed(seconds, "prefilter and SVM", len(training) / len(few)):
        members = [
            baseline.Member.fit(sample.events, gate, summary.sigma)
            for sample, summary in zip(few, summaries, strict=True)
            for gate in sample.gates.values()
            if gate.any()
        ]
    scale = baseline.NEIGHBORS / len(few) * events_in(testing) / events_in(new)
    with timed(seconds, "prediction", scale):
        for sample in new:
            baseline.vote(sample.events, members)
    return seconds


def run(challenge, **settings):
    """Train, and predict every test sample. Returns the rows that each population is called in."""
    training, testing = challenge
    model = cs.GateEnsemble(**settings).fit(training)
    results = (model.predict(sample) for sample in testing)
    return [{name: np.flatnonzero(mask) for name, mask in r.masks.items()} for r in results]


def mean_f(challenge, calls):
    scores = [
        np.mean(
            [
                f_measure(gate, np.bincount(rows[name], minlength=len(gate)))
                for name, gate in sample.gates.items()
            ]
        )
        for sample, rows in zip(challenge[1], calls, strict=True)
    ]
    low, high = bootstrap_interval(scores)
    print(f"\nF {np.mean(scores):.3f} ({low:.3f} to {high:.3f})")
    return np.mean(scores)


@pytest.mark.parametrize("threads", [2, 1])
@pytest.mark.parametrize("method", ["paper", "default"])
def test_whole_challenge(benchmark, monkeypatch, challenge, baseline_seconds, method, threads):
    seconds = Counter()
    # On two threads the stages overlap, and their times would not add up.
    if method == "paper" and threads == 1:
        for stage, (owner, name) in STAGES.items():
            monkeypatch.setattr(owner, name, timed(seconds, stage)(getattr(owner, name)))
    settings = {"method": method, "n_jobs": threads}
    calls = benchmark.pedantic(run, (challenge,), settings, rounds=1)
    seconds["total"] = benchmark.stats["mean"]
    score = mean_f(challenge, calls)
    for stage, ours in seconds.items():
        theirs = baseline_seconds.get(stage, baseline_seconds.total())
        benchmark.extra_info[stage] = {"seconds": ours, "scaled baseline seconds": theirs}
        print(f"{stage:18} {ours:6.1f} s, scaled baseline {theirs:5.0f} s: {theirs / ours:4.0f}x")
    assert score >= 0.64


def test_phase_two(benchmark, challenge):
    settings = {"method": "paper", "match": "lab", "n_jobs": 2}
    assert mean_f(challenge, benchmark.pedantic(run, (challenge,), settings, rounds=1)) >= 0.64


@pytest.mark.parametrize("method", ["paper", "default"])
def test_divergence_matrix(benchmark, challenge, method):
    training, testing = challenge
    settings = {"method": method, "n_jobs": 2}
    matrix = benchmark.pedantic(cs.hellinger_matrix, (testing, training), settings, rounds=1)
    labs = [[sample.metadata["lab"] for sample in half] for half in (testing, training)]
    area = same_group_auc(matrix, *labs)
    print(f"\nsame-lab AUC {area:.3f}")
    assert area >= 0.95
