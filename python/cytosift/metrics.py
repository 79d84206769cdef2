"""How well calls agree with manual gates, and how well a divergence tells groups apart."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles
from cytosift.errors import DataError

# A few resamples at a time, to keep memory small.
_RESAMPLES, _BATCH = 2_000, 100


class Agreement(NamedTuple):
    """The events that a person gated, that a model called, and that are in both sets.

    With no true event and none called, every score is 1. Otherwise an undefined score is 0.

    Attributes
    ----------
    true, predicted, both
        The three counts.
    precision, recall, f1
        `both` as a share of `predicted` and of `true`, and the harmonic mean of those two.

    Examples
    --------
    >>> found = Agreement.of([True, True, False], [True, False, False])
    >>> found.precision, found.recall
    (1.0, 0.5)
    """

    true: int
    predicted: int
    both: int

    @classmethod
    def of(cls, truth: ArrayLike, called: ArrayLike) -> "Agreement":
        """Compare two boolean masks over the same events.

        Parameters
        ----------
        truth, called
            For each event, whether a person gated it, and whether a model called it.

        Returns
        -------
        Agreement
        """
        gated, found = np.asarray(truth, bool), np.asarray(called, bool)
        if gated.shape != found.shape:
            raise DataError(
                f"The masks have shapes {gated.shape} and {found.shape}; "
                "give one entry per event in both."
            )
        return cls(*(int(np.count_nonzero(mask)) for mask in (gated, found, gated & found)))

    @property
    def precision(self) -> float:
        return self.both / self.predicted if self.predicted else float(not self.true)

    @property
    def recall(self) -> float:
        return self.both / self.true if self.true else float(not self.predicted)

    @property
    def f1(self) -> float:
        total = self.true + self.predicted
        return 2 * self.both / total if total else 1.0


def f_measure(truth: ArrayLike, called: ArrayLike) -> float:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    truth, called
        For each event, whether a person gated it, and whether a model called it.

    Returns
    -------
    float
        From 0 to 1. It is 1 if there is no true event and none is called.

    Examples
    --------
    >>> f_measure([True, True, False], [True, False, True])
    0.5
    """
    return Agreement.of(truth, called).f1


def bootstrap_interval(
    values: ArrayLike, level: float = 0.95, random_state: int = 0
) -> tuple[float, float]:
    """The percentile bootstrap interval of a mean.

    Parameters
    ----------
    values
        One per sample.
    level
        The confidence level.
    random_state
        The seed of the resampling.

    Returns
    -------
    tuple of float
        Both ends are NaN for fewer than two values, which say nothing of the spread.

    Examples
    --------
    >>> bootstrap_interval([0.5, 1.0])
    (0.5, 1.0)
    """
    # Sorted, so that the order of the samples does not move the interval.
    scores = np.sort(np.asarray(values, np.float64))
    if len(scores) < 2:
        return np.nan, np.nan
    from scipy.stats import bootstrap

    low, high = bootstrap(
        (scores,),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=_BATCH,
        confidence_level=level,
        method="percentile",
        random_state=np.random.default_rng(random_state),
    ).confidence_interval
    return float(low), float(high)


def same_group_auc(
    divergences: ArrayLike, groups: ArrayLike, column_groups: ArrayLike | None = None
) -> float:
    """How well a low divergence picks out the samples of one's own group, such as a lab.

    Parameters
    ----------
    divergences
        Shape (rows, columns), as from `hellinger_matrix`.
    groups, column_groups
        The group of each row and of each column. Without `column_groups` the matrix is square,
        and no sample is compared with itself.

    Returns
    -------
    float
        The area under each row's ROC curve, averaged over the rows that have both kinds of
        column: 1 is perfect and 0.5 is chance. NaN if there is no such row.

    Examples
    --------
    >>> same_group_auc([[0, 1, 5], [1, 0, 6], [5, 6, 0]], ["north", "north", "south"])
    1.0
    """
    areas = []
    for same, others in _by_group(divergences, groups, column_groups):
        nearer = np.searchsorted(others, same, "left") + np.searchsorted(others, same, "right")
        areas.append(1 - nearer.mean() / (2 * len(others)))
    return float(np.mean(areas)) if areas else np.nan


def same_group_roc(divergences: ArrayLike, groups: ArrayLike) -> tuple[Doubles, Doubles]:
    """The mean ROC curve behind `same_group_auc`.

    Parameters
    ----------
    divergences, groups
        A square matrix, and the group of each of its samples.

    Returns
    -------
    tuple of ndarray
        The false positive rates, and the true positive rate at each.

    Examples
    --------
    >>> false, true = same_group_roc([[0, 1, 5], [1, 0, 6], [5, 6, 0]], ["a", "a", "b"])
    >>> true[:3].tolist()
    [0.0, 1.0, 1.0]
    """
    rates, curves = np.linspace(0, 1, 201), []
    for same, others in _by_group(divergences, groups, None):
        limits = np.append(others, np.inf)[(rates * len(others)).astype(int)]
        found = np.searchsorted(same, limits, "left") + np.searchsorted(same, limits, "right")
        curves.append(found / (2 * len(same)))
    return np.append(0, rates), np.append(0, np.mean(curves, axis=0))


def _by_group(
    divergences: ArrayLike, groups: ArrayLike, column_groups: ArrayLike | None
) -> Iterator[tuple[Doubles, Doubles]]:
    """Per row that has both, its sorted divergences from its own group and from the others."""
    columns = np.asarray(groups if column_groups is None else column_groups)
    for i, (row, group) in enumerate(zip(np.asarray(divergences), np.asarray(groups), strict=True)):
        same = columns == group
        if column_groups is None:
            row, same = np.delete(row, i), np.delete(same, i)
        if same.any() and not same.all():
            yield np.sort(row[same]), np.sort(row[~same])
