"""What a second thread gains in each large kernel."""

import cytosift as cs
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks
from timing import on_threads
from tubes import tube

ROUNDS = 3


def test_two_threads():
    sample = tube(0, 4_000_000, 12, 1)
    events, some = sample.events, sample.events[:1_000]
    model, clusters = cs.GateEnsemble().fit([sample]), cs.Floptics().fit(sample)
    population = model.groups_[0].method.populations[0]
    arcsinh = Preparation.plan([sample.header], transform=5)
    few = [tube(seed, 20_000, 12, 1) for seed in range(12)]
    landmarks = Landmarks.of([events], 0)
    kernels = {
        "transform": lambda: arcsinh.apply(sample),
        "faithful downsampling": lambda: cs.faithful_downsample(events),
        "equation 5": lambda: cs.hellinger_matrix(few, method="paper"),
        "nearest landmarks": lambda: landmarks.nearest(events[:500_000]),
        "prefilter and scores": lambda: population.boundary.scores(
            events, population.placement.middles
        ),
        "SVM decisions": lambda: _core.laplacian_decisions(
            job(), events[:100_000], some, some[:, 0].copy()
        ),
        "clustering": lambda: cs.Floptics().fit(sample),
        "cluster labels": lambda: clusters.predict(sample),
    }
    print()
    for name, kernel in kernels.items():
        # The two take turns, to meet the same machine.
        rounds = [[on_threads(threads, kernel, 1) for threads in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(min, zip(*rounds, strict=True))
        print(f"  {name:28}{1e3 * one:8.0f} ms on one thread: {one / two:.2f}x on two")
