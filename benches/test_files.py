"""Times reading, preparing and labelling an FCS file, and checks workspaces' counts."""

import time
from statistics import median

import flowio
import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from cytosift._parallel.resources import using
from cytosift.prepare.preparation import Preparation
from reference_data import shared

EVENTS, CHANNELS, POPULATIONS = 1_000_000, 30, 3
NAMES = [f"FL{j}-A" for j in range(CHANNELS)]


def seconds(jobs, repeats):
    """The median wall time of each job. They take turns at random, to meet the same machine."""
    times = {name: [] for name in jobs}
    rng = np.random.default_rng(0)
    for _ in range(repeats):
        for name in rng.permutation(list(jobs)):
            started = time.perf_counter()
            jobs[name]()
            times[name].append(time.perf_counter() - started)
    return {name: median(values) for name, values in times.items()}


def report(title, times):
    first = next(iter(times.values()))
    print(f"\n{title}")
    for name, taken in times.items():
        print(f"  {name:34}{taken * 1e3:9.1f} ms{taken / first:8.2f}x")


def tube(events, seed):
    """Log-normal channels, and three populations that are bright in two of them each."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((events, CHANNELS), np.float32)
    kind = rng.integers(0, 100, events)
    for k in range(POPULATIONS):
        values[kind == k, 2 * k : 2 * k + 2] += 4
    gates = {f"population {k}": kind == k for k in range(POPULATIONS)}
    return cs.Sample(np.exp(values + 5), NAMES, gates, f"tube {seed}")


def big_endian_copy(source, target):
    content = source.read_bytes()
    start = len(content) - EVENTS * CHANNELS * 4
    swapped = np.frombuffer(content, "<f4", offset=start).astype(">f4").tobytes()
    target.write_bytes(content[:start].replace(b"/1,2,3,4/", b"/4,3,2,1/") + swapped)


def test_files(tmp_path):
    sample, little, big = tube(EVENTS, 0), tmp_path / "little.fcs", tmp_path / "big.fcs"
    cs.write_fcs(little, sample)
    big_endian_copy(little, big)
    assert np.array_equal(cs.read(big).events, sample.events)
    reading = {
        "np.fromfile": lambda: np.fromfile(little, np.float32),
        "cs.read, little-endian": lambda: cs.read(little),
        "cs.read, big-endian": lambda: cs.read(big),
    }
    peer = {"FlowIO, little-endian": lambda: flowio.FlowData(str(little)).as_array(False)}
    report("Reading 1M x 30 floats", seconds(reading, 21) | seconds(peer, 3))

    matrix = np.eye(CHANNELS) + np.random.default_rng(0).uniform(0, 0.02, (CHANNELS, CHANNELS))
    np.fill_diagonal(matrix, 1)
    spilled = cs.read(little, compensation=pd.DataFrame(matrix, NAMES, NAMES))
    plan, inverse = Preparation.plan([spilled.header], transform=150), np.linalg.inv(matrix)

    def prepare(threads):
        with using(threads):
            return plan.apply(spilled)

    preparing = {
        "cytosift, two threads": lambda: prepare(2),
        "cytosift, one thread": lambda: prepare(1),
        "NumPy": lambda: np.arcsinh(spilled.events @ (inverse / 150).astype(np.float32)),
    }
    report("Compensating and transforming them", seconds(preparing, 5))

    model = cs.GateEnsemble(transform=150).fit([tube(20_000, seed) for seed in (1, 2, 3)])
    masks = model.predict(sample).masks
    labelling = {
        "predict": lambda: model.predict(sample),
        "write_clr": lambda: cs.write_clr(tmp_path / "labels.csv", masks),
    }
    report(f"Labels of {POPULATIONS} populations for them", seconds(labelling, 5))


@pytest.mark.filterwarnings("ignore:.*FCS files are left out")
@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("flowatlas_tissue_t/raw/workspace.wsp", ["CD4 | Th22", "CD4 | Th17", "CD4 | Tfh"]),
        ("flowsom_mouse_spleen/raw/gating.wsp", ["NK cells"]),
    ],
)
def test_workspace_counts(path, shown):
    rows = [
        (name, count, found.flowjo_counts[name])
        for found in cs.run_inspect(shared(f"data/{path}"))
        for name, count in found.counts.items()
    ]
    table = pd.DataFrame(rows, columns=["population", "cytosift", "FlowJo"])
    gap = (table["cytosift"] - table["FlowJo"]).abs().sum() / table["FlowJo"].sum()
    print(f"\n{table.groupby('population').sum().loc[shown]}\nall gates differ by {gap:.2%}")
