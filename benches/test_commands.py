"""Every command, as a whole process, beside the cost of starting and of reading its input."""

import shutil
from functools import partial

import pandas as pd
import pytest

import cytosift as cs
from processes import command, fresh, python, quickest
from reference_data import shared
from tubes import linear, tube, write_gated

USUAL_READERS = """
import pathlib, sys, pandas, flowio
for path in pathlib.Path(sys.argv[1]).iterdir():
    flowio.FlowData(str(path)).as_array() if path.suffix == ".fcs" else pandas.read_csv(path)
"""
OUR_READER = "import cytosift, sys; list(cytosift.Cohort.open(sys.argv[1]))"
FLOWKIT = """
import flowkit, pathlib, sys
files = [str(path) for path in pathlib.Path(sys.argv[1]).parent.rglob("*.fcs")]
flowkit.Workspace(sys.argv[1], fcs_samples=files).analyze_samples(use_mp=False)
"""


def show(title, jobs):
    print(f"\n{title}")
    for name, job in jobs.items():
        print(f"  {name:44}{quickest(*job).seconds:8.2f} s")


def write_tables(folder, files, *size):
    folder.mkdir()
    for sample in (tube(seed, *size) for seed in range(files)):
        path = folder / f"{sample.name}.csv"
        pd.DataFrame(sample.events, columns=sample.markers).round(4).to_csv(path, index=False)
        cs.write_clr(path.with_suffix(".clr"), sample.gates)


@pytest.mark.parametrize(("suffix", "events"), [("fcs", 500), ("fcs", 1_000_000), ("csv", 200_000)])
def test_commands(tmp_path, suffix, events):
    study, model, run = tmp_path / "study", tmp_path / "model", partial(fresh, tmp_path / "out")
    if suffix == "fcs":
        write_gated(study, "labels", 4, events, 20, 4)
    else:
        write_tables(study, 4, events, 20, 4)
    path = study / f"tube0.{suffix}"
    jobs = {
        "python -c 'import numpy'": (python, "-c", "import numpy"),
        "--help": (command, "--help"),
        "inspect, one file": (command, "inspect", shutil.copy(path, tmp_path)),
        "inspect, one file and its gates": (command, "inspect", path),
        "reading all, by FlowIO and pandas": (python, "-c", USUAL_READERS, study),
        "reading all, by cytosift": (python, "-c", OUR_READER, study),
        "train": (command, "train", study, "--out", model),
        "suggest": (command, "suggest", study, "-n", 2),
    }
    for name, *given in ["predict", model], ["validate"], ["cluster"], ["compare"]:
        jobs[f"{name} --no-report"] = (run, name, *given, study, "--no-report")
        jobs[name] = (run, name, *given, study)
    jobs["cluster --within"] = (run, "cluster", study, "--within", "p0")
    show(f"4 {suffix} files of {events:,} events x 20 markers, 4 populations", jobs)


def test_workspace(tmp_path):
    workspace, model = shared("data/flowatlas_tissue_t/raw/workspace.wsp"), tmp_path / "model"
    run = partial(fresh, tmp_path / "out")
    jobs = {
        "python -c 'import flowkit'": (python, "-c", "import flowkit"),
        "reading and gating, by FlowKit": (python, "-c", FLOWKIT, workspace),
        "inspect": (command, "inspect", workspace),
        "train": (command, "train", workspace, "--out", model),
        "validate": (run, "validate", workspace),
        "predict": (run, "predict", model, workspace),
    }
    show("The FlowAtlas workspace, 14 files", jobs)


def test_the_demo(tmp_path):
    show("The demo", {"demo": (fresh, tmp_path / "demo", "demo")})


def test_a_published_clustering_past_its_limit(tmp_path):
    cs.write_fcs(tmp_path / "a.fcs", linear(tube(0, 800_000, 30, 0)))
    cost = command("cluster", tmp_path / "a.fcs", "--method=paper", "-o", tmp_path / "o", status=1)
    print(f"\nThe published clustering of 800,000 x 30: {cost}\n{cost.errors}")
    assert "200,000" in cost.errors
