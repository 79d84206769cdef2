"""Which channels are markers, and what has been done to their values already."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cytosift as cs
from cytosift.data.conversion import as_sample
from cytosift.data.spillover import Spillover
from cytosift.errors import SettingError
from cytosift.gates import Dimension, Gate, GateTree, Rectangle
from cytosift.prepare.preparation import Preparation
from fcs_files import spill, write
from reference_data import shared

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")

N = 6_000
RNG = np.random.default_rng(0)
DYES, MARKERS = ["FITC-A", "PE-A", "APC-A"], ["CD3", "CD4", "CD8"]
CHANNELS, LABELS = ["FSC-A", *DYES], ["", *MARKERS]
MATRIX = np.array([[1, 0.25, 0.01], [0.05, 1, 0.12], [0, 0.03, 1]])
SPILL = {"SPILL": spill(DYES, MATRIX)}
SCATTER = RNG.normal(90_000, 12_000, N)
DYE = RNG.normal(0, 80, (N, 3)) + (RNG.random((N, 3)) < 0.4) * RNG.lognormal(9, 0.4, (N, 3))
TRUE, MEASURED = np.c_[SCATTER, DYE], np.c_[SCATTER, DYE @ MATRIX]
PREPARED = np.c_[SCATTER * 5 / 2**18, np.arcsinh(DYE / 150)]
IONS = RNG.poisson(np.where(RNG.random((N, 3)) < 0.3, 300, 0.3)) * RNG.uniform(0.9, 1, (N, 3))


def prepared(sample, **options):
    sample = as_sample(sample)
    return Preparation.plan([sample.header], **options).apply(sample)


def assert_prepared(sample, expected=PREPARED):
    assert_allclose(prepared(sample), expected, 0, 1e-3)


def markers_of(path):
    [header] = cs.Cohort.open(path).headers()
    assert header.state == cs.read(path).header.state
    return list(Preparation.plan([header]).markers)


ADDED = {
    "T0": np.cumsum(RNG.integers(1, 90_000, N)) % 2**24,
    "T1": np.full(N, 3),
    "INFO": RNG.choice([2**20, 3 * 2**20], N),
    "DeltaTime": RNG.exponential(300, N),
    "Sort Result Bits": RNG.integers(0, 2**16, N),
    "Event_length": RNG.integers(10, 150, N),
    "remove_from_all": RNG.uniform(1, 9_999, N),
    "Zeile": np.arange(N),
    "passed": RNG.integers(0, 2, N),
    "Knoten": RNG.integers(1, 50, N),
}


@pytest.mark.parametrize("name", ADDED)
def test_what_instruments_and_programs_add_is_no_marker(tmp_path, name):
    path = write(tmp_path / "a.fcs", np.c_[TRUE, ADDED[name]], [*CHANNELS, name], LABELS)
    with pytest.warns(cs.CytosiftWarning, match=f"hold no marker: {name}"):
        assert markers_of(path) == ["FSC-A", *MARKERS]
    assert prepared(cs.read(path), markers=[name]).shape == (N, 1)


def test_the_type_of_a_channel_outranks_its_name_and_its_values(tmp_path):
    values, types = np.c_[DYE[:, :2], np.ones(N)], {"$P2TYPE": "Index", "$P3TYPE": "Mass"}
    assert markers_of(write(tmp_path / "a.fcs", values, ["A", "B", "C"], (), types)) == ["A", "C"]


def test_a_table_loses_its_row_numbers_but_not_a_marker_that_it_is_sorted_by(tmp_path):
    frame = pd.DataFrame(PREPARED[:, 1:], columns=["Foxp3", "Ki67", "Helios"]).sort_values("Ki67")
    frame.assign(n=range(N), kept=ADDED["passed"]).to_csv(tmp_path / "a.csv", index=False)
    assert markers_of(tmp_path / "a.csv") == ["Foxp3", "Ki67", "Helios"]


@pytest.mark.parametrize("typed", [True, False])
def test_of_raw_unmixed_and_imaging_channels_the_unmixed_are_used_as_they_are(tmp_path, typed):
    raw = [f"V{j} ({400 + 15 * j})-A" for j in range(1, 17)]
    names = [*CHANNELS, *raw, "Size (FSC)", "FSC-T"]
    types = ["Forward Scatter", *["Unmixed Fluorescence"] * 3, *["Raw Fluorescence"] * 16]
    keywords = {f"$P{j}TYPE": text for j, text in enumerate(types, 1) if typed} | SPILL
    values = np.c_[TRUE, RNG.lognormal(7, 1, (N, 18))]
    assert_prepared(cs.read(write(tmp_path / "a.fcs", values, names, LABELS, keywords)))


def test_spectral_unmixing_gives_dyes_and_no_residuals(tmp_path):
    spectra = np.array([[1, 0.5, 0.2, 0.1], [0.1, 0.3, 1, 0.6]])
    names = ["B1-A", "B2-A", "B3-A", "B4-A"]
    path = write(tmp_path / "a.fcs", DYE[:, :2] @ spectra, names)
    sample = cs.read(path, compensation=Spillover.of_spectra(names, [0, 2], spectra))
    assert_prepared(sample, PREPARED[:, 1:3])


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (MEASURED, {}),
        (MEASURED, {"transformation": "applied"}),
        (MEASURED, {"transformation": "custom"}),
        (TRUE, {"transformation": "applied"}),
        (np.c_[SCATTER, PREPARED[:, 1:]], {"transformation": "custom"}),
        (np.c_[SCATTER, PREPARED[:, 1:3], DYE[:, 2]], {"transformation": "custom"}),
        (np.c_[SCATTER, PREPARED[:, 1:]], {}),
        (np.c_[SCATTER, PREPARED[:, 1:]], {f"$P{j}R": 6 for j in (2, 3, 4)}),
    ],
    ids=[
        "raw",
        "copied",
        "time changed",
        "compensated",
        "transformed",
        "partly",
        "unmarked",
        "new ranges",
    ],
)
def test_whatever_r_has_done_to_a_file_is_done_once(tmp_path, values, keywords):
    sample = cs.read(write(tmp_path / "a.fcs", values, CHANNELS, LABELS, SPILL | keywords))
    assert_prepared(sample)
    cs.write_fcs(tmp_path / "copy.fcs", sample)
    assert_prepared(cs.read(tmp_path / "copy.fcs"))


@pytest.mark.parametrize("matrix", [MATRIX, np.eye(3)], ids=["raw", "compensated"])
def test_a_few_bright_cells_show_whether_r_has_compensated_a_file(tmp_path, matrix):
    dye = np.random.default_rng(1).normal(0, 80, (40_000, 3))
    dye[300::1_000, 0] += 20_000
    keywords = SPILL | {"transformation": "applied"}
    path = write(tmp_path / "a.fcs", dye @ matrix, DYES, MARKERS, keywords)
    assert markers_of(path) == MARKERS
    assert_prepared(cs.read(path), np.arcsinh(dye / 150))


def test_a_gate_does_not_compensate_a_compensated_file_again(tmp_path):
    keywords = SPILL | {"transformation": "applied"}
    sample = cs.read(write(tmp_path / "a.fcs", TRUE, CHANNELS, LABELS, keywords))
    for matrix in "file", Spillover(tuple(DYES), MATRIX):
        gate = Gate("P", ("P",), (Dimension("CD4", "PE-A", matrix),), Rectangle(((-500, 500),)))
        assert_array_equal(GateTree([gate]).apply(sample)["P"], np.abs(DYE[:, 1]) < 500)


@pytest.mark.parametrize("name", ["data/ot_activation/raw/Activation_1", "gates/diva/124500"])
def test_real_files_are_told_from_their_compensated_copies(tmp_path, name):
    sample = cs.read(shared(f"{name}.fcs"))
    matrix, events = sample.spillover, sample.events.copy()
    columns = [sample.channels.index(channel) for channel in matrix.channels]
    events[:, columns] = events[:, columns] @ np.linalg.inv(matrix.matrix)
    keywords = {"SPILL": sample.keywords["SPILL"], "transformation": "applied"}
    copy = cs.read(write(tmp_path / "a.fcs", events, sample.channels, sample.markers, keywords))
    assert_allclose(prepared(copy), prepared(sample), 0, 1e-3)


OLD_MATRICES = {
    "$COMP": {"$COMP": ",".join(map(str, [3, *MATRIX.ravel()]))},
    "subtracted percent": {
        "$COMP": ",".join(map(str, [3, *(200 * np.eye(3) - 100 * MATRIX.T).ravel()]))
    },
    "$DFC": {f"$DFC{i + 1}TO{j + 1}": 100 * s for (i, j), s in np.ndenumerate(MATRIX) if i != j},
}


@pytest.mark.parametrize("form", OLD_MATRICES)
def test_an_old_matrix_is_applied_unless_the_instrument_has_applied_it(tmp_path, form):
    for values, said in (MEASURED, "is applied"), (TRUE, "is not applied"):
        with pytest.warns(cs.CytosiftWarning, match=said):
            sample = cs.read(
                write(tmp_path / "a.fcs", values, CHANNELS, LABELS, OLD_MATRICES[form])
            )
        assert_prepared(sample)


@pytest.mark.parametrize("form", ["{:.3f}", "{:g}"])
def test_decimal_commas_in_a_spillover_keyword(tmp_path, form):
    entries = [form.format(entry).replace(".", ",") for entry in MATRIX.ravel()]
    keywords = {"SPILL": spill(DYES, entries)}
    assert_prepared(cs.read(write(tmp_path / "a.fcs", MEASURED, CHANNELS, LABELS, keywords)))


@pytest.mark.parametrize(
    "names",
    [
        ["Nd(144.912)-Dual", "Sm(146.914)-Dual", "Er(169.935)-Dual"],
        ["CD3(Er170)Di", "CD4(Nd145)Di", "CD8(Nd146)Di"],
        ["170Er_CD3", "145Nd_CD4", "146Nd_CD8"],
        MARKERS,
    ],
)
def test_mass_cytometry_is_known_without_its_instruments_name(tmp_path, names):
    path = write(tmp_path / "a.fcs", IONS, names, (), {f"$P{j}R": 2**22 for j in (1, 2, 3)})
    assert_prepared(cs.read(path), np.arcsinh(IONS / 5))
    assert_prepared(pd.DataFrame(IONS, columns=names), np.arcsinh(IONS / 5))


def test_a_table_of_scale_values_is_prepared_as_its_fcs_file_is(tmp_path):
    columns = ["FSC-A", *(f"Comp-{d} :: {m}" for d, m in zip(DYES, MARKERS, strict=True))]
    pd.DataFrame(TRUE, columns=columns).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(cs.CytosiftWarning, match="cofactor 150, since they are linear in a"):
        assert_prepared(cs.read(tmp_path / "a.csv"))
    assert_allclose(prepared(cs.read(tmp_path / "a.csv"), transform="none"), TRUE, 1e-6)
    assert_allclose(prepared(cs.Sample(TRUE, CHANNELS)), TRUE, 1e-6)


def test_a_table_that_starts_with_its_dim_cells_is_linear_too(tmp_path):
    values = np.r_[RNG.normal(0, 80, (9_000, 3)), DYE]
    pd.DataFrame(values, columns=MARKERS).to_parquet(tmp_path / "a.parquet")
    assert markers_of(tmp_path / "a.parquet") == MARKERS
    assert_prepared(cs.read(tmp_path / "a.parquet"), np.arcsinh(values / 150))


@pytest.mark.parametrize("scale", [1, 150, 600])
def test_transformed_tables_stay_as_they_are(scale):
    values = (PREPARED[:, 1:] + 0.5).clip(0) * scale
    assert_prepared(pd.DataFrame(values, columns=MARKERS), values.astype(np.float32))


def test_where_the_scale_is_unclear_the_user_is_asked():
    frame = pd.DataFrame(DYE / 50, columns=MARKERS)
    with pytest.raises(SettingError, match=r"may be linear.*--transform"):
        prepared(frame)
    assert_allclose(prepared(frame, transform=3), np.arcsinh(DYE / 150), 0, 1e-4)


def as_readfcs(values, reindex=True, channels=CHANNELS, labels=LABELS, matrix=MATRIX):
    """An AnnData as readfcs makes it."""
    anndata = pytest.importorskip("anndata")
    names = [label or channel for label, channel in zip(labels, channels, strict=True)]
    var = pd.DataFrame({"channel": channels, "marker": labels})
    var.index = names if reindex else [str(j + 1) for j in range(len(names))]
    meta = {"par": str(len(names)), "datatype": "F"}
    for j, (channel, label) in enumerate(zip(channels, labels, strict=True), 1):
        meta |= {f"p{j}n": channel, f"p{j}s": label, f"p{j}r": "262144"}
    if matrix is not None:
        dyes = names[1:] if reindex else DYES
        meta["spill"] = pd.DataFrame(matrix, dyes, dyes)
    return anndata.AnnData(values.astype(np.float32), var=var, uns={"meta": meta})


def split_signal(adata):
    adata.obs[adata.var_names[0]] = adata.X[:, 0]
    return adata[:, 1:].copy()


@pytest.mark.parametrize("reindex", [True, False])
@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("done", ["nothing", "compensate()", "pp.compensate", "arcsinh"])
def test_whatever_readfcs_and_pytometry_have_done_is_done_once(done, split, reindex):
    adata = as_readfcs(MEASURED if done == "nothing" else TRUE, reindex)
    if done == "pp.compensate":
        adata.layers["original"] = MEASURED
    adata = split_signal(adata) if split else adata
    if done == "arcsinh":
        adata.X[:, -3:] = PREPARED[:, 1:]
    assert_allclose(prepared(adata, markers=["FSC-A", *MARKERS]), PREPARED, 0, 1e-3)


def test_an_analogue_file_is_transformed_once_after_split_signal(tmp_path):
    channels, linear = ["FL2-W", "FL1-H", "FL2-H"], 10 ** RNG.uniform(0, 4, (N, 3))
    adata, expected = as_readfcs(linear, True, channels, [""] * 3, None), np.arcsinh(linear / 5)
    adata.uns["meta"] |= {f"p{j}r": "10000" for j in (1, 2, 3)}
    adata = split_signal(adata)
    assert_prepared(adata, expected[:, 1:])
    adata.X = expected[:, 1:].astype(np.float32)
    assert_prepared(adata, expected[:, 1:])
    keywords = {"$CYT": "FACSCalibur", "$P1R": 10_000, "$P2R": 10_000}
    unstained = linear[:, 1:] ** 0.25
    for values, right in (adata.X, adata.X), (unstained, np.arcsinh(unstained / 5)):
        assert_prepared(
            cs.read(write(tmp_path / "a.fcs", values, channels[1:], (), keywords)), right
        )


def test_anndata_on_a_biexponential_scale_or_from_a_mass_cytometer():
    shown = (460 + 400 * np.arcsinh(TRUE / 50)).clip(0, 4096).astype(np.float32)
    assert_prepared(as_readfcs(shown), shown)
    metals = {"channels": ["Er170Di", "Nd145Di", "Nd146Di"], "labels": MARKERS, "matrix": None}
    shown = (460 + 400 * np.arcsinh(IONS / 50)).astype(np.float32)
    assert_prepared(as_readfcs(shown, **metals), shown)
    for values in IONS, np.arcsinh(IONS / 5):
        assert_prepared(as_readfcs(values, **metals), np.arcsinh(IONS / 5))


@pytest.mark.parametrize("options", [{}, {"prepared": True}, {"transform": "none"}])
def test_a_sample_goes_to_anndata_and_back(tmp_path, options):
    pytest.importorskip("anndata")
    sample = cs.read(write(tmp_path / "a.fcs", MEASURED, CHANNELS, LABELS, SPILL))
    sample.gates["T"], sample.metadata = DYE[:, 0] > 1000, {"donor": "d1", "dose": 2}
    expected = {"prepared": PREPARED, "transform": TRUE}.get(next(iter(options), ""), MEASURED)
    frame, adata = sample.to_frame(**options), sample.to_anndata(**options)
    assert list(frame) == ["FSC-A", *MARKERS, "gate:T"]
    for values in frame.iloc[:, :4], adata.X:
        assert_allclose(values, expected, 1e-5, 0.01)
    assert adata.obs.iloc[0, :3].tolist() == ["d1", 2, "a"]
    adata.write_h5ad(tmp_path / "a.h5ad")
    for back in as_sample(adata), cs.read(tmp_path / "a.h5ad"):
        assert_prepared(back)
        assert_array_equal(back.gates["T"], sample.gates["T"])


def test_a_subset_is_prepared_as_its_sample_is(tmp_path):
    sample = cs.read(write(tmp_path / "a.fcs", MEASURED, CHANNELS, LABELS, SPILL))
    mask = sample.gates["T"] = DYE[:, 0] > 1000
    for subset in sample.subset("t"), sample.subset(mask):
        assert_prepared(subset, PREPARED[mask])
        assert subset.gates["T"].all() and subset.header.n_events == mask.sum()


def test_an_anndata_of_several_files_is_several_samples(tmp_path):
    adata, tubes = as_readfcs(MEASURED), RNG.choice(["b", "a", "c"], N)
    tubes[:3] = "b", "a", "c"
    adata.obs = adata.obs.assign(sample=tubes, dose=(tubes == "a") * 5, noise=RNG.random(N))
    adata.write_h5ad(tmp_path / "all.h5ad")
    cohorts = cs.Cohort.from_anndata(adata, "sample"), cs.Cohort(adata), cs.Cohort.open(tmp_path)
    for cohort in cohorts:
        assert cohort.metadata.to_dict() == {"dose": {"b": 0, "a": 5, "c": 0}}
        assert_prepared(cohort["a"], PREPARED[tubes == "a"])
    cs.to_obs(adata, [{"big": s.events[:, 0] > 9e4} for s in cohorts[0]], by="sample")
    assert_array_equal(adata.obs["cytosift:big"], adata.X[:, 0] > 9e4)
    with pytest.warns(cs.CytosiftWarning, match="several files, whose events are pooled"):
        as_sample(adata)
    adata.obs = pd.DataFrame(index=[str(i % 2_000) for i in range(N)])
    with pytest.raises(cs.CytosiftError, match=r"several files.*from_anndata"):
        cs.Cohort(adata)
