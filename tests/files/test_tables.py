"""Tables of events and gate files, as people save them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cytosift as cs
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.errors import FileError, GateError
from fcs_files import write

EVENTS = np.float32([[1.5, -20], [3.25, 4000], [0.125, 6]])
CLEAN = "CD4,CD8,gate:Th17,label\n1.5,-20,true,001\n3.25,4000,false,NA\n0.125,6,false,ungated\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "German Excel": "\ufeffsep=;\r\n"
    + CLEAN.translate({44: ";", 46: ",", 10: "\r\n"}).replace("true", "WAHR"),
    "title and empty rows": "Export, 3 May,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "letter case": CLEAN.replace("gate:", "Gate: ").replace("label", "LABEL").replace("true", "1"),
    "spaces": CLEAN.replace(",", ", "),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "R row names": "".join(f"{f'e{i},' * bool(i)}{line}\n" for i, line in enumerate(CLEAN.split())),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


def members(sample):
    return {name: np.flatnonzero(mask).tolist() for name, mask in sample.gates.items()}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "a.csv").write_bytes(SAVED[form].encode())
    [sample] = cs.Cohort.open(tmp_path / "a.csv")
    assert_array_equal(sample.events, EVENTS)
    assert sample.markers == ["CD4", "CD8"]
    assert members(sample) == {"001": [0], "NA": [1], "Th17": [0]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1,2\n3,4\n", "no row of channel names"),
        (b"A,B\n", "no events"),
        (b"A,A\n1,2\n", "several columns named A"),
        (b"A,B\n1,oops\n3,4\n5,6\n", "column B: this is no number: 'oops'"),
        (b"A,B\n1,2\n3,4\n5,6\n7", "Expected 2 columns, got 1"),
        (b"A,B\n1,5,2,5\n", "With decimal commas"),
        (b"A\tB\n1,234\t7\n", "thousands or decimals"),
        ("A,B\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(FileError, match=rf"a\.csv.*{cause}"):
        cs.read(tmp_path / "a.csv")


def test_parquet(tmp_path):
    frame = pd.DataFrame(EVENTS, [7, 3, 5], ["CD4", "CD8"]).astype({"CD8": int, "CD4": float})
    frame["label"] = pd.Categorical(["T", None, "T"], ["B", "T"])
    frame["gate:rare"], frame["gate:never drawn"] = False, np.nan
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    [entry] = cs.Cohort.open(tmp_path).entries
    assert_array_equal(entry.load().events, EVENTS)
    assert members(entry.load()) == {"T": [0, 2], "rare": []}
    assert (entry.header().populations, entry.header().n_events) == (("T", "rare"), 3)
    (tmp_path / "a.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(FileError, match=r"a\.parquet cannot be read as a Parquet file"):
        entry.header()


@pytest.fixture
def gated(tmp_path):
    def gated(text):
        (tmp_path / "gates.csv").write_bytes(text.encode())
        return cs.read(write(tmp_path / "a.fcs", np.zeros((4, 1))), gates=tmp_path / "gates.csv")

    return gated


@pytest.mark.parametrize(
    ("text", "expected", "labelled"),
    [
        ("T,B\r\n1,0\r\n1,1\r\n0,0\r\n0,1", {"T": [0, 1], "B": [1, 3]}, False),
        ("Gates;\nT;B\n0,9;0\n\n0,5;1\n0,1;0\n0;1\n;\n", {"T": [0, 1], "B": [1, 3]}, False),
        ('"","T"\n"1",TRUE\n"2",TRUE\n"3",FALSE\n"4",FALSE\n', {"T": [0, 1]}, False),
        ("T\n0\n0\n0\n0\n", {"T": []}, False),
        ("T,B\n1,\n0,\n0,\n0,\n", {"T": [0]}, False),
        ("1,0\n0,1\n0,0\n0,0\n", {"class 1": [0], "class 2": [1]}, False),
        ("label\nT\nungated\nB\nT\n", {"B": [2], "T": [0, 3]}, True),
        ("My gates\nT\nungated\nB\nT\n", {"B": [2], "T": [0, 3]}, True),
        ('"T"\n"Unlabeled"\n"B"\n"T"\n', {"B": [2], "T": [0, 3]}, True),
        ("label\nT\n\nT\xa0\n\n", {"T": [0, 2]}, True),
        ("2\n1\n3\n2\n", {"1": [1], "2": [0, 3], "3": [2]}, True),
        ("event,population\n1,T\n2,ungated\n3,B\n4,T\n", {"B": [2], "T": [0, 3]}, True),
    ],
)
def test_gate_files(gated, text, expected, labelled):
    sample = gated(text)
    assert (members(sample), sample.labelled) == (expected, labelled)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("T\n1\n0\n1\n", r"3 rows, but .*a\.fcs has 4 events"),
        ("My gates\nT\nB\nT\n", "3 rows"),
        ("T\nT\nB\nT\nB\n", "5 rows"),
        ("T,B\n1,?\n0,0\n0,0\n0,0\n", "gate 'B' holds '\\?' for event 1"),
        ("T,B\n1,0\n0,7\n0,0\n0,0\n", "gate 'B' holds '7' for event 2"),
        ("T\n1\n0\nerror\n0\n", "gate 'T' holds 'error' for event 3"),
    ],
)
def test_bad_gate_files(gated, text, cause):
    with pytest.raises(GateError, match=rf"gates\.csv.*{cause}"):
        gated(text)


cells = st.text('01a é,;"\n', max_size=4)


@given(
    st.integers(1, 4).flatmap(lambda n: st.lists(st.tuples(*[cells] * n), min_size=1)),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_distinct_rows_give_back_what_the_csv_module_wrote(rows, separator, ending, last_ending):
    rows, text = rows + rows[::-1], io.StringIO(newline="")
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([["title"], *rows])
    content = text.getvalue().removesuffix("" if last_ending else ending).encode("utf-8-sig")
    columns, order = _core.distinct_rows(job(), content, ord(separator), 1, len(rows[0]))
    assert [tuple(cells[codes[i]].decode() for cells, codes in columns) for i in order] == rows
    if not any("\n" in cell for row in rows for cell in row):
        assert order.max() + 1 == len(set(rows))


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"1", "line 302 has 1: 1. Fix"),
        (b"1,\xe9", "not UTF-8"),
        (b"1,2", "'2' for event 301"),
        (b'1,"0', "line 302 is never closed"),
    ],
)
def test_a_fault_deep_in_a_gate_file_is_located(tmp_path, last, cause):
    (tmp_path / "a.clr").write_bytes(b"T,B\n" + b"1,0\n0,1\n" * 150 + last)
    with pytest.raises(cs.CytosiftError, match=cause):
        cs.read(write(tmp_path / "a.fcs", np.zeros((301, 2))), gates=tmp_path / "a.clr")


@pytest.mark.parametrize("cell", ["51 234,5", "51\u202f234", "51'234.5", "\u22121.5"])
def test_a_column_of_formatted_numbers_is_refused_and_not_left_out(tmp_path, cell):
    (tmp_path / "a.csv").write_text("FSC-A;CD4\n" + f"{cell};2\n" * 4, encoding="utf-8")
    with pytest.raises(FileError, match="not a plain number"):
        cs.read(tmp_path / "a.csv")
