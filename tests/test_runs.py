"""Whole runs: what they write, what they skip, and what they refuse to replace."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
import small_study
from cytosift._parallel.resources import using
from cytosift.errors import FileError, OutputError
from small_study import contents, model


@pytest.fixture
def new(tmp_path):
    return small_study.write(tmp_path / "new", range(3))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def predict(inputs, out, **options):
    return cs.run_predict(options.pop("model", model()), inputs, out, report=False, **options)


def cluster(inputs, out, n_clusters=None):
    return cs.run_cluster(cs.Floptics(n_clusters), inputs, out, report=False)


def test_predict_writes_each_events_label_and_the_tables(new, out):
    predict(new, out, fcs=True, split=True)
    counts, medians = pd.read_csv(out / "counts.csv"), pd.read_csv(out / "medians.csv")
    assert list(counts.columns[:5]) == ["sample", "population", "count", "events", "percent"]
    assert counts["count"].tolist() == [30, 31, 32]
    truth = small_study.sample(1)
    rare = truth.events[truth.gates["Th17"]]
    assert pd.read_csv(out / "labels/s1.csv")["Th17"].tolist() == truth.gates["Th17"].tolist()
    own = medians.set_index(["sample", "population"]).loc["s1", "Th17"]
    np.testing.assert_allclose(list(own[truth.markers]), np.median(rare, 0), rtol=1e-6)
    np.testing.assert_array_equal(cs.read(out / "populations/s1/s1_Th17.fcs").events, rare)
    np.testing.assert_array_equal(cs.read(out / "fcs/s1.fcs").events[:, :4], truth.events)


def test_medians_cover_markers_that_the_model_does_not_use(out):
    truth = small_study.sample(0)
    wider = cs.Sample(np.c_[truth.events, truth.gates["Th17"] * 7], [*truth.markers, "pERK"])
    assert predict(cs.Cohort([wider]), out).medians["pERK"].max() == 7


def spoil(folder):
    """Add a bad file of each kind, and return a word of the cause that each must be given."""
    good = small_study.sample(0)
    (folder / "cut.fcs").write_bytes((folder / "s0.fcs").read_bytes()[:5000])
    (folder / "empty.fcs").touch()
    cs.write_fcs(folder / "foreign.fcs", cs.Sample(good.events, ["A", "B", "C", "D"]))
    good.events[7, 1] = np.nan
    cs.write_fcs(folder / "nan.fcs", good)
    return {"cut": "cut short", "empty": "empty", "foreign": "CD3", "nan": "NaN"}


@pytest.mark.parametrize("command", ["predict", "cluster"])
def test_bad_files_are_recorded_and_change_nothing_for_the_rest(new, out, tmp_path, command):
    def run(folder):
        if command == "predict":
            return predict(new, folder)
        return cluster(new, folder)

    clean = run(tmp_path / "clean")
    causes = spoil(new)
    result = run(out)
    pd.testing.assert_frame_equal(result.counts, clean.counts)
    listed = pd.read_csv(out / "failures.csv", keep_default_na=False).set_index("sample")["cause"]
    assert listed.to_dict() == result.failures
    assert set(result.failures) == set(causes)
    for name, word in causes.items():
        assert f"{name}.fcs" in listed[name] and word in listed[name]

    for name in causes:
        (new / f"{name}.fcs").unlink()
    assert not run(out).failures
    assert contents(out) == contents(tmp_path / "clean")


@pytest.mark.parametrize("run", [cs.run_train, cs.run_validate])
def test_training_lists_every_bad_header_before_any_work(tmp_path, out, run):
    gated = small_study.write(tmp_path / "gated", range(5), gates=True)
    (gated / "s0.fcs").write_bytes(b"FCS3.1")
    (gated / "s2.fcs").unlink()
    (gated / "s4.clr").write_text("Th17\n0\n1\n")
    stages = set()
    with using(progress=lambda stage, *_: stages.add(stage)), pytest.raises(FileError) as caught:
        run(cs.GateEnsemble(), gated, out)
    assert all(name in str(caught.value) for name in ("s0.fcs", "s2.fcs", "s4.clr"))
    assert len(stages) == 1


def test_only_what_changed_is_done_again(new, out):
    assert predict(new, out).reused == 0
    first = contents(out)
    assert predict(new, out).reused == 3

    (out / "labels/s0.csv").unlink()
    (out / ".cytosift/samples/s1").write_bytes(b"damaged")
    assert predict(new, out).reused == 1
    assert contents(out) == first

    small_study.write(new, [3])
    result = predict(new, out)
    assert (result.reused, result.counts["count"].tolist()) == (3, [30, 31, 32, 33])


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of change")
def test_a_file_replaced_with_its_size_and_date_kept_is_not_served_stale(new, out):
    predict(new, out)
    before = (new / "s0.fcs").stat()
    changed = cs.read(new / "s0.fcs")
    content = (new / "s0.fcs").read_bytes()
    events = small_study.sample(9).events
    (new / "s0.fcs").write_bytes(content.replace(changed.events.tobytes(), events.tobytes()))
    os.utime(new / "s0.fcs", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert predict(new, out).counts["count"].tolist() == [39, 31, 32]


def test_changed_metadata_and_a_file_gone_bad_are_not_served_stale(new, out):
    sheet = new / "samples.csv"
    sheet.write_text("file,dose\ns0.fcs,001\ns1.fcs,002\n")
    predict(sheet, out)
    sheet.write_text("file,dose\ns0.fcs,010\ns1.fcs,002\n")
    (new / "s1.fcs").write_bytes(b"")
    assert predict(sheet, out).counts["dose"].tolist() == ["010"]
    assert not (out / "labels/s1.csv").exists()


def test_another_runs_results_are_replaced_only_when_asked(new, out, tmp_path):
    other = cs.GateEnsemble(["CD4"], transform=150).fit([small_study.sample(60)])
    namesakes = tmp_path / "later"
    for index in range(3):
        cs.write_fcs(namesakes / f"s{index}.fcs", small_study.sample(index + 10))
    predict(new, out, fcs=True)
    (out / "labels/notes.txt").write_text("mine")
    before = contents(out)
    for attempt, reason in [
        (lambda: predict(new, out, fcs=True, model=other), "differs in: model"),
        (lambda: predict(new, out, fcs=True, compensation="none"), "labels/s0.csv"),
        (lambda: predict(namesakes, out, fcs=True), "labels/s0.csv"),
        (lambda: predict(new / "s0.fcs", out, fcs=True), "labels/s1.csv"),
        (lambda: predict(new, out), "fcs/s0.fcs"),
        (lambda: cluster(new, out), "differs in: command"),
    ]:
        with pytest.raises(OutputError, match=f"{reason}.*--overwrite"):
            attempt()
        assert contents(out) == before

    predict(new / "s0.fcs", out, model=other, overwrite=True)
    predict(new / "s0.fcs", tmp_path / "fresh", model=other)
    assert contents(out) == contents(tmp_path / "fresh") | {"labels/notes.txt": b"mine"}


def test_a_report_is_added_without_predicting_again_and_is_never_left_stale(new, out):
    predict(new, out)
    assert cs.run_predict(model(), new, out).reused == 3
    assert "s2" in (out / "report.html").read_text(encoding="utf-8")
    small_study.write(new, [3])
    predict(new, out)
    assert not (out / "report.html").exists()


def test_a_run_in_which_every_file_failed_is_in_nobodys_way(new, out):
    assert len(predict(new, out, rename={"FITC-A": "CD19"}).failures) == 3
    truth = small_study.sample(60)
    other = cs.GateEnsemble(["CD4"], transform=150).fit([truth])
    assert not predict(new, out, model=other).failures
    with pytest.raises(OutputError, match="differs in: model"):
        predict(new, out)


def test_a_file_that_no_run_wrote_is_kept(new, out):
    out.mkdir()
    (out / "counts.csv").write_text("mine")
    with pytest.raises(OutputError, match=r"counts\.csv exists and is not from this run"):
        predict(new, out)
    assert contents(out) == {"counts.csv": b"mine"}


def test_an_input_is_never_replaced(out):
    small_study.write(out / "fcs", range(2))
    (out / "counts.csv").write_text("file\nfcs/s0.fcs\n")
    before = contents(out)
    for inputs, options in [(out / "fcs", {"fcs": True}), (out / "counts.csv", {})]:
        with pytest.raises(OutputError, match="is an input"):
            predict(inputs, out, overwrite=True, **options)
    assert contents(out) == before


def test_a_manifest_cannot_reach_outside_its_folder(new, out):
    (out / ".cytosift").mkdir(parents=True)
    would_be_lost = out.parent / "would_be_lost.txt"
    would_be_lost.write_text("mine")
    manifest = {"settings": {}, "claims": {"../would_be_lost.txt": "", str(would_be_lost): ""}}
    (out / ".cytosift/run.json").write_text(json.dumps(manifest))
    predict(new, out, overwrite=True)
    assert would_be_lost.read_text() == "mine"


def test_a_second_run_is_kept_out_while_the_first_is_writing(new, out):
    refusals = []

    def intrude(stage, done, total):
        if (stage, done) == ("Predicting", 1):
            with pytest.raises(OutputError, match="Another run is writing") as caught:
                predict(new, out, overwrite=True)
            refusals.append(caught.value)

    with using(progress=intrude):
        assert predict(new, out).counts["count"].tolist() == [30, 31, 32]
    assert len(refusals) == 1


def test_a_samples_name_cannot_steer_a_path_or_run_as_a_formula(new, out):
    (new / "samples.csv").write_text("file,sample\ns0.fcs,../../up\ns1.fcs,=1+1\ns2.fcs,{0}\n")
    assert predict(new, out).counts["sample"].tolist() == ["../../up", "=1+1", "{0}"]
    assert len(list((out / "labels").glob("*.csv"))) == 3
    assert "\n=1+1" not in (out / "counts.csv").read_text()


def test_clusters_serve_as_gates_and_label_further_files(new, out, tmp_path):
    clustered = cluster(new, out, 2).counts
    assert clustered.query("population == 'cluster_1'")["count"].tolist() == [1170, 1169, 1168]
    assert cluster(new, out, 2).reused == 3

    later = small_study.write(tmp_path / "later", [8])
    cs.run_train(cs.GateEnsemble(["cluster_1"]), out / "gated.csv", tmp_path / "m")
    for number, path in enumerate([tmp_path / "m", out / "clusters.cytosift"]):
        counts = predict(later, tmp_path / str(number), model=path).counts
        assert counts.query("population == 'cluster_1'")["count"].tolist() == [1162]


def test_a_model_file_holds_no_path_and_no_keyword(tmp_path):
    gated = small_study.write(tmp_path / "secret-ward", range(2), gates=True)
    named = small_study.sample(0)
    named.keywords = {"$SRC": "Jane Doe"}
    cs.write_fcs(gated / "s0.fcs", named)
    assert b"Jane Doe" in (gated / "s0.fcs").read_bytes()
    cs.run_train(cs.GateEnsemble(), gated, tmp_path / "m")
    cluster(gated, tmp_path / "c")
    for path in (tmp_path / "m", tmp_path / "c/clusters.cytosift"):
        assert b"Jane Doe" not in path.read_bytes() and b"secret-ward" not in path.read_bytes()


def test_metadata_of_any_type_reaches_the_tables(out):
    tube = small_study.sample(0)
    tube.metadata = {"gap": pd.NA, "dose": np.float32(1.5), "barcode": 10**30, 7: [1]}
    assert not predict(cs.Cohort([tube]), out).failures
    row = pd.read_csv(out / "table.csv", dtype=str, keep_default_na=False).iloc[0]
    assert row[["gap", "dose", "barcode", "7"]].tolist() == ["", "1.5", str(10**30), "[1]"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_names_that_are_not_unicode(new, out):
    (new / "s0.fcs").rename(new / os.fsdecode(b"b\xe9b\xe9.fcs"))
    folder = new.rename(new.with_name(os.fsdecode(b"caf\xe9")))
    assert [cs.run_predict(model(), folder, out).reused for _ in range(2)] == [0, 3]
    assert (out / "labels/bébé.csv").exists()
