"""No sample is lost, gained or taken for another."""

import json
import shutil
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cytosift as cs
from cytosift._util.files import reading
from cytosift.cohort.sheet import sheet_row
from cytosift.cohort.usable import usable
from cytosift.errors import FileError
from fcs_files import above, fcs_bytes, population, spill, tube, workspace, write

X = np.arange(12.0).reshape(6, 2) + 2
GATE = population("T", above("FL1-A", 5))


def names(*sources, **options):
    return cs.Cohort.open(sources, **options).names


def test_two_rows_do_not_share_a_namesake(tmp_path):
    write(tmp_path / "A1.fcs", X)
    write(tmp_path / "plate3/A1.fcs", X[:3])
    rows = [rf"D:\study\plate{n}\A1.fcs,{name}" for n, name in enumerate("abc", 1)]
    (tmp_path / "s.csv").write_text("\n".join(["file,sample", *rows]))
    cohort = cs.Cohort.open(tmp_path / "s.csv")
    for name, line in ("a", 2), ("b", 3):
        with pytest.raises(FileError, match=f"line {line}: .* may be the file of line"):
            cohort[name]
    assert len(cohort["c"].events) == 3


def test_a_workspace_does_not_take_another_acquisition_of_the_same_name(tmp_path):
    gated = {"$DATE": "03-MAY-2024", "$BTIM": "10:15:00"}
    wsp = workspace(tmp_path / "s.wsp", tube("A1.fcs", 6, GATE, keywords=gated))
    write(tmp_path / "A1.fcs", X, keywords={"$DATE": "04-MAY-2024", "$BTIM": "11:00:00"})
    with pytest.raises(FileError, match=r"gated another A1\.fcs.*03-MAY-2024 10:15:00 against 04"):
        cs.Cohort.open(wsp)[0]
    copy = {"$DATE": "2024-05-03", "$BTIM": "10:15:00.27", "GUID": "A1.fcs"}
    right = write(tmp_path / "day 1/A1.fcs", X, keywords=copy)
    assert cs.Cohort.open(wsp)[0].path == right


def test_accents_match_however_they_are_stored(tmp_path):
    write(tmp_path / unicodedata.normalize("NFD", "Zürich/Müller.fcs"), X)
    (tmp_path / "s.csv").write_text("file\nZürich/Müller.fcs\n", encoding="utf-8")
    wsp = workspace(tmp_path / "s.wsp", tube("Zürich/Müller.fcs", 6, GATE))
    for source in tmp_path / "s.csv", wsp:
        assert len(cs.Cohort.open(source, samples="Müller")[0].events) == 6


def test_linked_folders_are_followed_once(tmp_path):
    write(tmp_path / "store/b.fcs", X)
    write(tmp_path / "study/day1/a.fcs", X)
    for link, target in ("day2", "store"), ("day1/loop", "study"), ("up", ""), ("z", "store"):
        (tmp_path / "study" / link).symlink_to(tmp_path / target)
    assert names(tmp_path / "study") == ["a", "b"]


def test_numbered_files_are_samples(tmp_path):
    for name in "Data.001", "Data.002":
        write(tmp_path / name, X)
    (tmp_path / "notes.001").write_text("no events")
    assert names(tmp_path) == ["Data.001", "Data.002"]


def test_results_are_no_samples_and_hide_none(tmp_path):
    for name in "day1/a", "day1/fcs/a", "day1/populations/a/a_T", "day2/fcs/b":
        write(tmp_path / f"{name}.fcs", X)
    for day, claims in ("day1", ["fcs/a.fcs", "populations/a"]), ("day2", ["labels/b.csv"]):
        (tmp_path / day / ".cytosift").mkdir()
        manifest = {"claims": dict.fromkeys([*claims, "counts.csv"], "")}
        (tmp_path / day / ".cytosift/run.json").write_text(json.dumps(manifest))
    assert names(tmp_path) == ["a", "b"]
    shutil.rmtree(tmp_path / "day1/.cytosift")
    (tmp_path / "day1/labels").mkdir()
    for table in "counts", "table", "responses":
        (tmp_path / f"day1/{table}.csv").write_text("sample,count\na,5\n")
    assert names(tmp_path) == ["a", "b"]
    (tmp_path / "day1/a.fcs").rename(tmp_path / "a.fcs")
    (tmp_path / "day1/events.csv").write_text("CD4,CD8\n1,2\n")
    assert names(tmp_path / "day1") == ["events"]


def datasets(*parts):
    """A file of several data sets, each given as its events and its keywords."""
    content = b""
    for i, (values, keywords) in enumerate(parts, 1):
        size = len(fcs_bytes(values, keywords=keywords | {"$NEXTDATA": "0" * 9}))
        content += fcs_bytes(
            values, keywords=keywords | {"$NEXTDATA": f"{size * (i < len(parts)):09}"}
        )
    return content


def test_each_well_of_a_plate_is_a_sample_and_an_lmd_file_is_one(tmp_path):
    wells = [(X[:n], {"$WELLID": f"A0{n}"}) for n in range(1, 7)]
    (tmp_path / "p.fcs").write_bytes(datasets(*wells))
    (tmp_path / "t.lmd").write_bytes(datasets((X, {"$P1R": 1024}), (X * 1024, {})))
    assert names(tmp_path) == [*(f"p_A0{n}" for n in range(1, 7)), "t"]
    assert names(tmp_path / "p.fcs", dataset=1) == ["p"]
    with pytest.warns(cs.CytosiftWarning, match="6 data sets, and the first was read"):
        assert cs.read(tmp_path / "p.fcs").name == "p_A01"
    assert cs.read(tmp_path / "p.fcs", dataset=2).name == "p_A03"
    rows = "".join(f"p.fcs,{n:.1f},{n / 2}\n" for n in range(6))
    (tmp_path / "wells.csv").write_text(f"file,dataset,dose\n{rows}")
    joined = cs.Cohort.open(tmp_path / "p.fcs", metadata=tmp_path / "wells.csv")
    for cohort in cs.Cohort.open(tmp_path / "wells.csv"), joined:
        found = [(len(sample.events), sample.metadata["dose"]) for sample in cohort]
        assert found == [(n + 1, str(n / 2)) for n in range(6)]
        assert cohort.select(dose=1).names == ["p_A03"]


