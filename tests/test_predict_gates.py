"""`predict` with gates: its exports, a person's corrections and manual gates, and an assay."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import assay_study
import cytosift as cs
import small_study
from assay_study import GATE, edit_workspace, gate_named, save_from_page, shift_first_axis
from cytosift._parallel.resources import using
from cytosift.errors import GateError, OutputError, SettingError
from small_study import contents

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")

TUBE = "D02_SEB"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assay")
    sheet, model = assay_study.write(folder)
    with warnings.catch_warnings(action="ignore"):
        cs.run_predict(model, sheet, folder / "out", report=False)
    return folder


@pytest.fixture
def study(made, tmp_path, monkeypatch):
    """The working directory holds study.csv, gates.wsp, the model and its results in out/."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "study"))
    assert predict().reused == 9
    return tmp_path / "study"


@pytest.fixture
def tube(study):
    return cs.Cohort.open("study.csv")[TUBE]


@pytest.fixture
def tree(tube):
    return cs.load("model.cytosift").predict(tube).gate_tree


def predict(out="out", model="model.cytosift", **options):
    return cs.run_predict(model, "study.csv", out, report=False, **options)


def counts(out="out"):
    return pd.read_csv(f"{out}/counts.csv").set_index(["sample", "population"])


def corrected(out="out"):
    return counts(out).query("source == 'corrected'").index.tolist()


def test_the_workspace_the_gating_ml_and_the_table_give_the_counts(study):
    expected = counts()
    table = pd.read_csv("out/table.csv").set_index("sample")
    assert table.columns[:2].tolist() == ["donor", "stimulation"] and len(table) == 9
    for sample in cs.Cohort.open("out/workspace.wsp"):
        own = expected.loc[sample.name, "count"].to_dict()
        assert sample.path.is_relative_to(study)
        assert {name: mask.sum() for name, mask in sample.gates.items()} == own
        exported = cs.read(sample.path, gates=f"out/gates/{sample.name}.xml")
        assert {name: mask.sum() for name, mask in exported.gates.items()} == own
        assert {name: table.loc[sample.name, f"{name} count"] for name in own} == own


def test_a_training_sample_gets_its_manual_gates(study):
    found = counts()
    for sample in cs.Cohort.open("gates.wsp"):
        manual = {name: mask.sum() for name, mask in sample.gates.items()}
        assert found.loc[sample.name, "count"].to_dict() == manual
    sources = found.groupby("sample")["source"].agg(set)
    assert sources[sources.map({"predicted"}.__ne__)].to_dict() == {
        "D01_SEB": {"manual"},
        "D01_control": {"manual"},
    }


@pytest.mark.parametrize("method", ["default", "paper"])
def test_so_does_one_that_was_gated_by_labels(tmp_path, method):
    gated = small_study.write(tmp_path / "gated", range(4), gates=True)
    # Labels that no boundary reproduces.
    odd = small_study.sample(0).gates
    odd["Th17"][np.flatnonzero(~odd["CD4"])[:3]] = True
    cs.write_clr(gated / "s0.clr", odd)
    model = cs.GateEnsemble(["Th17"], method=method).fit(cs.Cohort.open(gated)[:3])
    result = cs.run_predict(model, gated, tmp_path / "out", report=False)
    assert result.counts["source"].tolist() == ["manual"] * 3 + ["predicted"]
    assert pd.read_csv(tmp_path / "out/labels/s0.csv")["Th17"].tolist() == odd["Th17"].tolist()


def test_a_correction_is_exact_touches_no_other_sample_and_lasts(study, tube, tree):
    before, files = counts(), contents(study / "out")
    gate = gate_named(tree, GATE)
    shape = save_from_page(study / "c.json", tube, gate, 50.0)
    assert predict(corrections="c.json").reused == 8
    expected = tree.replace(gate.path, shape=shape).apply(tube)[gate.name]
    assert pd.read_csv(f"out/labels/{TUBE}.csv")[gate.name].tolist() == expected.tolist()
    assert expected.sum() > before.loc[(TUBE, gate.name), "count"]
    assert corrected() == [(TUBE, gate.name)]
    pd.testing.assert_frame_equal(counts().drop(corrected()), before.drop(corrected()))
    after = contents(study / "out")
    assert {name for name in files if "/" in name and files[name] != after[name]} == {
        f"labels/{TUBE}.csv",
        f"gates/{TUBE}.xml",
    }

    (study / "c.json").unlink()
    assert predict().reused == 9 and contents(study / "out") == after
    (told,) = json.loads((study / "out/run.json").read_text())["corrections"]
    assert (told["sample"], told["gate"], told["file"]) == (TUBE, gate.name, "c.json")

    cs.run_train(cs.GateEnsemble(method="copy"), "gates.wsp", "copy.cytosift")
    predict(model="copy.cytosift", overwrite=True)
    assert corrected() == [(TUBE, gate.name)]

    cs.run_train(cs.GateEnsemble(["CD8"]), "gates.wsp", "cd8.cytosift")
    with pytest.warns(cs.CytosiftWarning, match="no longer has the corrected gates .*IFNg"):
        predict(model="cd8.cytosift", overwrite=True)
    assert json.loads((study / "out/run.json").read_text())["corrections"] == []

    (study / "out/applied-corrections.json").unlink()
    predict(overwrite=True)
    assert contents(study / "out") == files


