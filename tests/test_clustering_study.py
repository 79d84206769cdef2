"""Clustering a study: drift between batches, flags, a parent population, phenotypes and names."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

import cytosift as cs
from cluster_data import CELL_TYPES, STUDY_MARKERS, best_f1, study_tube
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.cli import main
from cytosift.clustering import pool
from cytosift.errors import FileError, GateError, SettingError

NAMES = {0: "T cells", 1: "T cells", 2: "=B cells"}


def study(tubes=4, events=4_000, **options):
    """Two batches, and each event's cell type. A list in `options` has a value per tube."""
    own = [{k: v[i] for k, v in options.items()} for i in range(tubes)]
    samples, truths = zip(
        *(study_tube(i, events, i % 2, **own[i]) for i in range(tubes)), strict=True
    )
    return list(samples), np.concatenate(truths)


def pooled(samples, **settings):
    model = cs.Floptics(**settings)
    return model, np.concatenate(model.fit_predict(samples))


@pytest.fixture(scope="module")
def batches():
    samples, truth = study()
    return samples, truth, *pooled(samples)


def test_batches_are_aligned_unless_that_is_turned_off(batches, tmp_path):
    samples, truth, model, labels = batches
    assert adjusted_rand_score(truth, labels) > 0.99
    assert set(model.describe()["review"]) == {""}
    apart, labels = pooled(samples, align=False)
    assert adjusted_rand_score(truth, labels) < 0.7
    apart.save(tmp_path / "model")
    apart = cs.load(tmp_path / "model")
    assert "of this cluster is from batch 0" in " ".join(apart.describe()["review"])
    unrecorded = [cs.Sample(s.events, s.markers, name=s.name) for s in samples]
    reviews = cs.Floptics(align=False).fit(unrecorded).describe()["review"]
    assert "from 2 of 4 samples: tube1, tube3" in " ".join(reviews)


def test_without_drift_nothing_moves():
    samples = [study_tube(i, 4_000, 0)[0] for i in range(3)]
    reference = cs.Floptics().fit(samples).model_.reference
    assert not any(reference.moves(sample.events).any() for sample in samples)


def test_the_warp_is_a_linear_interpolation():
    rng = np.random.default_rng(0)
    events, moves = (rng.normal(size=shape).astype(np.float32) for shape in ((3_000, 2), (2, 9)))
    expected = [
        x + np.interp(x, np.linspace(-1, 2, 9), m) for x, m in zip(events.T, moves, strict=True)
    ]
    _core.warp_events(job(), events, [-1, -1], [2, 2], moves)
    np.testing.assert_allclose(events.T, expected, atol=1e-5)


