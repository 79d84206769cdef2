"""A person's files and edits outlive every run, a study can be moved, and run.json tells all."""

import hashlib
import json
import os
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytosift as cs
import small_study
from cytosift._parallel.resources import using
from cytosift._util.hashing import FileHash, hashing, open_hashed
from cytosift.errors import FileError, OutputError
from cytosift.persistence.container import encode
from small_study import contents, model

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")


@pytest.fixture
def new(tmp_path):
    return small_study.write(tmp_path / "study/new", range(3))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "study/out"


def predict(inputs, out, **options):
    return cs.run_predict(model(), inputs, out, report=False, split=True, **options)


def edit(path):
    """Change one byte, so that the size tells nothing."""
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)
    return bytes(content)


def provenance(out):
    return json.loads((out / "run.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["counts.csv", "labels/s0.csv", "populations/s0/s0_Th17.fcs"])
def test_an_edited_result_is_never_lost(new, out, tmp_path, name):
    predict(new, out)
    edited = edit(out / name)
    with pytest.warns(cs.CytosiftWarning, match=f"left as they are.*{name}"):
        assert predict(new, out).reused == 3
    assert (out / name).read_bytes() == edited

    cs.write_fcs(new / "s0.fcs", small_study.sample(9))
    before = contents(out)
    with pytest.raises(OutputError, match=f"edited files.*{name}"):
        predict(new, out)
    assert contents(out) == before

    predict(new, out, overwrite=True)
    (kept,) = out.glob(f"kept/*/{name}")
    assert kept.read_bytes() == edited
    assert any(kept.relative_to(out).as_posix() in n["note"] for n in provenance(out)["notes"])
    shutil.rmtree(out / "kept")
    predict(new, out.with_name("fresh"))
    assert contents(out) == contents(out.with_name("fresh"))


def test_a_persons_own_files_stay_where_they_are(new, out):
    predict(new, out)
    own = [out / "populations/s0/notes.txt", out / "populations/s1/plots/a.png"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    cs.write_fcs(new / "s0.fcs", small_study.sample(9))
    assert predict(new, out).reused == 2
    cs.run_cluster(cs.Floptics(), new, out, report=False, overwrite=True)
    assert [path.read_text() for path in own] == ["mine", "mine"]
    assert not list(out.glob("populations/*/*.fcs")) and not (out / "kept").exists()


def test_a_file_saved_during_the_run_is_kept(new, out):
    def save(stage, done, total):
        if (stage, done) == ("Predicting", 1):
            (out / "counts.csv").write_text("mine")

    with using(progress=save):
        predict(new, out)
    assert [path.read_text() for path in out.glob("kept/*/counts.csv")] == ["mine"]
    assert len(pd.read_csv(out / "counts.csv")) == 3


def test_validate_keeps_edited_scores(tmp_path, out):
    gated = small_study.write(tmp_path / "gated", range(3), gates=True)
    cs.run_validate(cs.GateEnsemble(["Th17"]), gated, out, report=False)
    edited = edit(out / "scores.csv")
    with pytest.raises(OutputError, match=r"edited files.*scores\.csv"):
        cs.run_validate(cs.GateEnsemble(["Th17"]), gated, out, report=False)
    assert (out / "scores.csv").read_bytes() == edited


def as_version_02(out):
    """Leave only what that version kept for itself."""
    manifest = json.loads((out / ".cytosift/run.json").read_text())
    known = ("labels/", "populations/", ".cytosift/", "counts.csv", "medians.csv", "failures.csv")
    claims = {name: text for name, text in manifest["claims"].items() if name.startswith(known)}
    for name in manifest["claims"].keys() - claims.keys():
        (out / name).unlink(missing_ok=True)
    shutil.rmtree(out / ".cytosift")
    for stem in ("s0", "s1", "s2"):
        files = [out / f"labels/{stem}.csv", *(out / "populations" / stem).iterdir()]
        sizes = {file.relative_to(out).as_posix(): file.stat().st_size for file in files}
        record = encode("record", {"key": "", "sizes": sizes, "result": {}})
        (out / ".cytosift/samples").mkdir(parents=True, exist_ok=True)
        (out / ".cytosift/samples" / stem).write_bytes(record)
    settings = {key: manifest["settings"][key] for key in ("command", "model")}
    (out / ".cytosift/run.json").write_text(json.dumps({"settings": settings, "claims": claims}))


def test_a_folder_of_version_02_is_brought_up_to_date_and_loses_nothing(new, out):
    predict(new, out)
    fresh = contents(out)
    as_version_02(out)
    edits = {name: edit(out / name) for name in ("counts.csv", "labels/s1.csv")}
    os.utime(out / "labels/s1.csv", (2e9, 2e9))
    (out / "populations/s0/notes.txt").write_text("mine")
    predict(new, out)
    (kept,) = (out / "kept").iterdir()
    assert contents(kept) == edits | {"medians.csv": fresh["medians.csv"]}
    shutil.rmtree(out / "kept")
    assert contents(out) == fresh | {"populations/s0/notes.txt": b"mine"}


@pytest.mark.parametrize("moved", ["study", "study/new", "study/out"])
def test_a_moved_study_resumes(new, out, tmp_path, moved):
    counts = predict(new, out).counts
    # As between two disks, where no file keeps its times.
    there = shutil.copytree(tmp_path / moved, tmp_path / "a/b", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / moved)
    new, out = {
        "study": (there / "new", there / "out"),
        "study/new": (there, out),
        "study/out": (new, there),
    }[moved]
    result = predict(new, out)
    assert result.reused == 3 and not (out / "kept").exists()
    pd.testing.assert_frame_equal(result.counts, counts)
    assert provenance(out)["inputs"][0]["file"] == str(new / "s0.fcs")


def test_a_file_that_changed_in_a_moved_study_is_redone(new, out, tmp_path):
    predict(new, out)
    there = (tmp_path / "study").rename(tmp_path / "elsewhere")
    cs.write_fcs(there / "new/s1.fcs", small_study.sample(9))
    result = predict(there / "new", there / "out")
    assert (result.reused, result.counts["count"].tolist()) == (2, [30, 39, 32])


@pytest.mark.parametrize(("listed", "gone"), [(True, "s1.fcs"), (False, "s1.fcs"), (False, "")])
def test_an_input_out_of_reach_is_reported_as_that(new, out, tmp_path, listed, gone):
    inputs = sorted(new.iterdir()) if listed else new
    predict(inputs, out)
    before = contents(out)
    (new / gone).rename(tmp_path / "away")
    with pytest.raises(FileError, match=r"s\d\.fcs is out of reach") as caught:
        predict(inputs, out)
    assert "overwrite" not in str(caught.value) and contents(out) == before
    (tmp_path / "away").rename(new / gone)
    assert predict(inputs, out).reused == 3


def test_run_json_ties_counts_to_their_files_and_keeps_notes_after_a_resume(new, out, tmp_path):
    odd = small_study.sample(1)
    odd.markers[0] = "CD3-IgD"
    cs.write_fcs(new / "s1.fcs", odd)
    (new / "bad.fcs").write_bytes(b"FCS3.1")
    sheet, saved = tmp_path / "doses.csv", tmp_path / "m"
    sheet.write_text("sample,dose\ns0,1\ns1,2\ns2,3\nbad,4\nstray,5\n")
    model().save(saved)
    records = []
    for _ in range(2):
        result = cs.run_predict(saved, new, out, report=False, metadata=sheet)
        records.append({k: v for k, v in provenance(out).items() if k not in ("started", "time")})
    assert result.reused == 3 and records[0] == records[1]
    record = records[1]
    assert (record["version"], record["command"]) == (cs.__version__, "predict")
    bad, *good = record["inputs"]
    assert bad["skipped"] == result.failures["bad"]
    listed = {item["file"]: item["sha256"] for item in (*good, *record["other_files"])}
    listed[record["model"]["file"]] = record["model"]["sha256"]
    files = [saved, sheet, *new.glob("s?.fcs")]
    assert listed == {str(f): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
    about = {
        word: [note["samples"] for note in record["notes"] if word in note["note"]]
        for word in ("CD3-IgD", "stray")
    }
    assert about == {"CD3-IgD": [["s1"]], "stray": [[]]}


@given(st.lists(st.tuples(st.integers(0, 1100), st.integers(0, 600)), max_size=6))
def test_a_checksum_is_right_whatever_a_reader_reads_of_the_file(tmp_path_factory, reads):
    path, content = tmp_path_factory.mktemp("hash") / "file", bytes(range(250)) * 4
    path.write_bytes(content)
    checksum = FileHash(path, hashlib.sha256())
    with hashing(checksum), open_hashed(path) as file:
        for start, size in reads:
            file.seek(start)
            buffer = bytearray(size)
            assert buffer[: file.readinto(buffer)] == content[start : start + size]
    assert checksum.finish() == hashlib.sha256(content).hexdigest()


def test_clusters_of_version_02_are_not_renumbered_unasked(new, out):
    cs.run_cluster(cs.Floptics(2), new, out, report=False)
    manifest = json.loads((out / ".cytosift/run.json").read_text())
    del manifest["folder"], manifest["settings"]["align"]
    (out / ".cytosift/run.json").write_text(json.dumps(manifest))
    with pytest.raises(OutputError, match="a new fit gives other clusters"):
        cs.run_cluster(cs.Floptics(2), new, out, report=False)
