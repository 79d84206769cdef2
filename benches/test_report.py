"""What report.html adds to a run of 400 files, through the command line."""

import subprocess
import sys
import time

import pandas as pd
import pytest

import cytosift as cs
from cytosift.datasets.challenge import challenge_sample
from cytosift.io.clr import write_clr

SAMPLES, EVENTS = 400, 30_000


@pytest.fixture(scope="module")
def study(pytestconfig):
    """Simulated FCS files and gates (one in forty with two channels swapped), and a model."""
    folder, rows = pytestconfig.cache.mkdir("report"), []
    for i in range(0 if (folder / "sheet.csv").exists() else SAMPLES):
        sample = challenge_sample(i, events=EVENTS)
        if i % 40 == 39:
            sample.events[:, [2, 4]] = sample.events[:, [4, 2]]
        cs.write_fcs(folder / f"{i}.fcs", sample)
        write_clr(folder / f"{i}.clr", sample.gates)
        rows.append({"file": f"{i}.fcs", "gates": f"{i}.clr", **sample.metadata})
    if rows:
        pd.DataFrame(rows).to_csv(folder / "sheet.csv", index=False)
    model = cs.GateEnsemble().fit(cs.Cohort.open(folder / "sheet.csv")[::10])
    model.save(folder / "model", overwrite=True)
    return folder


@pytest.mark.parametrize("command", ["predict model", "cluster", "compare"])
def test_the_report_of_400_files(study, command, tmp_path):
    seconds = {}
    for choice in "--no-report", "--report":
        arguments = [*command.split(), "sheet.csv", "--out", tmp_path / choice, choice]
        start = time.perf_counter()
        call = [sys.executable, "-m", "cytosift", *arguments]
        subprocess.run(call, cwd=study, check=True, stdout=subprocess.DEVNULL)
        seconds[choice] = time.perf_counter() - start
    size = (tmp_path / "--report/report.html").stat().st_size / 1e6
    print(f"\n{command}: {seconds['--no-report']:.1f} s without, {seconds['--report']:.1f} s with")
    print(f"report.html: {size:.1f} MB", end="")
    assert size < 20
