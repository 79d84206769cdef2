"""Compensation, transforms and the check of scale, against NumPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cytosift as cs
from cytosift._parallel.resources import using
from cytosift.data.spillover import Spillover
from cytosift.errors import DataError, FileError, MarkerError, SettingError
from cytosift.io.tables.spillover import as_spillover
from cytosift.persistence.container import decode, encode
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import compensation_flags
from cytosift.qc.value_range import ValueRange
from fcs_files import flowjo_matrix, spill, write
from reference_data import shared

DYES = ["FITC-A", "PE-A"]
OWN, BETTER, OTHER = (np.array([[1, share], [0.05, 1]]) for share in (0.2, 0.3, 0.4))
TRUE = np.random.default_rng(0).lognormal(6, 2, (500, 2))


@pytest.fixture
def tube(tmp_path):
    def tube(measured, recorded, channels=DYES, **options):
        keywords = {} if recorded is None else {"SPILL": spill(DYES, recorded)}
        return cs.read(
            write(tmp_path / "t.fcs", TRUE @ measured, channels, (), keywords), **options
        )

    return tube


def prepared(sample, **options):
    return Preparation.plan([sample.header], **options).apply(sample)


def assert_true_values(values):
    assert_allclose(values, TRUE, 1e-4, 0.02)


@given(st.integers(1, 20_000), st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_the_kernel_matches_numpy_at_any_thread_count(events, width, mixed, seed):
    rng = np.random.default_rng(seed)
    sample = cs.Sample(np.sinh(rng.normal(0, 3, (events, width))) * 20)
    matrix = np.eye(width) + mixed * rng.uniform(0, 0.3 / width, (width, width))
    sample.spillover = Spillover(tuple(sample.channels), matrix)
    chosen = rng.permutation(width)[: rng.integers(1, width + 1)]
    plan = Preparation.plan([sample.header], [f"x{j}" for j in chosen], 150)
    with using(1):
        ours = plan.apply(sample)
    expected = (sample.events @ np.linalg.inv(matrix))[:, chosen]
    rounding = 2e-6 * np.abs(sample.events).max(axis=1, keepdims=True)
    assert (np.abs(ours - np.arcsinh(expected / 150)) < 3e-6 + rounding / 150).all()
    rows = rng.integers(0, events, 7)
    with using(3):
        assert_array_equal(plan.apply(sample), ours)
        assert_array_equal(plan.apply(sample, rows), ours[rows])
        assert_array_equal(plan.apply(sample, slice(1, 9)), ours[1:9])


def test_prepared_arrays_are_not_copied():
    sample = cs.Sample(TRUE)
    assert np.shares_memory(prepared(sample), sample.events)


@pytest.mark.parametrize("transform", [None, 5])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_unusable_values_are_named_unless_their_marker_is_unused(transform, value):
    sample = cs.Sample(TRUE, ["CD4", "CD8"], name="d1")
    sample.events[499, 1] = value
    with pytest.raises(DataError, match=r"'d1': CD8 .* first in event 500"):
        prepared(sample, transform=transform)
    assert np.isfinite(prepared(sample, transform=transform, markers=["CD4"])).all()


@pytest.mark.parametrize(
    ("channel", "keywords", "options", "cofactor"),
    [
        ("PE-A", {}, {}, 150),
        ("PE-A", {}, {"paper": True}, 100),
        ("PE-A", {}, {"transform": "7.5"}, 7.5),
        ("Nd142Di", {}, {}, 5),
        ("B1-A", {"$CYT": "Aurora", "$P2R": 2**22}, {}, 3000),
        ("FL1-A", {"$CYT": "CytoFLEX", "$P2R": 2**24}, {}, 1000),
    ],
)
def test_fluorescence_gets_its_cofactor_and_scatter_stays_linear(
    tmp_path, channel, keywords, options, cofactor
):
    sample = cs.read(write(tmp_path / "a.fcs", TRUE, ["SSC-A", channel], (), keywords))
    plan = Preparation.plan([sample.header], **options)
    features = plan.apply(sample)
    assert_allclose(
        features, np.c_[TRUE[:, 0] * 5 / 2**18, np.arcsinh(TRUE[:, 1] / cofactor)], 1e-6, 1e-6
    )
    for j in range(2):
        assert_allclose(plan.to_instrument(j, plan.from_instrument(j, TRUE[:, j])), TRUE[:, j])
        assert_allclose(plan.from_instrument(j, TRUE[:, j]), features[:, j], 1e-6, 1e-6)


def test_unclear_transforms_are_refused(tube):
    headers = [tube(OWN, OWN).header, cs.Sample(TRUE, DYES).header]
    with pytest.raises(SettingError, match="treat all alike"):
        Preparation.plan(headers)
    for transform in "logicle", 0, -5, np.nan, True:
        with pytest.raises(SettingError, match="arcsinh cofactor"):
            Preparation.plan(headers, transform=transform)


def test_compensation_happens_exactly_once(tube):
    assert_true_values(prepared(tube(OWN, OWN), transform="none"))
    exported = tube(np.eye(2), OWN, ["FJComp-FITC-A", "FJComp-PE-A"])
    assert_true_values(prepared(exported, transform="none"))
    assert_true_values(prepared(tube(np.eye(2), OWN, compensation="none"), transform="none"))
    swapped = tube(OWN[:, ::-1], OWN, DYES[::-1])
    assert_true_values(prepared(swapped, transform="none", markers=DYES))


def test_a_new_file_is_compensated_as_training_files_with_its_matrix_were(tube, tmp_path):
    training = tube(BETTER, OWN, compensation=pd.DataFrame(BETTER, DYES, DYES))
    plan = Preparation.plan([training.header], transform="none")
    (tmp_path / "m").write_bytes(encode("record", plan.state()))
    loaded = Preparation.from_state(decode(tmp_path / "m").state)
    assert loaded == plan and hash(loaded) == hash(plan)
    assert str(tmp_path) not in str(plan.state())
    for sample, flagged in (
        (training, False),
        (tube(BETTER, OWN), False),
        (tube(OTHER, OTHER), True),
    ):
        assert_true_values(loaded.apply(sample))
        assert bool(compensation_flags(sample.header, loaded)) == flagged
    assert not compensation_flags(
        tube(OTHER, OTHER).header, Preparation.plan([tube(OWN, OWN).header])
    )


def test_matrices_that_do_not_fit(tube):
    with pytest.raises(MarkerError, match=r"t\.fcs: its spillover matrix needs PE-A"):
        prepared(tube(OWN, OWN, ["FITC-A", "APC-A"]))
    with pytest.warns(cs.CytosiftWarning, match="names none of its channels"):
        assert_true_values(prepared(tube(np.eye(2), OWN, ["A", "B"]), transform="none"))
    with pytest.raises(MarkerError, match="none of the channels"):
        prepared(tube(OWN, None, ["A", "B"], compensation=pd.DataFrame(OWN, columns=DYES)))
    with pytest.raises(DataError, match="cannot be inverted"):
        prepared(tube(OWN, np.ones((2, 2))))


@pytest.mark.parametrize(
    "text",
    [
        "FITC-A,PE-A\n1,0.2\n0.05,1\n",
        '"","FITC-A","PE-A"\n"PE-A",0.05,1\n"FITC-A",1,0.2\n',
        '"","FITC-A","PE-A"\n"1",1,0.2\n"2",0.05,1\n',
        ",FITC-A,PE-A\nFITC-A,1,20%\nPE-A,5%,1\n",
        "Matrix 1\n<\t>\nFITC-A\tPE-A\n1\t0.2\n0.05\t1\n",
        f'<?xml version="1.0"?><gating:gatingML>{flowjo_matrix(DYES, DYES, OWN)}</gating:gatingML>',
        "FITC-A\tPE-A\nFITC-A\t1\t0.2\nPE-A\t0.05\t1\n",
        "\ufeffPanel 3;;\r\n\r\n;FITC-A :: CD4;PE-A\r\nFITC-A :: CD4;100;20,0\r\nPE-A;5,0%;100\r\n",
    ],
)
def test_spillover_files(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert as_spillover(tmp_path / "m.csv") == Spillover(tuple(DYES), OWN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A,B\n1,0\n0,1\n0,0\n", "square"),
        ("A,B\n1.2,0\n0,1\n", "diagonal"),
        ("1,0\n0,1", "names"),
        ("A,B\n1,20\n5,1\n", "A spills 2,000% into B"),
    ],
)
def test_bad_spillover_files(tmp_path, text, cause):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(FileError, match=rf"m\.csv.*{cause}"):
        as_spillover(tmp_path / "m.csv")


def test_a_matrix_with_the_names_that_r_gives(tmp_path):
    (tmp_path / "m.csv").write_text('"","PE.A","X530.30.A"\n"530/30-A",0.2,1\n"PE-A",1,0.05\n')
    path = write(tmp_path / "a.fcs", TRUE @ OWN, ["530/30-A", "PE-A"])
    assert_true_values(prepared(cs.read(path, compensation=tmp_path / "m.csv"), transform="none"))


def test_a_real_file_is_compensated_as_its_publishers_did():
    table = cs.read(shared("data/flowsom_mouse_spleen/68983.parquet"))
    raw = cs.read(shared("data/flowsom_mouse_spleen/raw/68983.fcs"))
    assert_allclose(prepared(raw, markers=table.markers), prepared(table, transform=150), 0, 1e-4)


def plain():
    return Preparation.plan([cs.Sample(np.zeros((1, 5)), [*"abcde"]).header])


def test_another_labs_gain_on_linear_values_is_no_other_scale():
    counts = np.random.default_rng(1).lognormal(4, 1, (3000, 5)).astype(np.float32)
    scale, header = ValueRange.of([counts]), cs.Sample(counts).header
    assert scale.check(header, plain(), counts / 5) == []
    assert "unlike any training sample's" in scale.check(header, plain(), counts * 5)[0].text
    with pytest.raises(DataError, match="another scale"):
        scale.check(header, plain(), np.arcsinh(counts / 5))


def test_another_scale_is_an_error_and_an_odd_channel_a_flag():
    rng = np.random.default_rng(1)
    raw = [rng.lognormal(6, 1.5, (3000, 5)).astype(np.float32) for _ in range(4)]
    curved = [np.arcsinh(x / 150) for x in raw]
    scale, header = (
        ValueRange.from_state(ValueRange.of(curved[1:]).state()),
        cs.Sample(raw[0]).header,
    )
    assert (
        scale.check(header, plain(), curved[0]) == scale.check(header, plain(), curved[0][:5]) == []
    )
    for wrong, word in (raw[0], "larger"), (np.arcsinh(curved[0] / 150), "smaller"):
        with pytest.raises(DataError, match=f"another scale.*{word}"):
            scale.check(replace(header, raw=True), plain(), wrong)
    odd = curved[0] * np.float32([1, 0, 1, 1, 1]) + np.float32([0, 0, 0, 9, 0])
    assert scale.check(header, plain(), odd) == [
        cs.Flag("value_range", "values unlike any training sample's in b, d")
    ]


@pytest.mark.parametrize("cofactor", [1, 5, 150])
def test_a_transformed_fcs_file_is_an_error_and_an_unstained_one_is_not(tmp_path, cofactor):
    rng = np.random.default_rng(1)
    stained, unstained = (rng.lognormal(mean, 1, (3000, 5)) for mean in (5, 0))
    unstained *= max(1, cofactor / 10)
    values = {
        "stained": stained,
        "unstained": unstained,
        "transformed": np.arcsinh(stained / cofactor),
    }
    files = {name: cs.read(write(tmp_path / f"{name}.fcs", x)) for name, x in values.items()}
    plan = Preparation.plan([files["stained"].header], transform=cofactor)
    scale = ValueRange.of([plan.apply(files["stained"])])
    scale.check(files["unstained"].header, plan, plan.apply(files["unstained"]))
    with pytest.raises(DataError, match="another scale"):
        scale.check(files["transformed"].header, plan, plan.apply(files["transformed"]))


@pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")
@pytest.mark.parametrize("name", ["coulter_fc500_10bit.lmd", "coulter_gallios.lmd"])
def test_dim_cells_of_a_logarithmic_instrument_are_on_its_scale(name):
    sample = cs.read(shared(f"fcs/{name}"))
    model = cs.Floptics().fit(sample)
    for k in range(model.n_clusters_):
        cluster = cs.Sample.from_header(sample.header, sample.events[model.labels_ == k])
        assert (model.predict(cluster) == k).all()
