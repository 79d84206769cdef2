import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import cytosift as cs
from cytosift.metrics import Agreement, bootstrap_interval, f_measure, same_group_auc


def test_scores_equal_scikit_learns():
    truth, called = np.random.default_rng(0).random((2, 500)) < [[0.2], [0.4]]
    ours = Agreement.of(truth, called)
    expected = precision_recall_fscore_support(truth, called, average="binary")[:3]
    assert (ours.precision, ours.recall, ours.f1) == pytest.approx(expected)


@pytest.mark.parametrize(("true", "called", "score"), [(0, 0, 1), (0, 1, 0), (1, 0, 0)])
def test_an_empty_set_scores_one_only_against_another(true, called, score):
    ours = Agreement.of([true, 0], [called, 0])
    assert (ours.precision, ours.recall, ours.f1) == (score, score, score)


def test_masks_of_different_lengths_are_refused():
    with pytest.raises(cs.CytosiftError, match="one entry per event"):
        f_measure([True], [True, False])


def test_the_bootstrap_interval_is_near_the_normal_one_in_any_order():
    values = np.random.default_rng(0).normal(size=400)
    half = 1.96 * values.std() / 20
    interval = bootstrap_interval(values)
    assert interval == pytest.approx((values.mean() - half, values.mean() + half), abs=0.01)
    assert bootstrap_interval(values[::-1]) == interval
    assert np.isnan(bootstrap_interval([0.5])).all()


def test_same_group_auc_counts_ordered_pairs():
    assert same_group_auc([[1, 3, 2, 4]], ["a"], list("aabb")) == 0.75
    # The zero diagonal would flatter a square matrix; the lone "b" has no row to score.
    assert same_group_auc([[0, 2, 1], [2, 0, 1], [1, 1, 0]], list("aab")) == 0
