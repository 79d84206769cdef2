"""Cohorts from sheets, folders and lists."""

import datetime
import pickle

import numpy as np
import openpyxl
import pytest

import cytosift as cs
from cytosift.errors import FileError, GateError
from fcs_files import two_datasets, write

X = np.arange(12.0).reshape(6, 2)
CLR = "T\n1\n1\n0\n0\n0\n0\n"
CLEAN = "file,sample,gates,lab\nraw/a.fcs,001,raw/a.clr,NA\nraw/b.fcs,002,,1.10\n"
SAVED = {
    "clean": CLEAN,
    "European Excel": "\ufeffStudy 7;;;\r\n;;;\r\n" + CLEAN.translate({44: ";", 10: "\r\n;;;\r\n"}),
    "letter case": CLEAN.replace("file,sample,gates,lab", " File ,SAMPLE,Gates,Lab"),
    "Windows paths": CLEAN.replace("raw/a", ".\\RAW\\A"),
    "another computer": CLEAN.replace("raw/", "D:\\study\\raw\\"),
}


@pytest.fixture
def study(tmp_path):
    write(tmp_path / "raw/a.fcs", X, None, ["CD4"])
    write(tmp_path / "raw/b.fcs", X[:5])
    (tmp_path / "raw/a.clr").write_text(CLR)
    return tmp_path


def summary(cohort):
    return [(s.name, len(s.events), list(s.gates), s.metadata.get("lab")) for s in cohort]


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(study, form):
    (study / "tubes.csv").write_bytes(SAVED[form].encode())
    cohort = pickle.loads(pickle.dumps(cs.Cohort.open(study / "tubes.csv")))
    assert summary(cohort) == [("001", 6, ["T"], "NA"), ("002", 5, [], "1.10")]
    assert [header.gated("T") for header in cohort.headers()] == [True, False]
    assert [path.name.lower() for path in cohort.entries[0].files] == ["a.fcs", "a.clr"]


def test_a_workbook_in_a_folder(study):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Study"],
        [],
        ["File", "Sample", "lab"],
        ["raw/a.fcs", 1, datetime.date(2024, 5, 3)],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(study / "Samples.xlsx")
    assert summary(cs.Cohort.open(study)) == [("001", 6, [], "2024-05-03")]


def test_one_lab_in_two_cases_is_one_group(study):
    (study / "samples.csv").write_text("file,lab\nraw/a.fcs,Yale\nraw/b.fcs,yale\n")
    with pytest.warns(cs.CytosiftWarning, match="'yale' as 'Yale'"):
        assert [entry.metadata["lab"] for entry in cs.Cohort.open(study).entries] == ["Yale"] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,dose\nraw/a.fcs,1\n", "no column named 'file'"),
        ("file,lab\n", "lists no files"),
        ("file,lab\nraw/a.fcs,x\n,y\n", "line 3, names no file"),
        ("file,lab\nraw/a.fcs,Yale, CT\n", "line 2, has more cells"),
        ("file,lab,Lab\nraw/a.fcs,x,y\n", "several columns named lab"),
        ("file\nraw/a.fcs\nraw/b.fcs\n./raw/a.fcs\n", r"lists .*a\.fcs twice"),
    ],
)
def test_bad_sheets(study, text, cause):
    (study / "tubes.csv").write_text(text)
    with pytest.raises(FileError, match=rf"tubes\.csv.*{cause}"):
        cs.Cohort.open(study / "tubes.csv")


def test_a_folder_finds_gates_beside_its_files_and_skips_what_is_no_sample(study):
    (study / "raw/b.csv").write_text("label\n" + "B\n" * 5)
    (study / "raw/._a.fcs").write_text("resource fork")
    write(study / "results/fcs/a.fcs", X)
    (study / "results/.cytosift").mkdir()
    expected = [("a", 6, ["T"], None), ("b", 5, ["B"], None)]
    assert summary(cs.Cohort.open(study)) == summary(cs.Cohort.open(study / "raw")) == expected
    assert summary(cs.Cohort.open(study / "raw/a.fcs")) == expected[:1]
    with pytest.raises(FileError, match="holds no file of events"):
        cs.Cohort.open(study / "results/.cytosift")


