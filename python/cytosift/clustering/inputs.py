"""Checks of settings and arrays, in terms that both scikit-learn and our callers expect."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Indices, Labels
from cytosift._util.names import unnamed
from cytosift.clustering.bins import NOISE
from cytosift.cohort.cohort import Cohort, PathLike
from cytosift.data.conversion import as_sample
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import DataError, SettingError

if TYPE_CHECKING:
    import anndata
    import pandas

Events: TypeAlias = Union[Sample, ArrayLike, "pandas.DataFrame", "anndata.AnnData"]
Samples: TypeAlias = Cohort | PathLike | Iterable[Events | PathLike]

_PAPER_DEFAULTS = {"bins": 100, "min_pts": 10, "eps": None, "weighted": False}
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
    if not isinstance(settings["within"], str | None) or settings["within"] == "":
        raise SettingError(f"within is {settings['within']!r:.60}; give a population's name.")
    if not isinstance(settings["align"], bool | np.bool_):
        raise SettingError(f"align is {settings['align']!r}; give True or False.")
    for name, default in _PAPER_DEFAULTS.items():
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


def feature_names(x: Any, header: Header) -> tuple[str, ...] | None:
    """As scikit-learn has them: a table's own headings, and none for a bare array."""
    if hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):
        return tuple(x.columns)
    return None if header.markers == unnamed(len(header.markers)) else header.markers


def in_file_order(labels: Labels, rows: Indices | None, sample: Sample) -> Labels:
    """The `labels` of some `rows`, among those of all events."""
    if rows is None:
        return labels
    every = np.full(len(sample.events), NOISE, np.int32)
    every[rows] = labels
    return every


def one_sample(x: Any) -> Sample:
    if has_names(x) or is_cohort(x):
        return as_sample(x)
    if type(x) is np.ndarray and x.dtype.kind == "f" and x.ndim == 2 and x.size:
        return Sample(x)

    from sklearn.utils import check_array

    try:
        # The preparation looks for NaN, and names the marker.
        with np.errstate(over="ignore"):
            return Sample(check_array(x, dtype=np.float32, order="C", ensure_all_finite=False))
    except (TypeError, ValueError) as error:
        kind = NotNumbers if isinstance(error, TypeError) else DataError
        raise kind(f"Events must be a table of numbers, with a row each. {error}") from None
