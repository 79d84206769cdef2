"""How time and memory grow with the number and the size of files, through the command line.

To spare time and disk, the thousands of files are hard links to 36 distinct ones, so they are read
from the page cache. The data take 5 GB, in pytest's cache or in the folder CYTOSIFT_SCALE.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import cytosift as cs
from cytosift.datasets.challenge import challenge_sample
from processes import MB, command

DISTINCT = 36


def measure(title, *arguments):
    cost = command(*arguments)
    print(f"\n{title}: {cost}", end="")
    return cost


@pytest.fixture(scope="module")
def data(pytestconfig):
    return Path(os.environ.get("CYTOSIFT_SCALE") or pytestconfig.cache.mkdir("scale"))


@pytest.fixture
def scratch(data):
    """A folder on the data's file system, as hard links need."""
    shutil.rmtree(data / "scratch", ignore_errors=True)
    (data / "scratch").mkdir(parents=True)
    yield data / "scratch"
    shutil.rmtree(data / "scratch")


def linked(data, folder, count, events, gates=False):
    """`count` names for the simulated challenge's first samples, as FCS files of 6 channels."""
    folder.mkdir()
    for i in range(count):
        source = data / str(events) / f"{i % DISTINCT}.fcs"
        if not source.exists():
            sample = challenge_sample(i % DISTINCT, events=events)
            cs.write_clr(source.with_suffix(".clr"), sample.gates)
            cs.write_fcs(source, sample)
        for suffix in (".fcs", ".clr")[: 1 + gates]:
            os.link(source.with_suffix(suffix), folder / f"{i}{suffix}")
    return folder


def wide_sample(events, seed):
    """Eight common populations and one of 0.1%, in 30 channels."""
    centres = np.random.default_rng(0).choice([0, 4], (9, 30)).astype(np.float32)
    shares = np.array([0.4, 0.2, 0.15, 0.1, 0.06, 0.05, 0.03, 0.009, 0.001])
    random = np.random.default_rng(seed)
    kind = random.choice(len(shares), events, p=shares)
    values = random.standard_normal((events, 30), np.float32)
    for start in range(0, events, 100_000):
        rows = slice(start, start + 100_000)
        values[rows] = 150 * np.sinh(0.4 * values[rows] + centres[kind[rows]])
    return cs.Sample(values, gates={"rare": kind == 8, "common": kind == 1}, name=str(seed))


def wide_file(data, events):
    path = data / f"wide-{events}.fcs"
    if not path.exists():
        cs.write_fcs(path, wide_sample(events, seed=9))
    return path


def test_ten_times_the_files(data, scratch):
    model = scratch / "model"
    cs.run_train(cs.GateEnsemble(), linked(data, scratch / "gated", 20, 100_000, True), model)
    costs, reports = {}, {}
    for count in (1, 400, 4000):
        files, out = linked(data, scratch / str(count), count, 100_000), scratch / f"out{count}"
        call = ["predict", model, files, "--out", out]
        costs[count] = measure(f"predict {count} files", *call, "--no-report")
        if count > 1:
            reports[count] = measure("  again, which only adds the report", *call)
    call = ["predict", model, scratch / "400", "--out", scratch / "alone", "--no-report"]
    measure("predict 400 files on one thread", *call, "--jobs", 1)
    # The run on one file is the cost of starting, which would flatter the longer run.
    each = {n: (costs[n].seconds - costs[1].seconds) / (n - 1) for n in (400, 4000)}
    print(f"\nper file: {each[400] * 1e3:.1f} ms, then {each[4000] * 1e3:.1f} ms")
    # A finished file leaves its rows in memory, and for the pages its plots, but no events.
    kept = [(run[4000].peak - run[400].peak) / 3600 for run in (costs, reports)]
    assert max(kept) < 0.02 * (files / "0.fcs").stat().st_size


@pytest.mark.parametrize("name", ["predict", "cluster"])
def test_ten_times_the_events(data, scratch, name):
    arguments = [name]
    if name == "predict":
        gated = [wide_sample(100_000, seed) for seed in range(1, 5)]
        cs.GateEnsemble(transform=150).fit(gated).save(scratch / "model")
        arguments.append(scratch / "model")
    costs, sizes = [], []
    for events in (3_000_000, 30_000_000):
        file, out = wide_file(data, events), scratch / str(events)
        sizes.append(file.stat().st_size)
        title = f"{name} {events:,} x 30 ({sizes[-1] / MB:,.0f} MB)"
        costs.append(measure(title, *arguments, file, "--out", out))
    assert all(cost.peak < 2 * size for cost, size in zip(costs, sizes, strict=True))


def test_training_on_two_thousand_samples(data, scratch):
    gated = linked(data, scratch / "gated", 2000, 280_000, gates=True)
    cost = measure("train 2,000 x 280,000 x 6", "train", gated, "--out", scratch / "model")
    print(f", model {(scratch / 'model').stat().st_size / MB:.1f} MB")
    assert cost.peak < 2000 * MB