def test_aligning_depends_on_no_order_and_survives_saving(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_REFERENCE_FILES", 2)
    samples, truth = study(events=12_000)
    model, labels = pooled(samples)
    assert adjusted_rand_score(truth, labels) > 0.99
    model.save(tmp_path / "model")
    monkeypatch.setattr("cytosift.prepare.preparation._BLOCK_VALUES", 10_000)
    backwards = cs.Sample(samples[1].events[::-1], STUDY_MARKERS)
    assert (cs.load(tmp_path / "model").predict(backwards)[::-1] == labels[12_000:24_000]).all()


def test_a_rare_population_in_half_of_the_files_is_one_cluster():
    samples, truth = study(8, 40_000, rare=[20, 20, 0, 0] * 2)
    assert best_f1(truth == len(CELL_TYPES), pooled(samples)[1]) > 0.9


@pytest.mark.parametrize("responding", [0.1, 0.9, 1.0])
@pytest.mark.parametrize("stimulated", [[0, 0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1]])
def test_a_marker_that_a_stimulation_raises_survives(responding, stimulated):
    samples, truth = study(responding=[responding * on for on in stimulated])
    assert adjusted_rand_score(truth, pooled(samples)[1]) > 0.97


def test_beads_are_flagged_and_cells_are_not(batches):
    samples, _, model, _ = batches
    rng = np.random.default_rng(0)
    beads = cs.Sample(
        rng.normal(rng.choice([1.0, 5.0], (3_000, 1)), 0.1, (3_000, 6)), STUDY_MARKERS, name="beads"
    )
    assert all(own[0].kind == "fits_no_cluster" for own in model.assign(beads).flags.values())
    assert set(model.assign(study_tube(9, 4_000, 1)[0]).counts["review"]) == {""}
    novel = model.assign(study_tube(9, 4_000, 1, rare=300)[0]).counts["review"]
    assert novel.str.contains("unlike the cluster").sum() == 1
    reviews = cs.Floptics().fit([*samples, beads]).assign(beads).counts.query("count > 0")["review"]
    assert "100% of this cluster is from beads" in set(reviews)
    # These lie on real cells, in one bin.
    crowd = cs.Sample(rng.normal(samples[0].events[0], 0.01, (3_000, 6)), STUDY_MARKERS)
    assert "lie where only" in model.assign(crowd).counts["review"][0]


def test_phenotypes_and_medians_are_as_measured(batches):
    samples, truth, model, _ = batches
    found = model.describe()
    starts = ["CD3+ CD4+", "CD3+ CD8+", "CD19+", "CD14+"]
    assert [
        text[: len(start)] for text, start in zip(found["phenotype"], starts, strict=False)
    ] == starts
    assert found["phenotype"].is_unique
    assert "IFNg" not in " ".join(found["phenotype"])
    events = np.concatenate([sample.events for sample in samples])
    low, high = np.quantile(events[truth == 0], [0.4, 0.6], axis=0)
    assert found.loc[0, list(STUDY_MARKERS)].between(low, high).all()


def test_within_a_gate_of_the_input(batches):
    samples, truth, _, _ = batches
    model, labels = pooled(samples, within="t")
    assert ((labels >= 0) == (truth < 2)).all()
    assert model.n_clusters_ == 2
    counts = model.assign(samples[0]).counts
    assert counts["percent_of_parent"].sum() == pytest.approx(100)
    assert set(counts["batch"]) == {0}
    alone = cs.Floptics(within="T").fit(samples[0])
    assert (alone.labels_ == np.where(truth < 2, truth, -1)[:4_000]).all()
    empty = cs.Sample(samples[0].events, STUDY_MARKERS, {"T": np.zeros(4_000, bool)})
    assert model.assign(empty).counts["count"].tolist() == [0, 0]
    with pytest.raises(GateError, match=r"has no gate 't'.*--model"):
        model.predict(cs.Sample(samples[0].events, STUDY_MARKERS))


def test_within_a_population_of_a_model(batches, tmp_path):
    samples, truth, _, _ = batches
    bare = [cs.Sample(sample.events, STUDY_MARKERS) for sample in samples]
    gating = cs.GateEnsemble().fit(samples[:2])
    cs.Floptics(within="T").fit(bare, gating=gating).save(tmp_path / "model")
    labels = np.concatenate([*map(cs.load(tmp_path / "model").predict, bare)])
    assert np.mean(labels == np.where(truth < 2, truth, -1)) > 0.99
    with pytest.raises(SettingError, match="within"):
        cs.Floptics().fit(bare, gating=gating)


def test_equal_names_merge_and_can_be_changed(batches):
    sample = batches[0][0]
    model = cs.Floptics().fit(sample)
    named = model.with_names(NAMES | {"cluster_1": " t  CELLS"})
    assert named.populations_[:3] == ["T cells", "=B cells", "cluster_3"]
    assert (named.assign(sample).masks["T cells"] == (model.labels_ < 2)).all()
    assert (named.labels_ == named.predict(sample)).all()
    assert (named.with_names({1: "CD8"}).labels_ == model.labels_).all()


@pytest.mark.parametrize(
    "text",
    [
        "cluster,name\n0,T cells\n1,T cells\n2,'=B cells\n3,\n",
        "\ufeffMy names\r\n\r\nName ; Cluster\r\n"
        "T cells;cluster_0\r\nT cells;1,0\r\n=B cells;Cluster 2\r\n",
    ],
)
def test_a_sheet_of_names(batches, text, tmp_path):
    (tmp_path / "names.csv").write_text(text, encoding="utf-8")
    named = batches[2].with_names(tmp_path / "names.csv")
    assert named.populations_ == batches[2].with_names(NAMES).populations_


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cluster,name\n0,T\n99,B\n", "line 3: there is no cluster '99'"),
        ("cluster,name\n0,T\n0,B\n", "both 'T' and 'B'"),
        ("cluster,name\n0,ungated\n", "means no population"),
        ("cluster,name,phenotype\n0,B,CD19+\n", "another clustering"),
        ("0,T\n1,B\n", "no columns named cluster and name"),
    ],
)
def test_a_bad_sheet_of_names_is_refused(batches, text, message, tmp_path):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises((SettingError, FileError), match=message):
        batches[2].with_names(tmp_path / "names.csv")


def test_names_go_from_the_edited_table_to_gates(batches, tmp_path, monkeypatch):
    def run(*arguments):
        done = CliRunner().invoke(main, arguments)
        assert done.exit_code == 0, done.output

    samples, truth, _, _ = batches
    monkeypatch.chdir(tmp_path)
    (tmp_path / "files").mkdir()
    for sample in samples:
        pd.DataFrame(sample.events, columns=STUDY_MARKERS).to_parquet(
            f"files/{sample.name}.parquet"
        )
    run("cluster", "files", "--out", "found", "--no-report")
    run("predict", "found/clusters.cytosift", "files", "--out", "again", "--no-report")
    table = pd.read_csv("found/clusters.csv")
    table.loc[:1, "name"] = "T cells"
    table.to_csv("found/clusters.csv", index=False)
    table.to_csv("names.csv", index=False)
    run(
        "predict",
        "found/clusters.cytosift",
        "files",
        "-o",
        "again",
        "--names",
        "names.csv",
        "--no-report",
    )
    for _ in range(2):
        run("cluster", "files", "--out", "found", "--names", "found/clusters.csv", "--no-report")
    for folder in "found", "again":
        counts = pd.read_csv(f"{folder}/counts.csv").groupby("population")["count"].sum()
        assert counts["T cells"] == pytest.approx(np.sum(truth < 2), rel=0.002)
        assert cs.load(f"{folder}/clusters.cytosift").populations_[0] == "T cells"
    run("train", "found/gated.csv", "-p", "T cells", "--out", "gates.cytosift")
    run(
        "cluster",
        "files",
        "-o",
        "t",
        "--within",
        "T cells",
        "--model",
        "gates.cytosift",
        "--no-report",
    )
    run("cluster", "found/gated.csv", "-o", "t2", "--within", "T cells", "--no-report")
    for folder in "t", "t2":
        assert set(pd.read_csv(f"{folder}/counts.csv")["population"]) == {"cluster_0", "cluster_1"}
