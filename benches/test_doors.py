"""Every way into cytosift, on small and large inputs, beside the cost of reading that input."""

import subprocess
import sys
import time
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from cytosift import _core
from cytosift.jobs import job, using
from cytosift.prepare.preparation import Preparation
from reference_data import shared

# Events, markers and populations.
SIZES = [(500, 2, 1), (100_000, 12, 4), (1_000_000, 50, 30), (10_000_000, 8, 2)]


def tube(seed, events, markers, populations):
    """Twelve cell types, and gates that each cut a corner out of two markers."""
    random = np.random.default_rng([seed, markers])
    types = np.random.default_rng(markers).choice(np.float32([0, 3]), (12, markers))
    values = 0.5 * random.standard_normal((events, markers), np.float32)
    values += types[random.integers(12, size=events)]
    gates = {}
    for p in range(populations):
        j, k = p % markers, (p + 1) % markers
        gates[f"p{p}"] = (values[:, j] > types[p % 12, j]) & (values[:, k] < types[p % 12, k])
    return cs.Sample(values, [f"CD{j}" for j in range(markers)], gates, f"tube{seed}")


def seconds(work, budget=0.5):
    """The least of up to five runs, or the one run of something slow."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def show(title, works):
    print(f"\n{title}")
    for name, work in works.items():
        print(f"  {name:36}{1e3 * seconds(work):10.1f} ms")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_functions(size):
    sample = tube(0, *size)
    others = [tube(seed, min(size[0], 100_000), *size[1:]) for seed in (1, 2, 3)]
    cohort = [sample, *others]
    model, clusters = cs.GateEnsemble().fit(cohort), cs.Floptics().fit(sample)
    works = {
        "a copy of the events": sample.events.copy,
        "GateEnsemble.fit, 4 samples": lambda: cs.GateEnsemble().fit(cohort),
        "GateEnsemble.predict": lambda: model.predict(sample).masks,
        "Floptics.fit": lambda: cs.Floptics().fit(sample),
        "Floptics.predict": lambda: clusters.predict(sample),
        "faithful_downsample": lambda: cs.faithful_downsample(sample),
        "hellinger_matrix, 4 samples": lambda: cs.hellinger_matrix(cohort),
        "compare, 4 samples": lambda: cs.compare(cohort),
        "suggest, 4 samples": lambda: cs.suggest(cohort, 2),
    }
    show("{:,} events x {} markers, {} populations".format(*size), works)


def test_forms_of_input():
    sample = tube(0, 1_000_000, 20, 2)
    model, values = cs.GateEnsemble().fit([sample]), sample.events
    frame = pd.DataFrame(values.astype(np.float64, order="F"), columns=sample.markers)
    forms = {
        "float32": values,
        "float64": values.astype(np.float64),
        "Fortran order": np.asfortranarray(values),
        "DataFrame": frame,
        "AnnData": anndata.AnnData(values, var=pd.DataFrame(index=sample.markers)),
    }
    works = {}
    for name, form in forms.items():
        named = (lambda x: x) if hasattr(form, "columns") or name == "AnnData" else None
        named = named or partial(cs.Sample, markers=sample.markers)
        works[f"{name}: a copy"] = form.copy
        works[f"{name}: predict"] = lambda form=form, named=named: model.predict(named(form)).masks
        works[f"{name}: Floptics.fit"] = partial(cs.Floptics().fit, form)
    show("1,000,000 events x 20 markers", works)


def python(*arguments):
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


command = partial(python, "-m", "cytosift")


def read_all(source):
    return python("-c", f"import cytosift; [s for s in cytosift.Cohort.open({str(source)!r})]")


@pytest.mark.parametrize(("suffix", "events"), [("fcs", 500), ("fcs", 1_000_000), ("csv", 200_000)])
def test_commands(tmp_path, suffix, events):
    study, model = tmp_path / "study", tmp_path / "model"
    study.mkdir()
    for sample in (tube(seed, events, 20, 4) for seed in range(4)):
        path = study / f"{sample.name}.{suffix}"
        if suffix == "fcs":
            cs.write_fcs(path, cs.Sample(150 * np.sinh(sample.events), sample.markers))
        else:
            pd.DataFrame(sample.events, columns=sample.markers).round(4).to_csv(path, index=False)
        cs.write_clr(path.with_suffix(".clr"), sample.gates)
    folders = (tmp_path / f"out{number}" for number in range(100))

    def fresh(*arguments):
        return lambda: command(*arguments, "--out", next(folders))()

    works = {
        "python -c 'import numpy'": python("-c", "import numpy"),
        "--help": command("--help"),
        "inspect, one file": command("inspect", path),
        "reading the files and gates": read_all(study),
        "train": command("train", study, "--out", model),
        "predict --no-report": fresh("predict", model, study, "--no-report"),
        "predict": fresh("predict", model, study),
        "validate --no-report": fresh("validate", study, "--no-report"),
        "cluster --no-report": fresh("cluster", study, "--no-report"),
        "compare --no-report": fresh("compare", study, "--no-report"),
        "suggest": command("suggest", study, "-n", 2),
    }
    show(f"4 {suffix} files of {events:,} events x 20 markers, 4 populations", works)


def test_workspace(tmp_path):
    workspace, model = shared("data/flowatlas_tissue_t/raw/workspace.wsp"), tmp_path / "model"
    works = {
        "reading the files and gates": read_all(workspace),
        "inspect": command("inspect", workspace),
        "train, Th22 and its parent": command("train", workspace, "-p", "CD4 | Th22", "-o", model),
        "predict --no-report": command(
            "predict", model, workspace, "-o", tmp_path / "out", "--no-report"
        ),
    }
    show("The FlowAtlas workspace, 14 files", works)


def test_two_threads():
    sample = tube(0, 4_000_000, 12, 1)
    events, some = sample.events, sample.events[:1_000]
    model, clusters = cs.GateEnsemble().fit([sample]), cs.Floptics().fit(sample)
    population = model.groups_[0].method.populations[0]
    arcsinh, few = (
        Preparation.plan([sample.header], transform=5),
        [tube(s, 20_000, 12, 1) for s in range(12)],
    )
    kernels = {
        "transform": lambda: arcsinh.apply(sample),
        "faithful downsampling": lambda: cs.faithful_downsample(events[:1_000_000]),
        "equation 5": lambda: cs.hellinger_matrix(few, method="paper"),
        "nearest landmarks": lambda: _core.nearest_landmarks(job(), events[:500_000], some),
        "prefilter and scores": lambda: population.outline.scores(
            events, population.placement.middles
        ),
        "SVM decisions": lambda: _core.laplacian_decisions(
            job(), events[:100_000], some, some[:, 0].copy()
        ),
        "clustering": lambda: cs.Floptics().fit(sample),
        "cluster labels": lambda: clusters.predict(sample),
    }
    print()
    for name, kernel in kernels.items():
        times = []
        for threads in (1, 2):
            with using(threads):
                times.append(seconds(kernel, budget=1.5))
        print(
            f"  {name:28}{1e3 * times[0]:8.0f} ms on one thread: {times[0] / times[1]:.2f}x on two"
        )
