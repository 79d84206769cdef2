"""Every command, as a whole process, beside the cost of starting and of reading its input."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from reference_data import shared
from timing import seconds, tube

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


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


command = partial(python, "-m", "cytosift")


def show(title, works):
    print(f"\n{title}")
    for name, work in works.items():
        print(f"  {name:44}{seconds(work, budget=2):8.2f} s")


def into_new_folders(parent):
    numbers = count()
    return lambda *arguments: lambda: command(*arguments, "--out", parent / str(next(numbers)))()


@pytest.mark.parametrize(("suffix", "events"), [("fcs", 500), ("fcs", 1_000_000), ("csv", 200_000)])
def test_commands(tmp_path, suffix, events):
    study, model, fresh = tmp_path / "study", tmp_path / "model", into_new_folders(tmp_path)
    study.mkdir()
    for sample in (tube(seed, events, 20, 4) for seed in range(4)):
        path = study / f"{sample.name}.{suffix}"
        if suffix == "fcs":
            cs.write_fcs(path, cs.Sample(150 * np.sinh(sample.events), sample.markers))
        else:
            pd.DataFrame(sample.events, columns=sample.markers).round(4).to_csv(path, index=False)
        cs.write_clr(path.with_suffix(".clr"), sample.gates)
    bare = shutil.copy(path, tmp_path)
    works = {
        "python -c 'import numpy'": python("-c", "import numpy"),
        "--help": command("--help"),
        "inspect, one file": command("inspect", bare),
        "inspect, one file and its gates": command("inspect", path),
        "reading all, by FlowIO and pandas": python("-c", USUAL_READERS, study),
        "reading all, by cytosift": python("-c", OUR_READER, study),
        "train": command("train", study, "--out", model),
        "predict --no-report": fresh("predict", model, study, "--no-report"),
        "validate --no-report": fresh("validate", study, "--no-report"),
        "cluster --no-report": fresh("cluster", study, "--no-report"),
        "compare --no-report": fresh("compare", study, "--no-report"),
        "suggest": command("suggest", study, "-n", 2),
        "predict": fresh("predict", model, study),
        "validate": fresh("validate", study),
        "cluster": fresh("cluster", study),
        "compare": fresh("compare", study),
    }
    show(f"4 {suffix} files of {events:,} events x 20 markers, 4 populations", works)


def test_workspace(tmp_path):
    workspace, model = shared("data/flowatlas_tissue_t/raw/workspace.wsp"), tmp_path / "model"
    th22, fresh = ("--population", "CD4 | Th22"), into_new_folders(tmp_path)
    works = {
        "python -c 'import flowkit'": python("-c", "import flowkit"),
        "reading and gating, by FlowKit": python("-c", FLOWKIT, workspace),
        "inspect": command("inspect", workspace),
        "train, Th22 and its parent": command("train", workspace, *th22, "--out", model),
        "validate --no-report": fresh("validate", workspace, *th22, "--no-report"),
        "predict --no-report": fresh("predict", model, workspace, "--no-report"),
    }
    show("The FlowAtlas workspace, 14 files", works)
