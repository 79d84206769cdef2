"""What goes back to FlowJo and to spreadsheets."""

import csv

import flowio
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cytosift as cs
from cytosift.errors import OutputError
from cytosift.io.tables.results import safe_name, write_table
from cytosift.prepare.preparation import Preparation
from fcs_files import spill, write

STORED = np.random.default_rng(0).integers(0, 1024, (70_001, 2))
MATRIX = np.array([[1, 0.2], [0.1, 1]])
NAMES = ["=cmd|' /C calc'!A0", '../../"T", B/', "/FL1-A", "Müller"]
MASKS = {name: STORED[:, 0] % 5 == i for i, name in enumerate(NAMES)}


@pytest.fixture
def sample(tmp_path):
    keywords = {"$DATATYPE": "I", "$P1E": "4,0", "$P1R": 1024, "$P2G": 4, "$P1V": 550}
    keywords |= {"SPILL": spill(["FL1-A", "FL2-A"], MATRIX), "$COM": "a/b/", "DONOR": "d1"}
    data = STORED.astype("<u4").tobytes()
    return cs.read(write(tmp_path / "a.fcs", STORED, None, ["CD4"], keywords, data=data))


def test_clr_has_every_event_in_order_and_no_formula(sample, tmp_path):
    cs.write_clr(tmp_path / "a.clr", MASKS)
    with (tmp_path / "a.clr").open(encoding="utf-8", newline="") as file:
        heading, *rows = csv.reader(file)
    assert heading == [f"'{NAMES[0]}", *NAMES[1:]]
    assert_array_equal(np.array(rows).T == "1", list(MASKS.values()))
    np.testing.assert_equal(cs.read(sample.path, gates=tmp_path / "a.clr").gates, MASKS)


def test_an_fcs_copy_keeps_values_and_keywords(sample, tmp_path):
    cs.write_fcs(tmp_path / "copy.fcs", sample, MASKS)
    theirs, ours = flowio.FlowData(str(tmp_path / "copy.fcs")), cs.read(tmp_path / "copy.fcs")
    expected = np.column_stack([sample.events, *MASKS.values()])
    assert_array_equal(theirs.as_array(), expected)
    assert_array_equal(ours.events, expected)
    assert [label.strip() for label in theirs.pns_labels[2:]] == [f"gate:{n}" for n in NAMES]
    for key in "$COM", "DONOR", "$P1V", "$P1S", "SPILL":
        assert ours.keywords[key] == theirs.text[key.lstrip("$").lower()].strip()
        assert ours.keywords[key] == sample.keywords[key]
    assert Preparation.plan([ours.header]) == Preparation.plan([sample.header])
    with pytest.raises(OutputError, match="was read from"):
        cs.write_fcs(sample.path, sample)


def test_a_copy_is_not_taken_for_its_original_and_has_the_matrix_that_applies(tmp_path):
    dyes = ["FL1-A", "FL2-A"]
    keywords = {
        "$FIL": "a.fcs",
        "GUID": "17",
        "SPILL": spill(dyes, np.eye(2) + 0.4 * np.eye(2, k=1)),
    }
    path = write(tmp_path / "a.fcs", STORED[:50], keywords=keywords)
    for matrix, expected in (pd.DataFrame(MATRIX, dyes, dyes), spill(dyes, MATRIX)), ("none", None):
        cs.write_fcs(tmp_path / "copy.fcs", cs.read(path, compensation=matrix))
        text = flowio.FlowData(str(tmp_path / "copy.fcs")).text
        found = [text.get(key) for key in ("fil", "guid", "originalguid", "spill", "spillover")]
        assert found == ["copy.fcs", None, "17", expected, expected]


def test_a_copy_keeps_what_its_channels_are(tmp_path):
    keywords = {"$P2TYPE": "Classification"}
    original = cs.read(write(tmp_path / "a.fcs", STORED[:500], keywords=keywords))
    cs.write_fcs(tmp_path / "copy.fcs", original)
    assert Preparation.plan([cs.read(tmp_path / "copy.fcs").header]).markers == ("FL1-A",)