def test_labels_beside_a_plate_gate_its_first_well_and_hide_no_other(tmp_path):
    (tmp_path / "p.fcs").write_bytes(datasets(*((X[:n], {"$WELLID": f"A0{n}"}) for n in (3, 4, 5))))
    cs.write_clr(tmp_path / "p.clr", {"T": [True, False, True]})
    for source in tmp_path, tmp_path / "p.fcs":
        with pytest.warns(cs.CytosiftWarning, match=r"only the first takes its gates from p\.clr"):
            cohort = cs.Cohort.open(source)
        found = {sample.name: list(sample.gates) for sample in cohort}
        assert found == {"p_A03": ["T"], "p_A04": [], "p_A05": []}
    cs.write_clr(tmp_path / "last.clr", {"T": [True] * 5})
    (tmp_path / "wells.csv").write_text("file,dataset,gates\np.fcs,2,last.clr\n")
    [last] = cs.Cohort.open(tmp_path / "wells.csv")
    assert (last.name, last.gates["T"].sum()) == ("p_A05", 5)


def test_pooled_events_that_name_their_file_are_no_sheet(tmp_path):
    pd.DataFrame(X / 7, columns=["CD4", "CD8"]).assign(file="a.fcs").to_csv(tmp_path / "all.csv")
    with pytest.warns(cs.CytosiftWarning, match="not read as channels: file"):
        assert cs.Cohort.open(tmp_path / "all.csv")[0].events.shape == (6, 2)


def test_a_tube_of_another_panel_is_set_aside(tmp_path):
    panels = {"a": "3 4 8 25 127", "b": "3 4 8 25 127", "c": "3 4 8 25 27", "other": "3 4 14 16 19"}
    for name, numbers in panels.items():
        write(tmp_path / f"{name}.fcs", np.ones((3, 5)), None, [f"CD{n}" for n in numbers.split()])
    with pytest.warns(cs.CytosiftWarning, match="left out.*CD127"):
        assert usable(cs.Cohort.open(tmp_path), None, None).names == ["a", "b", "c"]


def test_an_export_of_events_beside_a_file_is_not_its_gates(tmp_path):
    write(tmp_path / "a.fcs", X)
    pd.DataFrame(X, columns=["FL1-A", "FL2-A"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(cs.CytosiftWarning, match=r"Not read as samples: a\.csv"):
        assert [sample.gates for sample in cs.Cohort.open(tmp_path)] == [{}]


def test_a_lone_population_may_be_called_gate(tmp_path):
    cs.write_clr(tmp_path / "a.clr", {"Gate": X[:, 0] > 9})
    gates = cs.read(write(tmp_path / "a.fcs", X), gates=tmp_path / "a.clr").gates
    assert {name: mask.sum() for name, mask in gates.items()} == {"Gate": 2}


def test_merged_cells_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Study"], ["file", "donor"], ["a.fcs", "d1"], ["b.fcs"], ["c.fcs", "d2"]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "s.xlsx")
    assert cs.Cohort.open(tmp_path / "s.xlsx").metadata["donor"].tolist() == ["d1", "d1", "d2"]
    book.active["B5"] = "=LEFT(A5,1)"
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(FileError, match="line 5, has a formula with no stored value, in column 2"):
        cs.Cohort.open(tmp_path / "s.xlsx")


@pytest.mark.parametrize("given", ["file", "frame", "none"])
def test_a_written_sheet_keeps_the_matrix_and_the_names(tmp_path, given):
    dyes = ["FL1-A", "FL2-A"]
    path = write(tmp_path / "a.fcs", X, None, ["FP3"], {"SPILL": spill(dyes, [[1, 0.5], [0, 1]])})
    matrix = pd.DataFrame([[1, 0.2], [0.1, 1]], dyes, dyes)
    matrix.to_csv(tmp_path / "m.csv")
    option = {"file": tmp_path / "m.csv", "frame": matrix, "none": "none"}[given]
    cohort = cs.Cohort.open(path, compensation=option, rename={"FP3": "Foxp3", "FL2-A": "a;b=c%3B"})
    pd.DataFrame([sheet_row(cohort.entries[0], "")]).to_csv(tmp_path / "gated.csv", index=False)
    [again] = cs.Cohort.open(tmp_path / "gated.csv")
    pd.testing.assert_frame_equal(again.to_frame(prepared=True), cohort[0].to_frame(prepared=True))
    assert (again.markers, again.metadata) == (["Foxp3", "a;b=c%3B"], {})


@pytest.mark.parametrize(("module", "blamed"), [("pyarrow.lib", True), ("openpyxl", False)])
def test_only_its_own_failure_is_blamed_on_pyarrow(tmp_path, module, blamed):
    with pytest.raises(ImportError) as error, reading(write(tmp_path / "a.fcs", X), "a file"):
        raise ImportError("it is broken", name=module)
    assert ("pyarrow<26" in str(error.value)) == blamed
