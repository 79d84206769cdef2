"""Runs one clustering method on request, in its own process and environment.

Each line of input names a file of events; each line of output gives the time and memory taken.
"""

import ctypes
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np


def cytosift(events, k, threads=None):
    from cytosift import Floptics

    return lambda: Floptics(n_jobs=threads).fit_predict(events)


def k_means(events, k):
    from sklearn.cluster import KMeans

    return lambda: KMeans(k, random_state=0).fit_predict(events)


def flowgrid(events, k, bin_n=14, eps=1.5):
    from sc_FlowGrid import FlowGrid

    events = events.astype(float)
    return lambda: FlowGrid(events, bin_n=bin_n, eps=eps).clustering()


def flowsom(events, k):
    from flowsom.models import FlowSOMEstimator

    events = events.astype(float)
    return lambda: FlowSOMEstimator(n_clusters=k, seed=0).fit_predict(events)


def flowsom_rs(events, k):
    """Its README's batch map, whose nodes are then grouped by average linkage as in FlowSOM."""
    from flowsom_rs import train_batch_som
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform

    events = events.astype(float)
    steps = squareform(pdist(list(np.ndindex(10, 10)), "chebyshev"))
    start = events[np.random.default_rng(0).choice(len(events), 100, replace=False)]

    def run():
        nodes, nearest, _ = train_batch_som(events, start, steps, (np.quantile(steps, 0.67), 0), 10)
        return fcluster(linkage(nodes, "average"), k, "maxclust")[nearest]

    return run


def dbscan(events, k):
    """With an eps, found outside the timing, that makes nine events in ten core events."""
    from dbscan import DBSCAN

    events = events.astype(float)
    tenth = [np.partition(((events - e) ** 2).sum(axis=1), 10)[10] for e in events[:30]]
    eps = np.quantile(tenth, 0.9) ** 0.5
    return lambda: DBSCAN(events, eps, 10)[0]


def fast_hdbscan(events, k):
    from fast_hdbscan import HDBSCAN

    return lambda: HDBSCAN(min_cluster_size=len(events) // 200, min_samples=10).fit_predict(events)


METHODS = {
    "cytosift": cytosift,
    "cytosift, one thread": partial(cytosift, threads=1),
    "k-means": k_means,
    "FlowGrid": flowgrid,
    "flowsom-rs": flowsom_rs,
    "FlowSOM": flowsom,
    "dbscan": dbscan,
    "fast_hdbscan": fast_hdbscan,
}


def with_memory(run):
    """The labels, the seconds, and on Linux the peak of resident bytes above those at the start."""
    linux = sys.platform == "linux"
    if linux:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory() if linux else 0
    start = time.perf_counter()
    labels = run()
    seconds = time.perf_counter() - start
    return labels, seconds, peak_memory() - before if linux else float("nan")


def peak_memory():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main(method):
    replies, sys.stdout = sys.stdout, sys.stderr
    # Imports and just-in-time compilation are not timed.
    method(np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32), 3)()
    for line in sys.stdin:
        request = json.loads(line)
        run = method(np.load(request["events"]), request["k"], **request["options"])
        print("started", file=replies, flush=True)
        labels, seconds, memory = with_memory(run)
        times = [seconds]
        while sum(times) < request["repeat_for"] and len(times) < 31:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        np.save(request["labels"], np.asarray(labels).astype(np.int32).ravel())
        print(json.dumps([statistics.median(times), memory]), file=replies, flush=True)
        del run, labels


if __name__ == "__main__":
    main(METHODS[sys.argv[1]])
