"""Samples from arrays, DataFrames and AnnData."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix

import cytosift as cs
from cytosift.data.conversion import as_sample
from cytosift.data.spillover import Spillover
from cytosift.errors import DataError, GateError, MarkerError
from fcs_files import spill

X = np.arange(8, dtype=np.float32).reshape(4, 2)


def test_float32_in_c_order_is_not_copied():
    assert as_sample(X).events is X
    assert as_sample(np.asfortranarray(X, float)).events.flags.c_contiguous


@pytest.mark.parametrize(
    ("error", "cause", "arguments"),
    [
        (DataError, r"shape \(8,\)", (X.ravel(),)),
        (DataError, "real numbers", ([["a", "b"]],)),
        (DataError, "complex", (X * 1j,)),
        (MarkerError, "2 columns and 1 marker", (X, ["CD4"])),
        (GateError, "4 events, but its gate 'a'", (X, None, {"a": [True]})),
        (GateError, "other than true and false", (X, None, {"a": [0, 1, 2, 3]})),
        (GateError, "give gates as", (X, None, np.ones(4, bool))),
    ],
)
def test_bad_arguments(error, cause, arguments):
    with pytest.raises(error, match=cause):
        cs.Sample(*arguments)


def test_a_gate_column_wins_over_the_label_and_ungated_is_no_population():
    frame = pd.DataFrame(X, columns=["CD4", "Comp-PE-A :: CD8"])
    frame["label"] = ["T", "B", "ungated", None]
    frame["gate:T"] = [True, True, False, False]
    with pytest.warns(cs.CytosiftWarning, match="not read as channels: note"):
        sample = cs.Sample.from_frame(frame.assign(note="text"))
    assert (sample.channels, sample.markers) == (["CD4", "Comp-PE-A"], ["CD4", "CD8"])
    assert {k: v.tolist() for k, v in sample.gates.items()} == {
        "B": [0, 1, 0, 0],
        "T": [1, 1, 0, 0],
    }
    assert sample.gated("NK") and not sample.gate("NK").any()
    assert not cs.Sample.from_frame(frame.drop(columns="label")).gated("NK")


def test_a_frame_of_stored_values_in_any_order_becomes_scale_values():
    keywords = {"$PAR": 2, "$DATATYPE": "I", "$P1N": "FL1", "$P1S": "CD4", "$P1G": "2"}
    keywords |= {"$P2N": "FL2", "$P2E": "2,1", "$P2R": "4", "spill": spill([1, 2], np.eye(2))}
    sample = cs.Sample.from_frame(pd.DataFrame(X, columns=["FL2", "CD4"]), keywords)
    assert_allclose(sample.events, np.c_[10 ** (X[:, 0] / 2), X[:, 1] / 2])
    assert (sample.channels, sample.markers, sample.raw) == (["FL2", "FL1"], ["FL2", "CD4"], True)
    assert sample.spillover.channels == ("FL1", "FL2")


def test_anndata_in_and_out(tmp_path):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"FSC-A": [9.0, 8, 7, 6], "age": 1.5, "label": list("aabb")}, list("wxyz"))
    var = pd.DataFrame({"channel": ["FITC-A", "PE-A"]}, ["CD4", "CD8"])
    adata = anndata.AnnData(X, obs, var)
    cs.to_obs(adata, {"NK1/1": X[:, 0] > 3})
    cs.to_obs(adata, np.array([2, 2, -1, 0]))
    with pytest.raises(GateError, match="3 events and the AnnData 4"):
        cs.to_obs(adata, np.zeros(3))
    adata.write_h5ad(tmp_path / "a.h5ad")

    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert saved.obs["cytosift:NK1_1"].tolist() == [False, False, True, True]
    assert saved.obs["clusters"].tolist() == [2, 2, -1, 0]
    assert list(saved.uns["cytosift"]["columns"]) == ["cytosift:NK1_1", "clusters"]
    sample = cs.read(tmp_path / "a.h5ad")
    assert sample.markers == ["CD4", "CD8", "FSC-A"]
    assert sample.channels == ["FITC-A", "PE-A", "FSC-A"]
    assert_array_equal(sample.events, np.c_[X, obs["FSC-A"]])
    assert {k: v.sum() for k, v in sample.gates.items()} == {"a": 2, "b": 2}


@pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")
def test_anndata_is_compensated_only_while_it_holds_instrument_values():
    anndata = pytest.importorskip("anndata")
    matrix = pd.DataFrame([[1, 0.2], [0, 1]], ["CD4", "CD8"], ["CD4", "CD8"])
    var = pd.DataFrame({"channel": ["FITC-A", "PE-A"]}, ["CD4", "CD8"])
    adata = anndata.AnnData(X * 1000, var=var, uns={"meta": {"spill": matrix, "cyt": "LSRII"}})
    sample = as_sample(adata)
    assert sample.raw and sample.spillover == Spillover(("FITC-A", "PE-A"), matrix.to_numpy())
    transformed = anndata.AnnData(np.arcsinh(adata.X / 150), var=var, uns=adata.uns)
    adata.layers["original"] = adata.X
    for done in map(as_sample, (adata, transformed)):
        assert (done.raw, done.spillover) == (False, None)


@pytest.mark.parametrize("sparse", [False, True])
def test_an_h5ad_file_gives_what_its_anndata_does(tmp_path, sparse):
    anndata = pytest.importorskip("anndata")
    values = np.float32([[0, 900], [500, 0], [700, 800]])
    obs = {"FSC-A": [1.0, 2, 3], "label": ["T", "B", "T"], "gate:big": [True, False, True]}
    obs = pd.DataFrame(obs | {"well": ["A1", "A2", "A3"]}, index=[*"abc"])
    var = pd.DataFrame({"channel": ["FL1-A", "FL2-A"]}, index=["CD4", "CD8"])
    adata = anndata.AnnData(csr_matrix(values) if sparse else values, obs, var)
    adata.uns["meta"] = {"spill": pd.DataFrame([[1, 0.1], [0, 1]], var.index, var.index)}
    for compensated in (False, True):
        adata.write_h5ad(tmp_path / "a.h5ad")
        sample = cs.read(tmp_path / "a.h5ad")
        assert sample.events.tolist() == [[0, 900, 1], [500, 0, 2], [700, 800, 3]]
        assert sample.channels == ["FL1-A", "FL2-A", "FSC-A"] and sample.raw is not compensated
        masks = {name: mask.tolist() for name, mask in sample.gates.items()}
        assert masks == {"B": [0, 1, 0], "T": [1, 0, 1], "big": [1, 0, 1]}
        adata.layers["original"] = adata.X
