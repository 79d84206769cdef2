"""`suggest` covers a cohort's batches."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cytosift as cs
from blobs import blob_sample
from cytosift.cli import main
from cytosift.similarity.suggest import _choose

BATCHES = "aaaaabbbbccc"


@pytest.fixture
def samples():
    drift = {"a": 0.0, "b": 1.0, "c": -1.0}
    made = [blob_sample(i, events=2_000, drift=drift[b], batch=b) for i, b in enumerate(BATCHES)]
    for sample in made:
        sample.gates = {}
    return made


def test_one_of_each_batch_the_largest_first(samples):
    found = cs.suggest(samples, 3)
    assert list(found["batch"]) == ["a", "b", "c"]
    assert list(found["represents"]) == [5, 4, 3]
    pd.testing.assert_frame_equal(found, cs.suggest(samples, 3, n_jobs=1))


def test_the_next_files_avoid_gated_batches(samples):
    outsider = blob_sample(99, events=2_000, name="s5")
    for gated in ["s0"], "s0", samples[:1], samples[0], [outsider]:
        assert list(cs.suggest(samples, 2, gated=gated)["batch"]) == ["b", "c"]
    samples[5].gates = {"some": np.arange(2_000) < 9}
    assert list(cs.suggest(samples, 2)["batch"]) == ["a", "c"]
    assert list(cs.suggest(samples, 3, gated=[])["batch"]) == ["a", "b", "c"]


def test_gates_on_every_sample_count_as_none():
    assert len(cs.suggest([blob_sample(i, events=500) for i in range(3)], 10)) == 3


def test_a_small_file_is_the_last_resort(samples):
    samples.append(cs.Sample(samples[0].events[:300] + 2, samples[0].markers, name="small"))
    assert "small" not in list(cs.suggest(samples, 12)["sample"])
    assert "small" in list(cs.suggest(samples, 13)["sample"])


@pytest.mark.parametrize("seed", range(5))
def test_the_choice_is_near_the_best_of_all(seed):
    roots = np.sqrt(np.random.default_rng(seed).dirichlet(np.ones(4), 14)).astype("f")
    distances = 1 - roots @ roots.T
    chosen = [i for i, _ in _choose(roots, np.ones(14, int), np.arange(14) == 0, 3, 0)]
    best = min(distances[[0, *three]].min(0).sum() for three in combinations(range(1, 14), 3))
    assert distances[[0, *chosen]].min(0).sum() <= 1.1 * best


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n": 0}, "n is 0"),
        ({"n": 2.5}, "n is 2.5"),
        ({"gated": ["typo"]}, "'typo' is neither"),
        ({"gated": [f"s{i}" for i in range(12)]}, "gated already"),
    ],
)
def test_wrong_calls(samples, settings, cause):
    with pytest.raises(cs.CytosiftError, match=cause):
        cs.suggest(samples, **settings)


def test_the_command_skips_a_bad_file(samples, tmp_path):
    for sample, batch in zip(samples, BATCHES, strict=True):
        table = pd.DataFrame(sample.events, columns=sample.markers)
        table.to_parquet(tmp_path / f"{batch}_{sample.name}.parquet")
    call = ["suggest", str(tmp_path), "-n", "2", "--gated", str(tmp_path / "a_s0.parquet")]
    sound = CliRunner().invoke(main, call)
    assert sound.exit_code == 0
    assert [line.split()[0][0] for line in sound.stdout.splitlines()[2:]] == ["b", "c"]
    (tmp_path / "broken.fcs").write_text("not an FCS file")
    mixed = CliRunner().invoke(main, call)
    assert (mixed.exit_code, mixed.stdout) == (1, sound.stdout)
    assert "broken" in mixed.stderr
