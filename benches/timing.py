"""The timing of a job beside its peer."""

import time

from cytosift._parallel.resources import using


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