def test_another_file_of_the_same_name_does_not_get_a_correction(study, tube, tree):
    save_from_page(study / "c.json", tube, gate_named(tree, GATE), 50.0)
    predict(corrections="c.json")
    shutil.copy("fcs/D03_SEB.fcs", tube.path)
    with pytest.warns(cs.CytosiftWarning, match=f"not used for {TUBE}: the file has changed"):
        predict()
    assert corrected() == []


def test_the_folders_own_workspace_can_be_edited_and_given_back(study, tube, tree):
    workspace, gate = study / "out/workspace.wsp", gate_named(tree, "CD3/CD4")
    before = counts()
    edit_workspace(workspace, TUBE, gate, shift_first_axis(3))
    edited = workspace.read_bytes()
    drawn = cs.Cohort.open(workspace)[TUBE].gates[gate.name]

    save_from_page(study / "c.json", tube, gate_named(tree, GATE), 50.0)
    with pytest.raises(OutputError, match=r"give --corrections .*workspace\.wsp"):
        predict(corrections="c.json")

    def stop(stage, done, total):
        if stage == "Predicting" and done:
            raise KeyboardInterrupt

    with using(progress=stop), pytest.raises(KeyboardInterrupt):
        predict(corrections=workspace)
    assert workspace.read_bytes() == edited

    assert predict(corrections=workspace).reused >= 8
    assert corrected() == [(TUBE, gate.name)]
    assert counts().loc[(TUBE, gate.name), "count"] == drawn.sum()
    assert drawn.sum() != before.loc[(TUBE, gate.name), "count"]
    pd.testing.assert_frame_equal(counts().drop(TUBE, level=0), before.drop(TUBE, level=0))
    (kept,) = study.glob("out/kept/*/workspace.wsp")
    assert kept.read_bytes() == edited

    # Neither workspace makes corrections of the gates below, which have been placed afresh.
    for again in (kept, workspace):
        assert predict(corrections=again).reused == 9
        elsewhere = study / f"from-{again.parent.name}"
        predict(elsewhere, corrections=again)
        pd.testing.assert_frame_equal(counts(elsewhere), counts())


def test_a_workspace_that_no_run_wrote_is_compared_with_the_prediction(study, tube, tree):
    gate = gate_named(tree, GATE)
    cs.write_workspace("mine.wsp", [tube], tree)
    edit_workspace(study / "mine.wsp", TUBE, gate, shift_first_axis(0.1))
    predict(corrections="mine.wsp")
    assert corrected() == [(TUBE, gate.name)]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (f'"sample": "{TUBE}"', '"sample": "D99"', "D99"),
        ('"IFNg+"]', '"IL17+"]', "IL17"),
        ('"marker": "IFNg"', '"marker": "IL2"', "is on IL2"),
        ('"events": 6000', '"events": 7000', "another file"),
        ('"factor": 1', '"ratio": {"denominator": "UV9-A"}', "UV9-A"),
        ("[[50.0, null]]", "[[50.0, 1.0]]", "lower bound"),
    ],
)
def test_bad_corrections_are_named_and_change_nothing(study, tube, tree, old, new, named):
    path = study / "c.json"
    save_from_page(path, tube, gate_named(tree, GATE), 50.0)
    path.write_text(path.read_text().replace(old, new))
    before = contents(study / "out")
    with pytest.raises(GateError, match=named):
        predict(corrections=path, overwrite=True)
    assert contents(study / "out") == before


def test_a_gate_that_was_added_in_flowjo_is_named(study, tree):
    workspace, gate = study / "out/workspace.wsp", gate_named(tree, GATE)
    edit_workspace(workspace, "D03_SEB", gate, lambda population: population.set("name", "mine"))
    with pytest.raises(GateError, match=r"D03_SEB: the model has no gate .*mine"):
        predict(corrections=workspace)
    edit_workspace(workspace, TUBE, gate, shift_first_axis(0.1))
    with pytest.warns(cs.CytosiftWarning, match=r"not used: D03_SEB.*mine"):
        predict(corrections=workspace)
    assert corrected() == [(TUBE, gate.name)]


