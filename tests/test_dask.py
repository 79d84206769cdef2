"""One thread, two threads and a real Dask cluster on loopback all write the same bytes."""

import copy
import json
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import assay_study
import cytosift as cs
import small_study
from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import using
from cytosift.cli import main
from cytosift.clustering import pool
from cytosift.errors import SchedulerError
from small_study import contents

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def predict(inputs, out, client=None):
    return cs.run_predict(small_study.model(), inputs, out, report=False, client=client)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, the scheduler's process and two workers' processes. Later tests kill them."""
    folder = tmp_path_factory.mktemp("dask")
    found = folder / "scheduler.json"

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", found]
        return subprocess.Popen([*command, *LOOPBACK, *options], cwd=folder, stderr=log)

    with (folder / "log").open("w") as log:
        processes = [start("scheduler", "--port", "0")]
        processes += [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
    try:
        while not (found.exists() and found.read_text().endswith("}")):
            assert processes[0].poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        address = json.loads(found.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    return small_study.write(tmp_path_factory.mktemp("gated"), range(4), gates=True)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = small_study.write(tmp_path_factory.mktemp("new"), range(10, 22))
    (folder / "bad.fcs").write_bytes(b"FCS3.1")
    return folder


def test_arrays_come_back_aligned_as_the_kernels_need(cluster):
    """This client fetches from a worker as another worker does, with no copy on the way."""
    values = [SimpleNamespace(name="x" * length, array=np.ones(100)) for length in range(8)]
    address = cluster[0].scheduler.address
    direct = distributed.Client(address, set_as_default=False, direct_to_workers=True)
    with direct, using(client=direct):
        found = list(map_samples(copy.copy, values, "Copying"))
    assert [value.array.flags.aligned for value in found] == [True] * 8


@pytest.mark.parametrize("command", ["train", "validate", "predict", "cluster", "compare"])
def test_every_command_gives_the_same_results_anywhere(cluster, gated, new, tmp_path, command):
    small_study.model().save(tmp_path / "m")
    arguments, status = {
        "train": ([gated, "-p", "Th17"], 0),
        "validate": ([gated, "-p", "Th17", "--by", "lab", "--no-report"], 0),
        "predict": ([tmp_path / "m", new / "bad.fcs", gated, "--fcs"], 1),
        "cluster": ([new / "bad.fcs", gated, "--no-report"], 1),
        "compare": ([new / "bad.fcs", gated, "--no-report"], 1),
    }[command]
    client, results = cluster[0], []
    for i, where in enumerate([["-j", 1], ["-j", 2], ["--scheduler", client.scheduler.address]]):
        before = tasks_done(client)
        folder = tmp_path / str(i)
        call = [
            command,
            *arguments,
            *where,
            "--out",
            folder / "m" if command == "train" else folder,
        ]
        done = CliRunner().invoke(main, list(map(str, call)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        assert (tasks_done(client) > before) == ("--scheduler" in where)
        results.append(contents(folder))
    assert results[0] and results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    "options",
    [
        "--within CD4 --names names.csv --fcs --split",
        "--within Th17 --model model --no-align",
        "--method paper --bins 20 --min-pts 5 --weighted --n-clusters 2 --markers CD4,CD8",
    ],
)
def test_so_does_every_way_to_cluster(cluster, gated, tmp_path, monkeypatch, options):
    # The workers are in another folder, where these relative paths mean nothing.
    monkeypatch.chdir(tmp_path)
    # Some files are then aligned to the reference by a worker, and all are sampled.
    monkeypatch.setattr(pool, "_REFERENCE_FILES", 2)
    monkeypatch.setattr(pool, "_POOL_EVENTS", 4_000)
    small_study.model().save("model")
    (tmp_path / "names.csv").write_text("cluster,name\n0,T\n1,T\n")
    client, results = cluster[0], []
    for out, where in ("here", []), ("dask", ["--scheduler", client.scheduler.address]):
        for call in (
            ["cluster", str(gated), *options.split(), "--out", f"{out}/found"],
            ["predict", "here/found/clusters.cytosift", str(gated), "--out", f"{out}/more"],
        ):
            before = tasks_done(client)
            done = CliRunner().invoke(main, [*call, *where], catch_exceptions=False)
            assert done.exit_code == 0, done.output
            assert (tasks_done(client) > before) == bool(where)
        results.append([contents(tmp_path / out / name) for name in ("found", "more")])
    found, more = results[0]
    assert "report.html" in found and results[0] == results[1]
    assert found["counts.csv"] == more["counts.csv"]


@pytest.mark.filterwarnings("ignore::cytosift.errors.CytosiftWarning")
def test_so_do_corrections_and_an_assay(cluster, tmp_path):
    sheet, model = assay_study.write(tmp_path)
    edited = assay_study.edited_workspace(sheet, model, tmp_path / "edited")
    results = []
    for client in (None, cluster[0]):
        out, options = tmp_path / str(len(results)), {"corrections": edited, "client": client}
        result = cs.run_predict(model, sheet, out, **assay_study.OPTIONS, **options)
        assert set(result.counts["source"]) == {"manual", "predicted", "corrected"}
        cs.run_train(cs.GateEnsemble(), tmp_path / "gates.wsp", out / "model", **options)
        notes = json.loads((out / "run.json").read_text())["notes"]
        results.append((contents(out), notes))
    assert results[0] == results[1]


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_workers_warnings_reach_the_caller(cluster, tmp_path):
    sample = small_study.sample(0)
    sample.markers[0] = "CD3-IgD"
    with pytest.warns(cs.CytosiftWarning, match="CD3-IgD"):
        cs.run_predict(
            small_study.model(), cs.Cohort([sample]), tmp_path / "out", client=cluster[0]
        )


def test_a_worker_killed_part_way_costs_nothing(cluster, new, tmp_path):
    client, _, worker, _ = cluster

    def kill(stage, done, total):
        if (stage, done) == ("Predicting", 2):
            worker.kill()

    with using(progress=kill):
        result = predict(new, tmp_path / "dask", client=client)
    assert len(client.nthreads()) == 1
    np.testing.assert_array_equal(result.counts["count"], range(40, 52))
    predict(new, tmp_path / "here")
    assert contents(tmp_path / "dask") == contents(tmp_path / "here")


def test_a_lost_scheduler_ends_the_run_and_blames_no_file(cluster, new, tmp_path):
    client, scheduler, *_ = cluster

    def kill(stage, done, total):
        if (stage, done) == ("Predicting", 2):
            scheduler.kill()

    with using(progress=kill), pytest.raises(SchedulerError, match="gone away"):
        predict(new, tmp_path, client=client)
    result = predict(new, tmp_path)
    assert result.reused >= 1 and list(result.failures) == ["bad"]
