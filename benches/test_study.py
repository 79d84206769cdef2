"""`predict` on whole studies, as a process with every default output.

The files are FlowAtlas's, enlarged by drawing their events again, and the model holds its 24 gates.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from itertools import count

import numpy as np
import pytest

import cytosift as cs
from reference_data import shared

# Smaller only to see that the benchmarks run.
SCALE = float(os.environ.get("CYTOSIFT_STUDY_SCALE", 1))
LARGE, MANY = int(1_000_000 * SCALE), max(int(400 * SCALE), 8)
FLOWKIT = """
import sys, time, flowkit
workspace = flowkit.Workspace(sys.argv[1], load_missing_file_data=True)
strategies = {name: workspace.get_gating_strategy(name) for name in sys.argv[3:]}
start = time.perf_counter()
for i, (name, gates) in enumerate(strategies.items()):
    gates.gate_sample(flowkit.Sample(f"{sys.argv[2]}/tube{i}.fcs", sample_id=name))
print(time.perf_counter() - start)
"""

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")


@pytest.fixture(scope="module")
def workspace():
    return shared("data/flowatlas_tissue_t/raw/workspace.wsp")


@pytest.fixture(scope="module")
def tubes(workspace):
    """The largest first. The first three train the model, and the others are enlarged."""
    with warnings.catch_warnings(action="ignore"):
        return sorted(cs.Cohort.open(workspace), key=lambda tube: -len(tube.events))


@pytest.fixture(scope="module")
def model(tubes, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.cytosift"
    with warnings.catch_warnings(action="ignore"):
        cs.GateEnsemble().fit(tubes[:3]).save(path)
    return path


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    """As after pip has installed a package, even where Python is told to keep no bytecode."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        modules = "cytosift.cli, cytosift.runs.predict, cytosift.report.predict"
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        yield


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def write_study(folder, tubes, files, events):
    """Eight distinct files, and copies of them."""
    for i in range(files):
        if i >= 8:
            shutil.copy(folder / f"tube{i % 8}.fcs", folder / f"tube{i}.fcs")
            continue
        tube, random = tubes[3 + i], np.random.default_rng(i)
        rows = np.sort(random.integers(len(tube.events), size=events))
        values = tube.events[rows] * random.normal(1, 0.01, (events, 1)).astype(np.float32)
        enlarged = cs.Sample.from_header(tube.header, values)
        enlarged.gate_tree = None
        cs.write_fcs(folder / f"tube{i}.fcs", enlarged)
    return folder


