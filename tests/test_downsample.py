import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import cytosift as cs


def cloud(events, markers, seed=0):
    return np.random.default_rng(seed).normal(size=(events, markers)).astype(np.float32)


@pytest.mark.parametrize("markers", [1, 6, 40])
@pytest.mark.parametrize(("events", "unit"), [(25_000, 1e-4), (25_000, 1e5), (120_000, 1)])
def test_every_event_joins_its_earliest_representative_within_sigma(events, markers, unit):
    X = cloud(events, markers) * unit
    reps = cs.faithful_downsample(X, n=200)
    assert 190 <= len(reps.indices) <= 210
    distances = cdist(X, X[reps.indices]) / reps.sigma
    assert (distances[np.arange(len(X)), reps.assignment] <= 1 + 1e-6).all()
    assert (distances[np.arange(len(reps.indices)) < reps.assignment[:, None]] > 1 - 1e-6).all()
    assert pdist(X[reps.indices]).min() > reps.sigma * (1 - 1e-6)
    np.testing.assert_allclose(reps.weights, np.bincount(reps.assignment) / len(X))


def test_sorted_rows_favour_no_representative():
    """Rows are swept in file order, which must not make early ones likelier to be chosen."""
    X = np.arange(80_000, dtype=np.float32)[:, None]
    late = cs.faithful_downsample(X, n=30_000).indices[-5_000:]
    assert abs(np.corrcoef(late, np.arange(len(late)))[0, 1]) < 0.05


def test_the_seed_decides_the_result_and_the_threads_do_not():
    X = cloud(60_000, 5)
    one, three = (cs.faithful_downsample(X, n_jobs=n) for n in (1, 3))
    assert one.sigma == three.sigma
    np.testing.assert_array_equal(one.assignment, three.assignment)
    assert cs.faithful_downsample(X, random_state=1).indices[0] != one.indices[0]


@pytest.mark.parametrize(
    ("X", "count"), [(cloud(1, 3), 1), (cloud(5, 3), 5), (np.ones((99, 2)), 1)]
)
def test_few_distinct_events_each_stand_for_themselves(X, count):
    reps = cs.faithful_downsample(X)
    assert len(reps.indices) == count
    assert reps.sigma > 0


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.empty((0, 3)), {}, "no events"),
        ([[1, np.nan]], {}, "NaN"),
        ([1, 2, 3], {}, "shape"),
        (cloud(9, 2), {"n": 0}, "n is 0"),
        (cloud(9, 2), {"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_is_named(X, settings, message):
    with pytest.raises(cs.CytosiftError, match=message):
        cs.faithful_downsample(X, **settings)


SETUP = """
import os, signal, numpy as np, cytosift as cs
# A process that is started in the background inherits an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(200_000, 30)).astype("f")
first = cs.faithful_downsample(X[:2000], n=50)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_call_within_a_second():
    script = SETUP + "print(flush=True); cs.faithful_downsample(X, n=100_000)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=1)[1]
        finally:
            child.kill()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_call_works_after_a_fork():
    script = f"""{SETUP}
if os.fork() == 0:
    print(cs.faithful_downsample(X[:2000], n=50).sigma == first.sigma, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout.strip() == b"True"
