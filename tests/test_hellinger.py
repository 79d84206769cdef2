import numpy as np
import pytest

import cytosift as cs
import paper_baseline as baseline


def cloud(shift, events=3000, markers=4, seed=0):
    return np.random.default_rng(seed).normal(shift, 1, (events, markers)).astype("f")


@pytest.mark.parametrize("markers", [2, 18, 60])
def test_the_paper_method_is_equation_5(markers):
    samples = [3 * cloud(k / 4, 2500, markers, k) for k in range(3)]
    reps = [cs.faithful_downsample(X) for X in samples]
    summaries = [
        baseline.Summary(X[r.indices].astype(float), r.weights, r.sigma)
        for X, r in zip(samples, reps, strict=True)
    ]
    expected = np.array([[baseline.divergence(p, q) for q in summaries] for p in summaries])
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(cs.hellinger_matrix(samples, method="paper"), expected, rtol=1e-4)


def test_the_default_is_near_the_distance_between_two_gaussians():
    shifts = np.array([0, 0.5, 1, 2, 20])
    samples = [cloud(shift, 10_000, 2, seed) for seed, shift in enumerate(shifts)]
    expected = 1 - np.exp(-2 * np.subtract.outer(shifts, shifts) ** 2 / 8)
    # Counting noise at the landmarks adds a little to every distance.
    np.testing.assert_allclose(cs.hellinger_matrix(samples), expected + 0.03, atol=0.031)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_second_list_gives_a_block_of_the_square_matrix(method):
    samples = [cloud(k / 2, seed=k) for k in range(5)]
    square = cs.hellinger_matrix(samples, method=method, n_jobs=1)
    np.testing.assert_array_equal(square, square.T)
    np.testing.assert_array_equal(square, cs.hellinger_matrix(samples, method=method, n_jobs=3))
    assert not square.diagonal().any()
    block = cs.hellinger_matrix(samples[:2], samples[2:], method=method)
    np.testing.assert_allclose(block, square[:2, 2:], rtol=1e-5)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_markers_match_by_name(method):
    X = cloud(np.arange(4))
    samples = [cs.Sample(X, list("abcd")), cs.Sample(X[:, ::-1], list("DCBA"))]
    assert cs.hellinger_matrix(samples, method=method)[0, 1] == pytest.approx(0, abs=1e-6)


def test_bad_input_is_named():
    with pytest.raises(cs.CytosiftError, match="method is 'kl'"):
        cs.hellinger_matrix([cloud(0)], method="kl")
    with pytest.raises(cs.CytosiftError, match="no samples"):
        cs.hellinger_matrix([cloud(0)], [])
