"""The default method's kernels and its Gaussian process, against NumPy, SciPy and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.mixture import GaussianMixture

import cytosift as cs
from blobs import blob_sample
from cytosift import _core
from cytosift._parallel.resources import job
from cytosift.gates.masks import pack
from cytosift.gating.boundaries import thresholds as placement
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.reference import kmeans_plus_plus

sizes, widths = st.integers(1, 600), st.integers(1, 20)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def unscaled(markers):
    return tuple(np.full(markers, value, np.float32) for value in (-np.inf, np.inf, 0, 1))


@given(sizes, widths)
def test_marker_histograms(n, d):
    events = normal(n, d)
    found = _core.marker_histograms(job(), events, [-1] * d, [1] * d, 8)
    expected = [np.histogram(values.clip(-1, 1), 8, (-1, 1))[0] for values in events.T]
    np.testing.assert_array_equal(found, expected)


@given(sizes, widths)
def test_mask_overlaps(n, d):
    masks = normal(d, n) > 0.5
    found = _core.mask_overlaps(job(), [pack(mask) for mask in masks])
    np.testing.assert_array_equal(found, masks.astype(int) @ masks.T)


@given(sizes, widths)
def test_standardise(n, d):
    events, (low, high, mean, inverse_sd) = normal(n, d), np.sort(normal(4, d, seed=1), axis=0)
    found = _core.standardise(job(), events, (low, high, mean, inverse_sd))
    np.testing.assert_array_equal(found, (events.clip(low, high) - mean) * inverse_sd)


@given(sizes, st.integers(1, 70), widths)
def test_nearest_landmarks(n, k, d):
    events, landmarks = normal(n, d), normal(k, d, seed=1)
    distances = cdist(events, landmarks, "sqeuclidean")
    found = _core.nearest_landmarks(job(), events, unscaled(d), landmarks)
    assert distances[np.arange(n), found] == pytest.approx(distances.min(1), abs=1e-4)


@given(sizes, st.integers(1, 70), widths)
def test_laplacian_kernel(n, k, d):
    events, support, coefficients = normal(n, d) / d, normal(k, d, seed=1) / d, normal(k)
    gram = _core.laplacian_gram(job(), support)
    np.testing.assert_allclose(gram, laplacian_kernel(support, gamma=1), rtol=1e-4)
    decisions = _core.laplacian_decisions(job(), events, support, coefficients)
    expected = laplacian_kernel(events, support, gamma=1) @ coefficients
    np.testing.assert_allclose(decisions, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mixture_steps_are_scikit_learns():
    events = blob_sample(0, events=3_001).events
    start = events[:4].copy(), np.full((4, 5), 0.5, np.float32), np.full(4, 0.25, np.float32)
    oracle = GaussianMixture(4, covariance_type="diag", reg_covar=0.01, max_iter=5, tol=0)
    oracle.set_params(means_init=start[0], precisions_init=1 / start[1], weights_init=start[2])
    oracle.fit(events.astype(float))
    expected = oracle.means_, oracle.covariances_, oracle.weights_
    for ours, theirs in zip(_core.refit_mixture(job(), start, events, 5), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_drift_is_found_whatever_the_composition():
    means = np.array([[-1, -1], [1, -1], [0, 1.5]], np.float32)
    mixture = means, np.full((3, 2), 0.05, np.float32), np.full(3, 1 / 3, np.float32)
    kinds = np.random.default_rng(0).choice(3, 5_000, p=[0.7, 0.25, 0.05])
    events = means[kinds] + 0.22 * normal(5_000, 2) + np.float32([0.5, -0.3])
    shift = _core.mixture_drift(job(), mixture, events, unscaled(2))[0]
    assert shift == pytest.approx([0.5, -0.3], abs=0.02)


OUTLINE = Boundary(
    markers=np.array([[0, 0], [1, 2], [2, 2]]),
    weights=np.array([[1, 0], [-1, 0.5], [2, 0.0]]),
    sharpness=np.array([8, 4, 20.0]),
    or_previous=np.array([False, False, True]),
    centre=np.zeros(3, np.float32),
)
CUTS = np.array([0.2, 0.4, 1.0])


def margins(x):
    return np.stack([x[:, 0], 0.5 * x[:, 2] - x[:, 1], 2 * x[:, 2]], axis=1) - CUTS


def clauses(logits):
    return expit(logits[:, 0]), expit(np.logaddexp(logits[:, 1], logits[:, 2]))


@given(st.integers(1, 20_000))
def test_boundary_scores(n):
    events = normal(n, 3)
    rows, chances = OUTLINE.scores(events, CUTS)
    near = margins(events) > -np.array([1, 7 / 4, 1])
    assert np.array_equal(rows, np.flatnonzero(near[:, 0] & (near[:, 1] | near[:, 2])))
    expected = np.prod(clauses(margins(events) * OUTLINE.sharpness), axis=0)
    np.testing.assert_allclose(chances, expected[rows], atol=1e-5)


def test_boundary_profiles():
    events, weights = normal(3_001, 3), np.abs(normal(3_001))
    profiles = OUTLINE.profiles(events, weights, CUTS, CUTS)
    first, second = clauses(4 * margins(events) + 1)
    for profile, along, others in zip(
        profiles, margins(events).T, (second, first, first), strict=True
    ):
        expected = np.histogram(along, 120, (-3, 3), weights=weights * others)[0]
        np.testing.assert_allclose(profile, expected, atol=1e-3)


def test_a_rehearsal_does_not_see_its_own_samples_thresholds():
    drifts = np.random.default_rng(0).normal(0, 0.3, (6, 5))
    cohort = [blob_sample(s, events=3_000, drift=drift) for s, drift in enumerate(drifts)]
    placement = cs.GateEnsemble().fit(cohort).groups_[0].method.populations[0].placement
    offsets = placement.offsets.copy()
    offsets[:, 0] += 1
    before, after = (
        placement.leave_one_out()[0],
        replace(placement, offsets=offsets).leave_one_out()[0],
    )
    np.testing.assert_allclose(after[0], before[0], atol=1e-9)
    assert np.abs(after[1:] - before[1:]).max() > 0.01


@given(st.integers(400, 600), widths, st.integers(1, 16), st.integers(0, 99))
def test_seeding_is_that_of_scikit_learn(n, d, count, seed):
    events = normal(n, d)
    expected = kmeans_plusplus(events.astype(float), count, random_state=seed)[1]
    np.testing.assert_array_equal(kmeans_plus_plus(events, count, seed), expected)


def test_the_spread_of_thresholds_is_weighed_by_their_normal_density():
    offsets, noise = 0.3 * normal(9).astype(float), np.full(9, 0.01)
    drifts, places = normal(9, 2).astype(float), normal(2, 9).astype(float)
    kernel = np.exp(-np.abs(places[:, None] - places[..., None]))
    posterior = np.empty((len(placement.SPREADS), len(placement.DIVISIONS)))
    for i, j in np.ndindex(posterior.shape):
        own, first, second = placement.SPREADS[i] ** 2 * placement.DIVISIONS[j]
        covariance = placement.MIDDLE_VARIANCE + placement.FOLLOWS_SD**2 * drifts @ drifts.T
        covariance += first * kernel[0] + second * kernel[1] + np.diag(own + noise)
        unusual = np.log(placement.SPREADS[i] / placement.USUAL_SPREAD) / placement.SPREAD_SD
        density = multivariate_normal(drifts @ placement.FOLLOWS, covariance).pdf(offsets)
        posterior[i, j] = density * np.exp(-0.5 * unusual**2)
    posterior /= posterior.sum()
    expected = (posterior.sum(1) @ placement.SPREADS) ** 2 * (
        posterior.sum(0) @ placement.DIVISIONS
    )
    assert placement._spread(offsets, noise, drifts, kernel) == pytest.approx(expected, rel=1e-5)
