"""Metadata joined to a cohort, and the choice of samples by name or by it."""

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from cytosift.errors import FileError, SettingError
from fcs_files import above, population, tube, workspace, write

X = np.arange(12.0).reshape(6, 2)


@pytest.fixture
def study(tmp_path):
    for name in "a", "b", "day1/c", "day2/c":
        write(tmp_path / f"raw/{name}.fcs", X)
    return tmp_path


def opened(study, text, **options):
    (study / "meta.csv").write_text(text, encoding="utf-8")
    files = sorted(study.glob("raw/**/*.fcs"))
    return cs.Cohort.open(files, metadata=study / "meta.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "file,donor\nraw/a.fcs,01\nraw/b.fcs,02\nraw/day1/c.fcs,03\nraw/day2/c.fcs,04\n",
        "File Name;donor\nday2\\C.FCS;04\nB;02\nD:\\x\\day1\\c.fcs;03\na.fcs;01\n",
        "Study 7\n\nSample ID,donor\nA,01\nb.fcs,02\nday1_c,03\nday2_c,04\n",
    ],
)
def test_rows_are_joined_by_file_or_sample_name(study, text):
    donors = opened(study, text).metadata.to_dict()
    assert donors == {"donor": {"a": "01", "b": "02", "day1_c": "03", "day2_c": "04"}}


def test_rows_that_match_no_file_or_two_are_listed_and_not_used(study):
    with pytest.warns(cs.CytosiftWarning) as said:
        cohort = opened(study, "file,donor\na.fcs,1\nc.fcs,2\nlost.fcs,3\nb.fcs,4\nb,5\n")
    assert cohort.metadata["donor"].tolist() == ["1", "", "", ""]
    endings = [str(note.message).rpartition(": ")[2] for note in said]
    assert endings == ["lost.fcs.", "c.fcs (day1_c, day2_c).", "b.", "day1_c, day2_c."]
    with pytest.raises(FileError, match=r"meta\.csv gives no sample.*lost\.fcs"):
        opened(study, "file,donor\nlost.fcs,3\n")


def test_the_row_of_a_namesake_is_not_joined(study):
    (study / "meta.csv").write_text("file,donor\nraw/day1/c.fcs,1\nraw/a.fcs,2\n")
    files = [study / "raw/day2/c.fcs", study / "raw/a.fcs"]
    with pytest.warns(cs.CytosiftWarning):
        cohort = cs.Cohort.open(files, metadata=study / "meta.csv")
    assert cohort.metadata["donor"].tolist() == ["", "2"]


def test_a_sheet_beside_a_workspace_counts_each_file_once(study):
    gate = population("T", above("FL1-A", 5))
    wsp = workspace(study / "s.wsp", tube("raw/a.fcs", 6, gate), tube("raw/b.fcs", 6, gate))
    (study / "s.csv").write_text("file,sample,donor\nb.fcs,B,2\nraw/a.fcs,A,1\n")
    for sources in [wsp, study / "s.csv"], [study / "s.csv", wsp]:
        found = {(s.name, s.metadata["donor"], s.gates["T"].sum()) for s in cs.Cohort.open(sources)}
        assert found == {("A", "1", 3), ("B", "2", 3)} and len(cs.Cohort.open(sources)) == 2
    joined = cs.Cohort.open(wsp, metadata=study / "s.csv")
    assert joined.metadata.to_dict("list") == {"sample": ["A", "B"], "donor": ["1", "2"]}


def test_selection_by_name_and_by_metadata(study):
    table = pd.DataFrame({"dose": [0, 5, 5, 9], "lab": [*"xxyy"]}, ["a", "b", "day1_c", "day2_c"])
    files = sorted(study.glob("raw/**/*.fcs"))
    cohort = cs.Cohort.open(files, metadata=table)
    pd.testing.assert_frame_equal(cohort.metadata, table.rename_axis("sample"))
    assert cohort.select(dose=5).names == ["b", "day1_c"]
    assert cohort.select(dose=[0, 5], LAB="X").names == ["a", "b"]
    assert cohort[(table["dose"] > 4)[::-1]].names == ["b", "day1_c", "day2_c"]
    assert cohort[["b", 0]].names == ["b", "a"]
    assert cs.Cohort.open(files, samples=["day2/c.fcs", "B.fcs"]).names == ["b", "day2_c"]
    for names, values, cause in [
        ("z", {}, "no sample 'z'"),
        ("c.fcs", {}, "any of day1_c, day2_c"),
        (None, {"dose": 7}, "No sample has dose 7"),
        (None, {"age": 7}, "no column 'age'"),
    ]:
        with pytest.raises(SettingError, match=cause):
            cohort.select(names, **values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["samples.csv", "doses.csv"])
def test_the_metadata_in_a_folder_is_neither_its_sheet_nor_a_sample(tmp_path, name):
    (tmp_path / "a.csv").write_text("CD4,CD8\n1,2\n")
    (tmp_path / name).write_text("sample,dose\na,5\n")
    cohort = cs.Cohort.open(tmp_path, metadata=tmp_path / name)
    assert cohort.metadata.to_dict() == {"dose": {"a": "5"}}