def test_a_copy_of_dim_integers_is_still_raw(tmp_path):
    dim = STORED[:500] % 12
    keywords = {"$DATATYPE": "I", "$P1R": 65536, "$P2R": 65536}
    keywords["SPILL"] = spill(["FL1-A", "FL2-A"], MATRIX)
    path = write(tmp_path / "a.fcs", dim, None, ["CD4"], keywords, data=dim.astype("<u4").tobytes())
    cs.write_fcs(tmp_path / "b.fcs", cs.read(path))
    copy = cs.read(tmp_path / "b.fcs")
    assert copy.header.state == cs.read(path).header.state
    assert_array_equal(copy.spillover.matrix, MATRIX)


def test_a_script_may_give_keywords_as_numbers_and_in_lower_case(sample, tmp_path):
    sample.keywords.update({"dose": 5, "$tot": 3, "$p1e": "4,0"})
    cs.write_fcs(tmp_path / "b.fcs", sample)
    copy = cs.read(tmp_path / "b.fcs")
    assert copy.keywords["DOSE"] == "5"
    assert_array_equal(copy.events, sample.events)


def test_clr_takes_a_name_from_a_file_name_in_an_old_encoding(tmp_path):
    cs.write_clr(tmp_path / "a.clr", {"M\udcfcller": [True]})
    assert (tmp_path / "a.clr").read_bytes() == b'"M?ller"\r\n1\r\n'


def test_a_matrix_that_a_script_gave_as_a_keyword_is_written(tmp_path):
    sample = cs.Sample(STORED[:50], ["FL1-A", "FL2-A"])
    sample.keywords = {"$SPILLOVER": spill(sample.channels, MATRIX)}
    cs.write_fcs(tmp_path / "a.fcs", sample)
    assert_allclose(cs.read(tmp_path / "a.fcs").spillover.matrix, MATRIX)


def test_a_file_per_population_stays_in_its_folder(sample, tmp_path):
    masks = MASKS | {"müller": np.zeros(len(STORED), bool)}
    paths = cs.write_populations(tmp_path / "out", sample, masks)
    assert {path.parent for path in paths} == {tmp_path / "out"}
    assert len({path.name.casefold() for path in paths}) == len(masks)
    for path, mask in zip(paths, masks.values(), strict=True):
        assert_array_equal(flowio.FlowData(str(path)).as_array(), sample.events[mask])


def test_medians_are_compensated_scale_values(sample):
    masks = {"odd": np.arange(len(STORED)) < 40_001, "even": np.arange(len(STORED)) < 4}
    table = cs.medians(sample, masks | {"none": np.zeros(len(STORED), bool)})
    assert list(table) == ["sample", "population", "CD4", "FL2-A"]
    values = sample.events @ np.linalg.inv(MATRIX)
    expected = [*(np.median(values[mask], axis=0) for mask in masks.values()), [np.nan] * 2]
    assert_allclose(table.iloc[:, 2:], expected, 1e-5)


def test_tables_hold_no_formulas(tmp_path):
    columns = {"=a": ["@x", "-1.5", "-CD4"], "n": pd.array([-1, None, 3])}
    write_table(tmp_path / "t.csv", pd.DataFrame(columns | {"f": np.float32([0.1, 2, np.nan])}))
    lines = (tmp_path / "t.csv").read_text().split()
    assert lines == ["'=a,n,f", "'@x,-1,0.1", "-1.5,,2.0", "'-CD4,3,"]


@given(st.lists(st.text("aA./\\: =\0é", max_size=4) | st.text(min_size=90), unique=True))
def test_safe_names_are_distinct_single_parts(texts):
    names = [safe_name(text) for text in [*texts, "CON", "nul.fcs"]]
    assert len(set(names)) == len(names) and not {"CON", "nul.fcs"} & {*names}
    for name in names:
        assert not {*name} & {*'/\\:*?"<>|\0'} and name == name.strip(". ")
        assert 0 < len(name.encode()) < 120
