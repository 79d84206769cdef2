"""The command line, as a user meets it."""

import hashlib
import io
import os
import subprocess
import sys
from contextlib import redirect_stdout

import pandas as pd
import pytest
from click.testing import CliRunner

import assay_study
import cytosift as cs
import small_study
from cytosift.cli import main
from reference_data import shared


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The working directory holds gated/, new/ and the model m."""
    monkeypatch.chdir(tmp_path)
    small_study.write(tmp_path / "gated", range(4), gates=True)
    small_study.write(tmp_path / "new", [5, 6])
    small_study.model().save("m")
    return tmp_path


def cytosift(line, *more):
    more += ("--no-report",) * line.startswith(("predict", "validate", "cluster"))
    return CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)


def test_train_then_predict_reports_a_share_of_the_parent(study):
    trained = cytosift("train gated -p th17 --parent CD4 --markers CD4,CD8 --markers IL17 -o th")
    assert (trained.exit_code, trained.stderr) == (0, "")
    assert trained.stdout.splitlines()[-1].split(None, 2) == ["Th17", "CD4", "CD4, CD8, IL17"]
    predicted = cytosift("predict th new --out results")
    assert (predicted.exit_code, predicted.stderr) == (0, "")
    row = pd.read_csv("results/counts.csv").iloc[0]
    assert (row["count"], row["parent"], row["parent_count"]) == (35, "CD4", 1835)
    assert "2 done earlier" in cytosift("predict th new --out results").stdout


def test_flags_reach_the_estimators(study):
    cytosift("train gated -p Th17 --method paper --transform 50 --match lab --seed 3 -o paper")
    model = cs.load("paper")
    assert (model.method, model.match, model.random_state) == ("paper", "lab", 3)
    assert float(model.transform) == 50
    cytosift("cluster new --n-clusters 2 --markers CD4,X --rename CD8=X -o clusters")
    model = cs.load("clusters/clusters.cytosift")
    assert (model.n_clusters_, model.preparation_.markers) == (2, ("CD4", "X"))


def test_validate_scores_every_sample(study):
    done = cytosift("validate gated -p Th17 --by lab --out check")
    assert "Th17" in done.stdout and "1.000" in done.stdout
    scores = pd.read_csv("check/scores.csv")
    assert scores["true"].tolist() == scores["predicted"].tolist() == [30, 31, 32, 33]


def test_a_bad_file_is_named_and_the_rest_finish(study):
    done = cytosift("predict m absent.fcs new --out results")
    assert done.exit_code == 1
    assert done.stderr.startswith("skipped absent: ") and "absent.fcs" in done.stderr
    assert pd.read_csv("results/counts.csv")["count"].tolist() == [35, 36]


@pytest.mark.parametrize(
    ("line", "status", "word"),
    [
        ("predict m new", 2, "--out"),
        ("predict m new -o out --rename CD3", 2, "OLD=NEW"),
        ("predict m new -o out --jobs 0", 2, "n_jobs"),
        ("train gated -o out --method best", 2, "'best'"),
        ("cluster new -o out --transform log", 2, "'log'"),
        ("validate gated -o out --folds 1", 2, "from 2 up"),
        ("validate gated -o out --by site", 2, "lab"),
        ("train gated -o out -p Th99", 1, "Th17"),
        ("train gated -o gated/samples.csv --overwrite", 1, "not a model"),
        ("train gated -o m", 1, "--overwrite"),
        ("train gated -o m/inside", 1, "cannot be written"),
        ("predict m new -o m", 1, "cannot be written"),
        ("predict new/s5.fcs new -o out", 1, "not a cytosift model"),
        ("inspect absent.fcs", 1, "absent.fcs"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(study, line, status, word):
    done = cytosift(line)
    assert (done.exit_code, done.stdout) == (status, "")
    assert word in done.stderr


def test_a_missing_extra_is_named(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = cytosift("predict m new -o out --scheduler ADDRESS")
    assert done.exit_code == 1 and "[dask]" in done.stderr


def test_a_note_is_shown_once_however_many_files_it_fits(study):
    cytosift("train gated -p Th17 -o th")
    for index in (5, 6):
        sample = small_study.sample(index)
        sample.markers[0] = "CD3-IgD"
        cs.write_fcs(f"longer/s{index}.fcs", sample)
    (line,) = cytosift("predict th longer -o out").stderr.splitlines()
    assert line.startswith("note: ") and "CD3-IgD" in line


def test_inspect_shows_channels_and_gates_and_keeps_names_as_text(study):
    words = cytosift("inspect gated").stdout.split()
    assert {"3,000", *small_study.MARKERS} <= set(words)
    assert [words[i + 1] for i, w in enumerate(words) if w == "Th17"] == ["30", "31", "32", "33"]
    assert r"\x1b[2J" in cytosift("inspect new/s5.fcs --rename", "CD3=\x1b[2J").stdout


def test_inspect_shows_a_model_beside_files(study):
    cytosift("cluster new --n-clusters 2 -o clusters")
    done = cytosift("inspect m clusters/clusters.cytosift new/s5.fcs")
    assert done.exit_code == 0
    sha256 = hashlib.sha256((study / "m").read_bytes()).hexdigest()
    for told in (sha256, "4 samples: s50", "Th17", "IL17 > ", "2 clusters", "3,000 events"):
        assert told in done.stdout


def test_predict_names_the_clusters_of_a_model(study):
    cytosift("cluster gated --n-clusters 2 -o clusters")
    (study / "names.csv").write_text("cluster,name\n0,T cells\n1,T cells\n")
    cytosift("predict clusters/clusters.cytosift new -o out")
    assert (
        cytosift("predict clusters/clusters.cytosift new --names names.csv -o out").exit_code == 0
    )
    counts = pd.read_csv("out/counts.csv")
    assert counts[["population", "count"]].to_numpy().tolist() == [["T cells", 3000]] * 2


def test_samples_and_metadata_reach_the_cohort(study):
    (study / "sites.csv").write_text("file,site\ns5.fcs,north\ns6.fcs,south\n")
    cytosift("train gated -p Th17 --samples s0,s2 --samples s3.fcs -o some")
    assert cs.load("some").training_samples_ == ["s0", "s2", "s3"]
    cytosift("predict some new --metadata sites.csv -o out")
    assert pd.read_csv("out/table.csv")["site"].tolist() == ["north", "south"]


def test_an_assay_is_corrected_and_tested_without_heavy_imports(tmp_path):
    sheet, model = assay_study.write(tmp_path, donors=2)
    edited = assay_study.edited_workspace(sheet, model, tmp_path / "out")
    options = [f"--{name}={value}" for name, value in assay_study.OPTIONS.items()]
    call = ["predict", model, sheet, "--out", edited.parent, "--corrections", edited, *options]
    command = [sys.executable, "-X", "importtime", "-m", "cytosift", *call]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    for told in ("5 done earlier", "Corrections hold in 1 sample", "Tested 4 samples"):
        assert told in done.stdout
    loaded = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert "click" in loaded and not loaded & {"pandas", "scipy", "sklearn", "matplotlib"}


def test_inspect_sets_our_counts_beside_flowjos():
    pytest.importorskip("flowkit")
    lines = cytosift("inspect", shared("data/flowsom_mouse_spleen/raw/gating.wsp")).stdout
    row = next(line for line in lines.splitlines() if line.startswith("  NK cells")).split()
    assert int(row[2]) == pytest.approx(312, rel=0.01) and row[3] == "312"


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("--help", {"numpy", "pandas", "rich"}),
        ("inspect new/s5.fcs", {"pandas", "pyarrow", "scipy", "sklearn", "matplotlib"}),
        ("inspect gated/s0.fcs", {"pandas", "pyarrow", "scipy", "sklearn", "matplotlib"}),
        ("train gated -o again", {"pandas", "pyarrow", "scipy", "sklearn", "matplotlib"}),
        ("cluster new -o clusters --no-report", {"scipy", "sklearn", "matplotlib"}),
        ("predict m new -o out --no-report", {"scipy", "sklearn", "matplotlib", "distributed"}),
    ],
)
def test_a_command_loads_nothing_heavy_that_it_does_not_use(study, line, unused):
    command = [sys.executable, "-X", "importtime", "-m", "cytosift", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "click" in loaded and not loaded & unused


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(study):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "cytosift", "train", "gated", "-p", "Th17", "-o", "th"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, stdout=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        while b"Saved" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert run.returncode == 0 and b"0/4" in shown


@pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")
def test_cluster_takes_every_instruments_files(tmp_path):
    files = [path for path in sorted(shared("fcs").iterdir()) if path.suffix in (".fcs", ".lmd")]
    assert files
    for file in files:
        done = cytosift("cluster", file, "--out", tmp_path / file.name)
        assert done.exit_code == 0, done.stderr
        counts = pd.read_csv(tmp_path / file.name / "counts.csv")
        events = {sample.name: len(sample.events) for sample in cs.Cohort.open(file)}
        assert counts.groupby("sample")["count"].sum().to_dict() == events


def test_output_can_be_caught_in_memory(study):
    with redirect_stdout(io.StringIO()) as said:
        main(["inspect", "m"], standalone_mode=False)
    assert "SHA-256" in said.getvalue()
