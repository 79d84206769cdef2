import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import cytosift as cs
from cytosift.cli import main
from cytosift.errors import DataError, SettingError
from cytosift.metrics import same_group_auc, same_group_roc
from cytosift.similarity.hellinger import square_matrix

MARKERS = list("ABCDEFGH")


def mixture(
    seed, events=20_000, shift=0.0, shifted=0, shares=(0.45, 0.3, 0.15, 0.07, 0.03), draw=0
):
    """Five populations, each low or high in every marker. The smallest may be shifted in one."""
    centres = np.random.default_rng(seed).integers(2, size=(5, len(MARKERS))) * 3.0
    centres[-1, shifted] += shift
    rng = np.random.default_rng([seed, draw])
    own = rng.choice(5, events, p=shares)
    return centres[own] + rng.normal(0, 0.4, (events, len(MARKERS))), centres[-1]


def study(labs=3, each=4, events=3_000):
    samples = []
    for lab in range(labs):
        offset = 0.8 * np.eye(len(MARKERS))[lab]
        for k in range(each):
            X = mixture(0, events, draw=lab * each + k)[0] + offset
            metadata = {"lab": f"Lab {lab}", "tube": k, "id": f"{lab}-{k}"}
            samples.append(cs.Sample(X, MARKERS, name=f"s{lab}{k}", metadata=metadata))
    return samples


@pytest.fixture(scope="module")
def comparison():
    return cs.compare(study())


def pair(first, second):
    samples = [cs.Sample(first, MARKERS, name="a"), cs.Sample(second, MARKERS, name="b")]
    return cs.compare(samples).difference("a", "b")


@pytest.mark.parametrize("seed", range(8))
def test_a_shift_in_one_marker_of_a_small_population_is_named(seed):
    moved, centre = mixture(seed, shift=1.0, shifted=seed, draw=1)
    found = pair(moved, mixture(seed)[0])
    assert found.markers["marker"][0] == MARKERS[seed]
    assert found.markers["score"][0] > 2 * found.markers["score"][1]
    assert MARKERS[seed] in found.pairs.loc[0, ["x", "y"]].tolist()
    places = found.regions.groupby("change")[MARKERS].median()
    assert places.loc["gain", MARKERS[seed]] > places.loc["loss", MARKERS[seed]] + 0.7
    assert np.abs(places.loc["gain"] - centre).max() < 0.8


def test_alike_samples_have_no_difference_whatever_their_sizes():
    found = pair(mixture(0, 4_000)[0], mixture(0, draw=1)[0])
    assert found.distance < 0.01
    assert found.markers["score"].max() < 0.005
    assert (found.regions["change"] != "").sum() <= 1


def test_the_distance_of_two_gaussians_is_the_known_one_and_is_split_over_the_regions():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 40_000, 2))
    found = cs.compare([first + np.array([0, 1.0]), second]).difference("sample_1")
    assert found.distance == pytest.approx(1 - np.exp(-1 / 8), abs=0.01)
    assert found.regions["distance"].sum() == pytest.approx(found.distance)
    assert found.markers["alone"].tolist() == pytest.approx([found.distance, 0], abs=0.01)


def test_a_population_that_grows_is_a_gain():
    grown, centre = mixture(3, shares=(0.4, 0.25, 0.13, 0.07, 0.15), draw=1)
    top = pair(grown, mixture(3)[0]).regions.iloc[0]
    assert top["change"] == "gain"
    assert np.abs(top[MARKERS].to_numpy(float) - centre).max() < 1.5


def test_batches_are_the_labs_and_lab_explains_the_divergences(comparison):
    assert adjusted_rand_score(comparison.samples["lab"], comparison.batches) == 1
    assert comparison.auc["column"].tolist() == ["lab", "tube"]
    assert comparison.auc["auc"][0] == 1 > 0.6 > comparison.auc["auc"][1]
    assert (comparison.samples["nearest"].str[1] == comparison.samples["sample"].str[1]).all()
    assert (comparison.samples["review"] == "").all()


def test_divergences_are_those_of_hellinger_matrix_at_any_thread_count(comparison):
    np.testing.assert_array_equal(comparison.divergences, cs.hellinger_matrix(study(), n_jobs=1))


def test_the_matrix_is_whole_across_bands():
    roots = np.sqrt(np.random.default_rng(0).dirichlet(np.ones(5), 700)).astype(np.float32)
    expected = ((roots[:, None] - roots) ** 2).sum(axis=2) / 2
    np.testing.assert_allclose(square_matrix(roots), expected, atol=1e-6)


def test_one_lab_is_one_batch():
    assert cs.compare(study(labs=1, each=10)).batches.max() == 1


