"""libsvm's linear SVM, solved on the few events that decide it."""

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Mask

# libsvm's own stopping tolerance: it, too, ignores a margin that is missed by less.
_TOLERANCE = 1e-3
_FIRST_PER_CLASS = 64
_MOST_ADDED = 100


def fit_linear_svm(events: Floats, inside: Mask, scale: float) -> tuple[Doubles, float]:
    """The coefficients and intercept of `SVC(kernel="linear")` on `events / scale`, for `events`.

    Events beyond the margin have no part in the solution. So this fits a few, adds those that
    violate the margin, and repeats until none does.
    """
    if inside.all() or not inside.any():
        return np.zeros(events.shape[1]), 1.0 if inside.all() else -1.0

    from sklearn import config_context
    from sklearn.svm import SVC

    # libsvm holds dot products in float32, so an offset would cost it digits.
    centre = events[inside].mean(axis=0, dtype=np.float64)
    points, signs = (events - centre) / scale, np.where(inside, 1.0, -1.0)
    chosen = _first_guess(points, inside)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        while True:
            rows = np.flatnonzero(chosen)
            svm = SVC(kernel="linear", random_state=0).fit(points[rows], inside[rows])
            weights, intercept = svm.coef_[0], float(svm.intercept_[0])
            margins = signs * (points @ weights + intercept)
            margins[rows] = np.inf
            if margins.min() >= 1 - _TOLERANCE:
                return weights / scale, intercept - float(weights @ centre) / scale
            # Events just beyond the margin are the likeliest to violate the next one.
            near = np.flatnonzero(margins < 1.5)
            count = min(len(near), max(_MOST_ADDED, len(rows) // 2))
            chosen[near[np.argpartition(margins[near], count - 1)[:count]]] = True


def _first_guess(points: Doubles, inside: Mask) -> Mask:
    """Of each class, the events that lie furthest towards the other's mean."""
    along = points @ (np.ones(len(points)) @ points)
    chosen = np.zeros(len(points), bool)
    for rows, sign in (np.flatnonzero(inside), -1), (np.flatnonzero(~inside), 1):
        count = min(len(rows), _FIRST_PER_CLASS)
        chosen[rows[np.argpartition(sign * along[rows], count - 1)[:count]]] = True
    return chosen
