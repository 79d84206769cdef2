"""Times the default clustering beside other tools, with accuracy and peak memory.

    python benches/test_clustering_speed.py --sizes 1e6x4 1e7x4 --peers FlowGrid k-means

The first run installs the peers from PyPI. Every method may use every core.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import cytosift as cs
from cluster_data import STUDY_MARKERS, mixture, scores, study_tube
from cluster_peers import worker
from cluster_worker import METHODS
from timing import seconds
from tubes import tube

OURS = [method for method in METHODS if method.startswith("cytosift")]
PEERS = [method for method in METHODS if method not in OURS]
SIZES = [(n, d) for n in (10**4, 10**5, 10**6) for d in (2, 4, 20, 40)]
SIZES += [(10**7, 4), (10**7, 20), (25 * 10**6, 4)]
# Quick runs are repeated for this many seconds, and the median is taken.
REPEAT_FOR = 0.3
SCORED_EVENTS, LIMIT = 10**6, 45


def time_method(method, inputs, limit):
    """Yield a row per size. After running out of time, sizes at least as large are not run."""
    pending = list(inputs)
    while pending:
        with worker(method) as run:
            while pending:
                n, d = size = pending.pop(0)
                path, truth = inputs[size]
                row = {"events": n, "markers": d, "method": method}
                try:
                    labels, taken, memory = run(path, 10, limit, REPEAT_FOR)
                except (TimeoutError, ChildProcessError) as error:
                    slow = isinstance(error, TimeoutError)
                    yield row | {"note": f"over {limit:g} s" if slow else "failed"}
                    pending = [(m, e) for m, e in pending if m < n or e < d]
                    break
                row |= {"seconds": taken, "ARI": scores(truth, labels[:SCORED_EVENTS])[2]}
                yield row | {"extra MB": memory / 1e6, "input MB": 4 * n * d / 1e6, "note": ""}


def compare(sizes, peers, limit):
    with TemporaryDirectory() as folder:
        inputs = {}
        for n, d in sorted(sizes):
            events, truth = mixture(n, d)
            np.save(path := Path(folder, f"{n}x{d}.npy"), events)
            inputs[n, d] = path, truth[:SCORED_EVENTS]
            del events
        rows = [row for method in OURS + peers for row in time_method(method, inputs, limit)]
    table = pd.DataFrame(rows).sort_values(["events", "markers"], kind="stable")
    table["times ours"] = table.seconds / table.groupby(["events", "markers"]).seconds.transform(
        "first"
    )
    print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    return table


def test_speed_beside_peers():
    table = compare(SIZES, PEERS, LIMIT)
    assert (table[table.method == "cytosift"].ARI > 0.95).all()


@pytest.mark.parametrize("shape", [(100_000, 12), (1_000_000, 50), (10_000_000, 8)], ids=str)
def test_predict_beside_k_means(shape):
    events = tube(0, *shape, 0).events
    model = cs.Floptics().fit(events)
    means = KMeans(model.n_clusters_, random_state=0).fit(events[:20_000])
    ours, theirs = (seconds(lambda m=m: m.predict(events)) for m in (model, means))
    print(f"\n{shape}, k={model.n_clusters_}: {1e3 * ours:.1f} ms, {theirs / ours:.2f}x k-means")


def test_what_aligning_adds(tmp_path):
    for i in range(16):
        events = study_tube(i, 200_000, i % 2)[0].events
        cs.write_fcs(tmp_path / f"{i}.fcs", cs.Sample(150 * np.sinh(events), STUDY_MARKERS))

    def run(align):
        # As many clusters either way, since each takes time to write.
        with TemporaryDirectory() as out:
            cs.run_cluster(cs.Floptics(5, align=align), tmp_path, out, report=False)

    for name, work in {"fit": lambda a: cs.Floptics(align=a).fit(tmp_path), "cluster": run}.items():
        plain, aligned = (seconds(lambda a=a, work=work: work(a), 2) for a in (False, True))
        print(f"\n{name}: {plain:.2f} s, and {aligned / plain - 1:+.0%} with aligning")


def size(text):
    return tuple(int(float(part)) for part in text.split("x"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=size, default=SIZES, metavar="EVENTSxMARKERS")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--limit", type=float, default=LIMIT, help="seconds allowed for one run")
    compare(**vars(parser.parse_args()))