def test_an_odd_sample_is_flagged_and_hides_no_batch():
    odd = cs.Sample(mixture(1, 3_000)[0], MARKERS, name="odd")
    few = cs.Sample(study()[0].events[:900], MARKERS, name="few")
    samples = cs.compare([*study(), odd, few]).samples.set_index("sample")
    assert adjusted_rand_score(samples["lab"][:12], samples["found_batch"][:12]) == 1
    assert samples["found_batch"].max() == 3 and samples["found_batch"]["odd"] == 0
    assert samples.index[samples["review"] != ""].tolist() == ["odd", "few"]


def test_roc_and_auc_agree_with_scikit_learn_even_with_ties():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=60)
    matrix = (rng.random((60, 60)) + 0.3 * (groups[:, None] != groups)).round(1)
    rows = [(np.delete(groups == g, i), np.delete(matrix[i], i)) for i, g in enumerate(groups)]
    expected = np.mean([roc_auc_score(same, -row) for same, row in rows])
    assert same_group_auc(matrix, groups) == pytest.approx(expected)
    false, true = same_group_roc(matrix, groups)
    assert np.sum(np.diff(false) * (true[1:] + true[:-1]) / 2) == pytest.approx(expected, abs=0.005)


def test_groups_are_named_in_any_case_and_wrong_names_get_the_choices(comparison):
    found = comparison.difference("lab 0", " LAB 1", by="Lab")
    by_name = comparison.difference([f"s0{k}" for k in range(4)], [f"s1{k}" for k in range(4)])
    assert found.distance == by_name.distance > 0.1
    for call, message in [
        (lambda: comparison.difference("s99"), "s00, s01"),
        (lambda: comparison.difference("s00", "s00"), "other samples"),
        (lambda: comparison.difference("x", by="site"), "lab, tube"),
        (lambda: comparison.roc("id"), "does not group"),
    ]:
        with pytest.raises(SettingError, match=message):
            call()


def test_one_sample_or_one_on_another_scale_is_refused():
    samples = study(1, 3)
    with pytest.raises(DataError, match="two usable samples"):
        cs.compare(samples[:1])
    with pytest.raises(DataError, match=r"'raw'.* another scale"):
        cs.compare([*samples, cs.Sample(samples[0].events * 1000, MARKERS, name="raw")])


@pytest.fixture
def sheet(tmp_path):
    samples = study(labs=2, each=3)
    for sample in samples:
        pd.DataFrame(sample.events, columns=MARKERS).to_parquet(tmp_path / f"{sample.name}.parquet")
    rows = [{"file": f"{sample.name}.parquet", **sample.metadata} for sample in samples]
    pd.DataFrame(rows).to_csv(tmp_path / "sheet.csv", index=False)
    return tmp_path / "sheet.csv"


def test_the_command_skips_bad_files_and_leaves_the_rest_as_without_them(sheet, tmp_path):
    (tmp_path / "cut.fcs").write_bytes(b"FCS3.1")
    pd.read_parquet(tmp_path / "s00.parquet").mul(1000).to_parquet(tmp_path / "raw.parquet")
    inputs, out = [sheet, tmp_path / "cut.fcs", tmp_path / "raw.parquet"], tmp_path / "out"
    arguments = ["compare", *inputs, "--by", "lab", "--out", out, "--no-report"]
    done = CliRunner().invoke(main, list(map(str, arguments)))
    assert done.exit_code == 1, done.output
    assert pd.read_csv(out / "failures.csv")["sample"].tolist() == ["cut", "raw"]
    matrix = pd.read_csv(out / "divergences.csv", index_col="sample")
    pd.testing.assert_frame_equal(
        matrix, cs.compare(sheet).divergences, check_dtype=False, atol=0.03
    )
    assert pd.read_csv(out / "batches.csv")["found_batch"].tolist() == [1, 1, 1, 2, 2, 2]
    assert pd.read_csv(out / "auc.csv").iloc[0].tolist() == ["lab", 1, 2]
    assert set(pd.read_csv(out / "differences.csv")["first"]) == {"lab Lab 1"}
    assert not (out / "report.html").exists()


def test_a_wrong_name_is_refused_before_any_work_and_spoils_no_folder(sheet, tmp_path):
    for wrong in {"by": "site"}, {"between": ("s00", "s99")}, {"by": "lab", "between": ("a", "b")}:
        with pytest.raises(SettingError, match="Choose among"):
            cs.run_compare(sheet, tmp_path / "out", **wrong)
    assert not (tmp_path / "out").exists()
    result = cs.run_compare(sheet, tmp_path / "out", between=("s00", "s10"), report=False)
    assert [found.names for found in result.differences] == [("s00", "s10")]
