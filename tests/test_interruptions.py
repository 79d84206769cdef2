"""A run that is killed, interrupted or out of disk loses nothing, and the same call finishes it."""

import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

import assay_study
import cytosift as cs
import small_study
from cytosift.clustering.clusterer import Clusterer
from cytosift.errors import OutputError
from killing import kills, processes
from small_study import contents, model

FILES = 6
OPTIONS = {"split": True, "n_jobs": 2, "report": False}

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return small_study.write(tmp_path_factory.mktemp("new"), range(FILES))


@pytest.fixture(scope="module")
def unbroken(new, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    cs.run_predict(model(), new, out, **OPTIONS)
    return contents(out)


def finish(new, out, unbroken):
    """Check what a broken run left, finish it, and return how many files it had done."""
    assert contents(out).items() <= unbroken.items()
    recorded = len(list(out.glob(".cytosift/samples/*")))
    assert cs.run_predict(model(), new, out, **OPTIONS).reused == recorded
    assert contents(out) == unbroken
    assert not (out / ".cytosift/staging").exists()
    return recorded


def wait_for_labels(out, count, running):
    while running() and not (
        (out / ".cytosift").exists() and len([*out.glob("labels/*")]) >= count
    ):
        time.sleep(0.001)


@posix
def test_twenty_kills_at_random_moments(new, unbroken, tmp_path):
    chance, progress = random.Random(0), []
    for kill in range(20):
        out = tmp_path / str(kill)
        run = processes().Process(target=cs.run_predict, args=(model(), new, out), kwargs=OPTIONS)
        run.start()
        wait_for_labels(out, chance.randint(0, FILES), run.is_alive)
        time.sleep(chance.uniform(0, 0.004))
        run.kill()
        run.join()
        progress.append(finish(new, out, unbroken))
    assert any(0 < done < FILES for done in progress)


@posix
@pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")
def test_a_kill_at_any_step_of_correcting_an_assay_loses_nothing(tmp_path):
    sheet, saved = assay_study.write(tmp_path, donors=2)
    out, start = tmp_path / "out", tmp_path / "start"
    workspace = assay_study.edited_workspace(sheet, saved, out)
    edited = workspace.read_bytes()
    shutil.rmtree(out / ".cytosift/groups")
    shutil.copytree(out, start)
    call = (saved, sheet, out)
    options = assay_study.OPTIONS | {"corrections": workspace, "report": False, "n_jobs": 1}

    def finished():
        cs.run_predict(*call, **options)
        assert edited in {path.read_bytes() for path in out.glob("kept/*/*")}
        shutil.rmtree(out / "kept")
        results = contents(out)
        shutil.rmtree(out)
        shutil.copytree(start, out)
        return results

    unbroken = finished()
    for _ in kills(cs.run_predict, *call, **options):
        assert finished() == unbroken


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    return small_study.write(tmp_path_factory.mktemp("gated"), range(2), gates=True)


@posix
@pytest.mark.parametrize("by_model", [False, True])
def test_a_kill_at_any_step_of_clustering_within_a_gate_loses_nothing(gated, tmp_path, by_model):
    out = tmp_path / "out"
    call = Clusterer(within="Th17" if by_model else "CD4", n_jobs=1), gated, out
    options = {"gating": model() if by_model else None, "names": {0: "T"}, "report": False}

    def finished():
        cs.run_cluster(*call, **options)
        results = contents(out)
        shutil.rmtree(out)
        return results

    unbroken = finished()
    for _ in kills(cs.run_cluster, *call, **options):
        assert contents(out).items() <= unbroken.items()
        assert finished() == unbroken


@posix
@pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")
@pytest.mark.parametrize("command", ["cluster", "predict"])
def test_a_kill_at_any_step_of_naming_clusters_loses_no_name(gated, tmp_path, command):
    out, start = tmp_path / "out", tmp_path / "start"
    run, estimator, table = cs.run_cluster, Clusterer(3, n_jobs=1), out / "clusters.csv"
    if command == "predict":
        run, estimator = cs.run_predict, estimator.fit(gated)
    run(estimator, gated, out, report=False)
    table.write_text(table.read_text().replace("cluster_0", "T").replace("cluster_1", "T"))
    shutil.copytree(out, start)
    options = {"names": table, "report": False}

    def finished():
        assert set(run(estimator, gated, out, **options).counts["population"]) == {"T", "cluster_2"}
        shutil.rmtree(out / "kept", ignore_errors=True)
        results = contents(out)
        shutil.rmtree(out)
        shutil.copytree(start, out)
        return results

    unbroken = finished()
    for _ in kills(run, estimator, gated, out, **options):
        assert finished() == unbroken


@posix
def test_ctrl_c_stops_the_command_cleanly(new, tmp_path):
    model().save(tmp_path / "m")
    sheet, out = tmp_path / "samples.csv", tmp_path / "out"
    sheet.write_text("file,sample\n" + "".join(f"{new / 's0.fcs'},n{i}\n" for i in range(2000)))
    command = [sys.executable, "-m", "cytosift", "predict", tmp_path / "m", sheet, "--out", out]
    run = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner that was started in the background passes on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for_labels(out, 3, lambda: run.poll() is None)
    run.send_signal(signal.SIGINT)
    assert run.communicate()[1] == "stopped: Run the same command to finish the job.\n"
    assert run.returncode == 130
    assert len(set(contents(out / "labels").values())) == 1
    assert not (out / ".cytosift/staging").exists()


@pytest.mark.parametrize("room", [0, 4, 11, 1 + 2 * FILES, 2 + 2 * FILES])
def test_a_full_disk_ends_the_run_with_one_message(new, unbroken, tmp_path, monkeypatch, room):
    written = itertools.count()

    def fill(_):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space left"):
        patch.setattr(os, "fsync", fill)
        cs.run_predict(model(), new, tmp_path, **OPTIONS)
    assert not (tmp_path / "counts.csv").exists()
    finish(new, tmp_path, unbroken)
