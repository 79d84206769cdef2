"""Simulated tubes that nothing was tuned to, and the timing of a job beside its peer."""

import time

import numpy as np

import cytosift as cs
from cytosift._parallel.resources import using


def tube(seed, events, markers, populations):
    """Twelve cell types, and gates that each cut a corner out of two markers."""
    random = np.random.default_rng([seed, markers])
    types = np.random.default_rng(markers).choice(np.float32([0, 3]), (12, markers))
    values = 0.5 * random.standard_normal((events, markers), np.float32)
    values += types[random.integers(12, size=events)]
    gates = {}
    for p in range(populations):
        j, k = p % markers, (p + 1) % markers
        gates[f"p{p}"] = (values[:, j] > types[p % 12, j]) & (values[:, k] < types[p % 12, k])
    return cs.Sample(values, [f"CD{j}" for j in range(markers)], gates, f"tube{seed}")


def seconds(work, budget=0.5):
    """The least of two to nine runs, or the one run of something slow."""
    # OpenMP and BLAS keep their threads spinning for a while after the job before.
    time.sleep(0.15)
    times = []
    while len(times) < 9 and sum(times) < (budget if len(times) > 1 else 6 * budget):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def on_threads(threads, work, budget=0.5):
    with using(threads):
        return seconds(work, budget)


def show(title, jobs):
    """`jobs` has our work, the name of its peer and the peer's work, by the name of each job."""
    print(f"\n{title:44}{'ms':>10}{'1 thread':>10}{'peer':>10}")
    for name, (work, peer, peers_work) in jobs.items():
        ours, alone, theirs = on_threads(2, work), on_threads(1, work), seconds(peers_work)
        times = "".join(f"{1e3 * taken:10.1f}" for taken in (ours, alone, theirs))
        print(f"  {name:42}{times}{theirs / ours:8.2f}x  {peer}")