def test_samples_of_one_name_are_told_apart(tmp_path):
    paths = [write(tmp_path / day / name, X) for day, name in (("d1", "A1.fcs"), ("d2", "a1.fcs"))]
    assert cs.Cohort.open(paths).names == ["d1_A1", "d2_a1"]
    samples = [cs.Sample(X), cs.Sample(X), cs.Sample(X, name="sample_2"), X]
    cohort = cs.Cohort.of(samples)
    assert [sample.name for sample in cohort] == ["sample", "sample_3", "sample_2", "sample_4"]
    assert samples[1].name == "sample"
    assert cohort.subset([3, 1]).entries == [cohort.entries[3], cohort.entries[1]]
    assert len(cs.Cohort.of(X)) == 1


def test_every_problem_is_reported_at_once_and_spoils_no_other_file(study):
    (study / "raw/cut.fcs").write_bytes((study / "raw/a.fcs").read_bytes()[:-5])
    write(study / "raw/none.fcs", X[:0])
    rows = ["a.fcs,", "b.fcs,a.clr", "cut.fcs,", "lost.fcs,", "none.fcs,"]
    (study / "raw/samples.csv").write_text("\n".join(["file,gates", *rows]))
    cohort = cs.Cohort.open(study / "raw")
    causes = (
        r"(?s)4 of 5.*a\.clr has 6 rows.*cut\.fcs is cut.*lost\.fcs does not.*none\.fcs holds no"
    )
    with pytest.raises(FileError, match=causes):
        cohort.headers()
    assert (len(cohort["a"].events), len(cohort.entries[1].load(gates=False).events)) == (6, 5)


def test_renaming_and_data_sets(study):
    renamed = cs.Cohort.open(study / "raw", rename={"cd4": "CD3", "FL2-A": "CD8"})
    assert [sample.markers for sample in renamed] == [["CD3", "CD8"], ["FL1-A", "CD8"]]
    (study / "plate.fcs").write_bytes(two_datasets(X, X[:2]))
    (study / "wells.csv").write_text("file,dataset\nplate.fcs,0\nplate.fcs,1\n")
    assert [len(sample.events) for sample in cs.Cohort.open(study / "wells.csv")] == [6, 2]


def test_exported_populations(tmp_path):
    events = np.random.default_rng(0).integers(0, 50, (400, 4)).astype(float)
    events[7] = events[3]
    mask, names = events[:, 0] >= events[3, 0], ["FSC-A", "SSC-A", "PE-A", "Time"]
    tube = write(tmp_path / "t1.fcs", events, names)
    write(tmp_path / "t1_Th17.fcs", events[mask][::-1, ::-1], names[::-1])
    write(tmp_path / "compensated.fcs", events[mask] * [1, 1, 0.93, 1], names)
    write(tmp_path / "export_t1_none.fcs", events[:0], names)
    rows = "file,gates,gate:Th22\nt1.fcs,t1_Th17.fcs; export_t1_none.fcs,compensated.fcs\n"
    (tmp_path / "tubes.csv").write_text(rows)
    [sample] = cs.Cohort.open(tmp_path / "tubes.csv")
    assert {k: v.tolist() for k, v in sample.gates.items()} == {
        "Th17": mask.tolist(),
        "none": [False] * 400,
        "Th22": mask.tolist(),
    }
    for stranger in events[:30] + 0.5, np.random.default_rng(1).permuted(events[:30], axis=0):
        with pytest.raises(GateError, match=r"other\.fcs cannot be matched"):
            cs.read(tube, gates={"x": write(tmp_path / "other.fcs", stranger, names)})


def test_a_renaming_that_matches_nothing_is_noted(tmp_path):
    file = write(tmp_path / "a.fcs", np.zeros((3, 2)), None, ["CD4", "CD8"])
    with pytest.warns(cs.CytosiftWarning, match=r"Not renamed.*: CD44, FL9\.$"):
        cs.Cohort.open(file, rename={"cd4": "T4", "CD44": "Pgp-1", "FL9": "CD8"})
