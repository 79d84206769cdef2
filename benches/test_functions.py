"""Every public function, on small and large inputs, beside a peer or the cost of its I/O."""

import os
from functools import partial

import anndata
import flowio
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from pyarrow import csv
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

import cytosift as cs
from lightgbm_baseline import BoostedTrees
from timing import seconds, show
from tubes import drawn_tube, tube

# Events, markers and populations.
SIZES = [(500, 2, 1), (100_000, 12, 4), (1_000_000, 50, 30), (10_000_000, 8, 2)]
TITLE = "{:,} events x {}, {} populations"


def nearest_of_random(events, among):
    """What any downsampling must at least do, with no search for a radius."""
    rows = np.random.default_rng(0).choice(len(among), min(1_000, len(among)), replace=False)
    return pairwise_distances_argmin(events, among[rows])


def landmark_matrix(cohort):
    subsamples = [sample.events[:: len(sample.events) // 10_000 + 1] for sample in cohort]
    pool = np.concatenate(subsamples)
    counts = [
        np.bincount(nearest_of_random(subsample, pool), minlength=1_000) for subsample in subsamples
    ]
    roots = np.sqrt(counts / np.sum(counts, axis=1, keepdims=True))
    return 1 - roots @ roots.T


def trees_left_out(cohort):
    for sample in cohort:
        BoostedTrees(list(sample.gates)).fit([s for s in cohort if s is not sample]).masks(sample)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_computing(size):
    sample = tube(0, *size)
    cohort = [sample, *(tube(seed, min(size[0], 100_000), *size[1:]) for seed in (1, 2, 3))]
    events, gates = sample.events, sample.gates
    model, trees = cs.GateEnsemble().fit(cohort), BoostedTrees(list(gates)).fit(cohort)
    clusters, means = cs.Floptics(), KMeans(12, random_state=0)
    matrix = "scikit-learn", partial(landmark_matrix, cohort)
    jobs = {
        "GateEnsemble.fit": (partial(model.fit, cohort), "LightGBM", partial(trees.fit, cohort)),
        "GateEnsemble.predict": (
            lambda: model.predict(sample).masks,
            "LightGBM",
            partial(trees.masks, sample),
        ),
        "cross_validate": (
            partial(cs.cross_validate, model, cohort),
            "LightGBM",
            partial(trees_left_out, cohort),
        ),
        "Floptics.fit": (partial(clusters.fit, sample), "k-means", partial(means.fit, events)),
        "faithful_downsample": (
            partial(cs.faithful_downsample, sample),
            "scikit-learn",
            partial(nearest_of_random, events, events),
        ),
        "hellinger_matrix": (partial(cs.hellinger_matrix, cohort), *matrix),
        "compare": (partial(cs.compare, cohort), *matrix),
        "suggest": (partial(cs.suggest, cohort, 2), *matrix),
        "medians": (
            partial(cs.medians, sample, gates),
            "NumPy",
            lambda: [np.median(events[gate], axis=0) for gate in gates.values()],
        ),
    }
    show(TITLE.format(*size), jobs)


def flushed(path, write):
    with path.open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_reading_and_writing(size, tmp_path):
    sample = tube(0, *size)
    events, gates, frame = sample.events, sample.gates, pd.DataFrame(sample.events)
    frame.columns = sample.markers
    adata = anndata.AnnData(events, var=pd.DataFrame(index=sample.markers))
    fcs, text, parquet, h5ad, clr, out = (
        tmp_path / f"a.{suffix}" for suffix in ("fcs", "csv", "parquet", "h5ad", "clr", "out")
    )
    cs.write_fcs(fcs, sample)
    cs.write_clr(clr, gates)
    csv.write_csv(pa.table(frame), text)
    frame.to_parquet(parquet)
    adata.write_h5ad(h5ad)

    def flowio_events():
        return flowio.FlowData(str(fcs)).as_array(False)

    def arrow_events(path):
        return np.ascontiguousarray(csv.read_csv(path).to_pandas(), np.float32)

    def arrow_gates():
        table = pa.table({name: mask.view(np.uint8) for name, mask in gates.items()})
        flushed(out, partial(csv.write_csv, table))

    jobs = {
        "read, FCS": (partial(cs.read, fcs), "FlowIO", flowio_events),
        "read, FCS and CLR gates": (
            partial(cs.read, fcs, gates=clr),
            "FlowIO, Arrow",
            lambda: (flowio_events(), csv.read_csv(clr)),
        ),
        "read, CSV": (partial(cs.read, text), "Arrow", partial(arrow_events, text)),
        "read, Parquet": (
            partial(cs.read, parquet),
            "pandas",
            lambda: np.ascontiguousarray(pd.read_parquet(parquet)),
        ),
        "read, .h5ad": (partial(cs.read, h5ad), "anndata", partial(anndata.read_h5ad, h5ad)),
        "write_clr": (partial(cs.write_clr, out, gates), "Arrow", arrow_gates),
        "write_fcs": (
            partial(cs.write_fcs, out, sample),
            "the bare values",
            partial(flushed, out, events.tofile),
        ),
        "write_populations": (
            partial(cs.write_populations, tmp_path / "split", sample, gates),
            "the bare values",
            lambda: [flushed(out, events[gate].tofile) for gate in gates.values()],
        ),
        "to_obs": (partial(cs.to_obs, adata, gates), "pandas", lambda: adata.obs.assign(**gates)),
    }
    show(TITLE.format(*size), jobs)


def test_forms_of_input():
    sample = tube(0, 1_000_000, 20, 2)
    model, values = cs.GateEnsemble().fit([sample]), sample.events
    named = partial(cs.Sample, markers=sample.markers)
    forms = {
        "float32": values,
        "float64": values.astype(np.float64),
        "Fortran order": np.asfortranarray(values),
        "DataFrame": pd.DataFrame(values.astype(np.float64, order="F"), columns=sample.markers),
        "AnnData": anndata.AnnData(values, var=pd.DataFrame(index=sample.markers)),
    }

    def predict(form):
        return model.predict(named(form) if isinstance(form, np.ndarray) else form).masks

    jobs = {}
    for name, form in forms.items():
        copy = "a copy", getattr(form, "X", form).copy
        jobs[f"{name}: predict"] = (partial(predict, form), *copy)
        jobs[f"{name}: Floptics.fit"] = (partial(cs.Floptics().fit, form), *copy)
    show("1,000,000 events x 20", jobs)


def drawn(plot, *arguments):
    figure = Figure((5, 4), layout="constrained")
    plot(*arguments, ax=figure.add_subplot())
    figure.savefig(os.devnull, format="png")


@pytest.mark.parametrize("size", [SIZES[0], SIZES[2]], ids=str)
def test_plots_and_models(size, tmp_path):
    cohort = [tube(seed, size[0] if seed == 0 else 20_000, *size[1:]) for seed in range(4)]
    for number, sample in enumerate(cohort):
        sample.metadata = {"lab": "AB"[number % 2]}
    sample, model = cohort[0], cs.GateEnsemble().fit(cohort)
    clusters, comparison = cs.Floptics().fit(sample), cs.compare(cohort)
    check = cs.cross_validate(cs.GateEnsemble(["p0"]), cohort)
    counts, found = model.predict(sample).counts, comparison.difference("A", by="lab")
    shaped = drawn_tube(0, *size)
    arguments = {
        "density": (sample, "CD0", "CD1", {"p0": sample.gates["p0"]}),
        "histograms": (cohort, "CD0"),
        "population": (model, sample, "p0"),
        "clusters": (clusters, sample),
        "cluster": (clusters, sample, 0),
        "gate": (shaped, shaped.gate_tree, "p0"),
        **dict.fromkeys(["heatmap", "reachability", "bin_map"], (clusters,)),
        **dict.fromkeys(["divergence_matrix", "sorted_divergence", "roc"], (comparison,)),
        **dict.fromkeys(["difference", "marker_ranks"], (found,)),
        **dict.fromkeys(["scores", "agreement"], (check, "p0")),
        "counts": (counts, "p0"),
        "count_pairs": (counts, "p0", "p0"),
    }
    works = {f"plot.{n}": partial(drawn, getattr(cs.plot, n), *a) for n, a in arguments.items()}
    works["empty axes"] = partial(drawn, lambda ax: None)
    works["plot.best_pairs"] = partial(cs.plot.best_pairs, model, sample, "p0")
    works["plot.strategy"] = partial(cs.plot.strategy, shaped, shaped.gate_tree)
    works["save"] = partial(model.save, tmp_path / "model")
    works["load"] = partial(cs.load, tmp_path / "model")
    print("\n" + TITLE.format(*size))
    for name, work in works.items():
        print(f"  {name:42}{1e3 * seconds(work):10.1f} ms")