@pytest.mark.parametrize("kind", ["page", "workspace"])
def test_train_learns_from_corrections(study, tube, tree, kind):
    gate, path = gate_named(tree, GATE), study / "out/workspace.wsp"
    if kind == "page":
        save_from_page(path := study / "c.json", tube, gate, 50.0)
    else:
        edit_workspace(path, TUBE, gate, shift_first_axis(0.05))
    wanted = predict(corrections=path).counts.query("source == 'corrected'")["count"].item()
    model = cs.run_train(cs.GateEnsemble(), "gates.wsp", "again.cytosift", corrections=path)
    assert model.training_samples_ == ["D01_control", "D01_SEB", TUBE]
    unlearned = tree.apply(tube)[gate.name].sum()
    learned = model.predict(tube).masks[gate.name].sum()
    assert abs(learned - wanted) < abs(unlearned - wanted) / 2
    predict("again", "again.cytosift")
    assert counts("again").loc[(TUBE, gate.name), ["count", "source"]].tolist() == [
        wanted,
        "manual",
    ]


def test_an_assay_shares_gates_counts_subsets_and_tests_responses(study):
    (study / "fcs/D03_peptide.fcs").write_bytes(b"FCS3.1")
    result = predict("assay", **assay_study.OPTIONS)
    assert list(result.failures) == ["D03_peptide"]
    found = {sample.name: sample for sample in cs.Cohort.open("assay/workspace.wsp")}
    cuts = {name: gate_named(sample.gate_tree, GATE).shape for name, sample in found.items()}
    assert cuts["D02_control"] == cuts["D02_peptide"] == cuts[TUBE] != cuts["D03_SEB"]
    assert cuts["D03_control"] == cuts["D03_SEB"]

    sample, own = found[TUBE], counts("assay").loc[TUBE]
    ifng, il2, subset = (
        gate_named(sample.gate_tree, f"CD4/{name}").name for name in ("IFNg+", "IL2+", "IFNg+IL2-")
    )
    assert own.loc[subset, "count"] == (sample.gates[ifng] & ~sample.gates[il2]).sum() > 0

    responses = pd.read_csv("assay/responses.csv").set_index(["sample", "population"])
    row, control = responses.loc[TUBE, ifng], counts("assay").loc["D02_control", ifng]
    cells = [[r["count"], r["parent_count"] - r["count"]] for r in (own.loc[ifng], control)]
    assert row["p_value"] == pytest.approx(stats.fisher_exact(cells, "greater").pvalue, rel=1e-6)
    assert (row["control"], row["responder"]) == ("D02_control", True)
    assert len(result.responses) == len(responses)


def test_only_the_group_of_a_changed_tube_is_redone(study):
    predict("assay", **assay_study.OPTIONS)
    assert predict("assay", **assay_study.OPTIONS).reused == 9
    shutil.copy("fcs/D03_control.fcs", "fcs/D02_control.fcs")
    assert predict("assay", **assay_study.OPTIONS).reused == 6
    with pytest.raises(OutputError, match="differs in: together"):
        predict("assay")


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"together": "patient"}, SettingError, "donor"),
        ({"control": "stimulation=none"}, SettingError, "peptide"),
        ({"combine": ["IFNg", "IL99"]}, GateError, "IL99"),
        ({"names": "names.csv"}, SettingError, "names"),
    ],
)
def test_a_wrong_option_is_told_before_anything_is_written(study, options, error, named):
    with pytest.raises(error, match=named):
        predict("assay", **options)
    assert not (study / "assay").exists()


def test_subsets_of_manual_gates_are_manual(study):
    sources = predict("assay", **assay_study.OPTIONS).counts.groupby("sample")["source"].agg(set)
    assert sources["D01_SEB"] == {"manual"} and sources["D01_peptide"] == {"predicted"}


def test_a_response_is_flagged_until_its_control_has_the_same_correction(study, tube, tree):
    def flagged(**options):
        found = predict("assay", **assay_study.OPTIONS, **options).responses
        found = found[found["review"].str.contains("by hand", na=False)].query("donor != 'D01'")
        return found.groupby("sample")["population"].agg(set).to_dict()

    gate = gate_named(tree, GATE)
    assert flagged() == {}
    save_from_page(study / "c.json", tube, gate, 50.0)
    ((sample, populations),) = flagged(corrections="c.json").items()
    assert sample == TUBE and gate.name in populations
    assert all("IFNg" in name for name in populations) and len(populations) == 6
    save_from_page(study / "c.json", cs.Cohort.open("study.csv")["D02_control"], gate, 50.0)
    assert flagged(corrections="c.json") == {"D02_peptide": populations}
    with pytest.raises(cs.CytosiftError, match=r"Give the workspace\.wsp beside it"):
        predict(corrections="assay/applied-corrections.json")