def predict(*arguments):
    """The seconds that the command takes, start-up included."""
    os.sync()
    start = time.perf_counter()
    command = [sys.executable, "-m", "cytosift", "predict", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def fresh(out, *arguments, repeats=1):
    """The least of some runs, each into an empty folder."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        times.append(predict(*arguments, "--out", out))
    return min(times)


def input_and_output(files, out, scratch):
    """The seconds to read every input, and to write and flush as many bytes as each output has."""
    sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
    content, numbers = memoryview(b"0," * (max(sizes) // 2 + 1)), count()
    (scratch / "io").mkdir()
    os.sync()
    start = time.perf_counter()
    for path in files.iterdir():
        path.read_bytes()
    for size in sizes:
        with (scratch / "io" / str(next(numbers))).open("wb") as file:
            file.write(content[:size])
            file.flush()
            os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    shutil.rmtree(scratch / "io")
    return seconds


def test_eight_large_files_beside_flowkit(workspace, tubes, model, scratch):
    files, out = write_study(scratch / "files", tubes, 8, LARGE), scratch / "out"
    ours = fresh(out, model, files, repeats=3)
    disk = input_and_output(files, out, scratch)
    # FlowKit applies to each file the manual gates of the tube that it was enlarged from.
    names = [tube.keywords["$FIL"] for tube in tubes[3:11]]
    peer = [sys.executable, "-c", FLOWKIT, workspace, files, *names]
    theirs = float(subprocess.run(peer, capture_output=True, text=True, check=True).stdout)
    print(f"\n8 files of {LARGE:,} events, {len(cs.load(model).populations_)} gates")
    print(f"  predict {ours:.2f} s; its reading and writing {disk:.2f} s")
    print(f"  FlowKit, files to masks, without its start-up, {theirs:.2f} s")
    print(f"  {theirs / ours:.1f}x FlowKit (target 10x)")


def test_many_files_and_a_correction(tubes, model, scratch):
    files, out = write_study(scratch / "files", tubes, MANY, 100_000), scratch / "out"
    alone = fresh(out, model, files, "--jobs", 1)
    bare = fresh(out, model, files, "--jobs", 2, "--no-report")
    both = fresh(out, model, files, "--jobs", 2)
    disk = input_and_output(files, out, scratch)
    unchanged = predict(model, files, "--out", out)
    correct(scratch / "corrections.json", cs.load(model), cs.read(files / "tube1.fcs"))
    again = predict(model, files, "--out", out, "--corrections", scratch / "corrections.json")
    assert (out / "counts.csv").read_text().count(",corrected") == 1
    workspace = predict(model, files, "--out", out, "--corrections", out / "workspace.wsp")
    print(f"\n{MANY} files of 100,000 events")
    print(f"  one thread {alone:.2f} s, two {both:.2f} s: {alone / both:.2f}x (target 1.8x)")
    print(f"  reading and writing {disk:.2f} s: {both / disk:.1f}x that (target 3x at most)")
    print(f"  --no-report {bare:.2f} s: the two pages add {both / bare - 1:.0%}")
    print(f"  again, with nothing to do {unchanged:.2f} s")
    print(f"  again, with one correction {again:.2f} s (target 2 s)")
    print(f"  again, with the workspace as corrections {workspace:.2f} s")


def correct(path, model, sample):
    """Write what gates.html saves once a person has redrawn the first gate."""
    gate = next(g for g in model.predict(sample).gate_tree.values() if len(g.dimensions) == 2)
    linear = {"compensation": "file", "transform": {"kind": "linear"}}
    axes = [{"marker": d.marker, "detector": d.detector} | linear for d in gate.dimensions]
    shape = {"type": "rectangle", "bounds": [[10_000, None], [None, 200_000]]}
    gates = [{"name": gate.name, "path": gate.path, "axes": axes, "shape": shape}]
    samples = [{"sample": sample.name, "events": len(sample.events), "gates": gates}]
    path.write_text(
        json.dumps({"format": "cytosift corrections", "version": 1, "samples": samples})
    )


def test_the_cost_of_drawing(tubes, model, scratch, monkeypatch):
    """The histograms are made even with --no-report, so here they are left out by force."""
    files = write_study(scratch / "files", tubes, MANY // 4, 100_000)

    def seconds(out, **options):
        start = time.perf_counter()
        cs.run_predict(model, files, scratch / out, **options)
        return time.perf_counter() - start

    seconds("first")
    drawn = seconds("drawn")
    monkeypatch.setattr("cytosift.runs.gate_sample.record_plots", lambda *_: None)
    monkeypatch.setattr("cytosift.runs.predict.GATING_OUTPUTS", ["gates/{}.xml"])
    bare = seconds("bare", report=False)
    print(f"\n{MANY // 4} files of 100,000 events: {drawn:.2f} s, and {bare:.2f} s with no plots")
    print(f"  drawing adds {drawn / bare - 1:.0%} (target 50% at most)")


def test_the_assay_options(scratch):
    study = cs.datasets.write_cytokine_study(scratch, max(int(20 * SCALE), 2), 200_000)
    model, out = scratch / "model.cytosift", scratch / "out"
    cs.run_train(cs.GateEnsemble(), study.training, model)
    options = {
        "--control": ["--control", "stimulation=control"],
        "--combine": ["--combine", "IFNg,IL2,TNFa"],
        "--together": ["--together", "donor"],
    }
    options["all three"] = [part for own in options.values() for part in own]
    plain = fresh(out, model, study.new, repeats=2)
    print(f"\n{len(cs.Cohort.open(study.new))} tubes of 200,000 events: {plain:.2f} s")
    for name, own in options.items():
        seconds = fresh(out, model, study.new, *own, repeats=2)
        print(f"  {name:12}{seconds:.2f} s, {seconds / plain - 1:+.0%} (target +10% at most)")
