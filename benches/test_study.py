"""`predict` on whole studies, as a process with every default output.

The files are FlowAtlas's, enlarged by drawing their events again, and the model holds its 24 gates.
"""

import json
import os
import shutil
import time
import warnings
from itertools import count

import numpy as np
import pytest

import cytosift as cs
from processes import command, fresh, python, quickest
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
    return command("predict", *arguments).seconds


def predict_afresh(out, *arguments, runs=1):
    return quickest(fresh, out, "predict", *arguments, runs=runs).seconds


def input_and_output(files, out, tmp_path):
    """The seconds to read every input, and to write and flush as many bytes as each output has."""
    sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
    content, numbers = memoryview(b"0," * (max(sizes) // 2 + 1)), count()
    (tmp_path / "io").mkdir()
    os.sync()
    start = time.perf_counter()
    for path in files.iterdir():
        path.read_bytes()
    for size in sizes:
        with (tmp_path / "io" / str(next(numbers))).open("wb") as file:
            file.write(content[:size])
            file.flush()
            os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    shutil.rmtree(tmp_path / "io")
    return seconds


def test_eight_large_files_beside_flowkit(workspace, tubes, model, tmp_path):
    files, out = write_study(tmp_path / "files", tubes, 8, LARGE), tmp_path / "out"
    ours = predict_afresh(out, model, files, runs=3)
    disk = input_and_output(files, out, tmp_path)
    # FlowKit applies to each file the manual gates of the tube that it was enlarged from.
    names = [tube.keywords["$FIL"] for tube in tubes[3:11]]
    theirs = float(python("-c", FLOWKIT, workspace, files, *names).output)
    print(f"\n8 files of {LARGE:,} events, {len(cs.load(model).populations_)} gates")
    print(f"  predict {ours:.2f} s; its reading and writing {disk:.2f} s")
    print(f"  FlowKit, files to masks, without its start-up, {theirs:.2f} s")
    print(f"  {theirs / ours:.1f}x FlowKit (target 10x)")


def test_many_files_and_a_correction(tubes, model, tmp_path):
    files, out = write_study(tmp_path / "files", tubes, MANY, 100_000), tmp_path / "out"
    # The two take turns, to meet the same machine.
    rounds = [[predict_afresh(out, model, files, "--jobs", n) for n in (1, 2)] for _ in range(3)]
    alone, both = map(min, zip(*rounds, strict=True))
    disk = input_and_output(files, out, tmp_path)
    unchanged = predict(model, files, "--out", out)
    correct(tmp_path / "corrections.json", cs.load(model), cs.read(files / "tube1.fcs"))
    again = predict(model, files, "--out", out, "--corrections", tmp_path / "corrections.json")
    assert (out / "counts.csv").read_text().count(",corrected") == 1
    workspace = predict(model, files, "--out", out, "--corrections", out / "workspace.wsp")
    print(f"\n{MANY} files of 100,000 events")
    print(f"  one thread {alone:.2f} s, two {both:.2f} s: {alone / both:.2f}x (target 1.8x)")
    print(f"  reading and writing {disk:.2f} s: {both / disk:.1f}x that (target 3x at most)")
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


def test_the_cost_of_drawing(tubes, model, tmp_path, monkeypatch):
    """The histograms are made even with --no-report, so here they are left out by force."""
    files = write_study(tmp_path / "files", tubes, MANY // 4, 100_000)

    def seconds(out, **options):
        start = time.perf_counter()
        cs.run_predict(model, files, tmp_path / out, **options)
        return time.perf_counter() - start

    seconds("first")
    drawn = seconds("drawn")
    monkeypatch.setattr("cytosift.runs.gate_sample.record_plots", lambda *_: None)
    monkeypatch.setattr("cytosift.runs.predict.GATING_OUTPUTS", ["gates/{}.xml"])
    bare = seconds("bare", report=False)
    print(f"\n{MANY // 4} files of 100,000 events: {drawn:.2f} s, and {bare:.2f} s with no plots")
    print(f"  drawing adds {drawn / bare - 1:.0%} (target 50% at most)")


def test_the_assay_options(tmp_path):
    study = cs.datasets.write_cytokine_study(tmp_path, max(int(20 * SCALE), 2), 200_000)
    model, out = tmp_path / "model.cytosift", tmp_path / "out"
    cs.run_train(cs.GateEnsemble(), study.training, model)
    options = {
        "--control": ["--control", "stimulation=control"],
        "--combine": ["--combine", "IFNg,IL2,TNFa"],
        "--together": ["--together", "donor"],
    }
    options["all three"] = [part for own in options.values() for part in own]
    plain = predict_afresh(out, model, study.new, runs=3)
    print(f"\n{len(cs.Cohort.open(study.new))} tubes of 200,000 events: {plain:.2f} s")
    for name, own in options.items():
        seconds = predict_afresh(out, model, study.new, *own, runs=3)
        print(f"  {name:12}{seconds:.2f} s, {seconds / plain - 1:+.0%} (target +10% at most)")
