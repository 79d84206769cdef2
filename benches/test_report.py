"""What report.html adds to a run of 400 files, through the command line."""

import pandas as pd
import pytest

import cytosift as cs
from cytosift.datasets.challenge import challenge_sample
from processes import MB, fresh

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
        cs.write_clr(folder / f"{i}.clr", sample.gates)
        rows.append({"file": f"{i}.fcs", "gates": f"{i}.clr", **sample.metadata})
    if rows:
        pd.DataFrame(rows).to_csv(folder / "sheet.csv", index=False)
    model = cs.GateEnsemble().fit(cs.Cohort.open(folder / "sheet.csv")[::10])
    model.save(folder / "model", overwrite=True)
    return folder


@pytest.mark.parametrize("name", ["predict", "cluster", "compare"])
def test_the_report_of_400_files(study, name, tmp_path):
    call = [name, *([study / "model"] if name == "predict" else []), study / "sheet.csv"]
    bare, whole = (fresh(tmp_path / "out", *call, choice) for choice in ("--no-report", "--report"))
    size = (tmp_path / "out/report.html").stat().st_size / MB
    print(f"\n{name}: {bare.seconds:.1f} s without, {whole.seconds:.1f} s with; {size:.1f} MB")
    assert size < 20
