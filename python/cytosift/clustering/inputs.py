"""Checks of settings and arrays, in terms that both scikit-learn and our callers expect."""

import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from cytosift.cohort.cohort import Cohort
from cytosift.data.conversion import as_sample
from cytosift.data.sample import Sample
from cytosift.errors import DataError, SettingError

PAPER_DEFAULTS = {"bins": 100, "min_pts": 10, "eps": None, "weighted": False}
_LARGEST = {"n_clusters": 2_000, "bins": 65_535, "min_pts": 1_000}


class NotNumbers(DataError, TypeError):
    """A `DataError` that scikit-learn recognises."""


def check_settings(settings: Mapping[str, Any]) -> None:
    method, eps = settings["method"], settings["eps"]
    if method not in ("default", "paper"):
        raise SettingError(f"method is {method!r}; give 'default' or 'paper'.")
    for name, largest in _LARGEST.items():
        value = settings[name]
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if not (whole and 1 <= int(value) <= largest) and (name, value) != ("n_clusters", None):
            raise SettingError(f"{name} is {value!r}; give a whole number from 1 to {largest:,}.")
    if eps is not None and not (isinstance(eps, Real) and 0 < float(eps) < 1e30):
        raise SettingError(f"eps is {eps!r}; give a distance above zero, in bins, or None.")
    for name, default in PAPER_DEFAULTS.items():
        if method == "default" and settings[name] != default:
            raise SettingError(f"{name} belongs to method='paper'. Choose that, or leave it out.")


def is_cohort(x: Any) -> bool:
    """Whether `x` names files or holds several samples, rather than being one table."""
    if isinstance(x, list | tuple) and x:
        first = x[0]
        return isinstance(first, Sample | str | os.PathLike) or len(getattr(first, "shape", ())) > 1
    return isinstance(x, Cohort | Mapping | str | os.PathLike) and not hasattr(x, "shape")


def has_names(x: Any) -> bool:
    return isinstance(x, Sample) or hasattr(x, "columns") or hasattr(x, "var_names")


def one_sample(x: Any) -> Sample:
    if has_names(x) or isinstance(x, str | os.PathLike):
        return as_sample(x)
    if type(x) is np.ndarray and x.dtype.kind == "f" and x.ndim == 2 and x.size:
        return Sample(x)
    if is_cohort(x):
        raise DataError("One sample is needed here, not several. Pass each in turn.")

    from sklearn.utils import check_array

    try:
        # The preparation looks for NaN, and names the marker.
        with np.errstate(over="ignore"):
            return Sample(check_array(x, dtype=np.float32, order="C", ensure_all_finite=False))
    except (TypeError, ValueError) as error:
        kind = NotNumbers if isinstance(error, TypeError) else DataError
        raise kind(f"Events must be a table of numbers, with a row each. {error}") from None
