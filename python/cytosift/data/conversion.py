"""Whatever a user holds events in, as a Sample."""

import os
from collections.abc import Mapping
from typing import Any

from cytosift.data.anndata import from_anndata, is_merged
from cytosift.data.sample import Sample
from cytosift.errors import DataError, note


def as_sample(x: Any, name: str = "sample", pool: bool = True) -> Sample:
    """A Sample, array, DataFrame or AnnData as a Sample; C-ordered float32 is not copied.

    An AnnData of several files is pooled, with a note; without `pool` it is an error.
    """
    if isinstance(x, Sample):
        return x
    if hasattr(x, "var_names"):
        if is_merged(x):
            remedy = "Cohort.from_anndata(adata, by=column) gives a sample for each."
            if not pool:
                raise DataError(f"The AnnData holds several files, and one is needed. {remedy}")
            note(f"The AnnData holds several files, whose events are pooled. {remedy}")
        return from_anndata(x, name)
    if hasattr(x, "iloc") and x.ndim == 2:
        return Sample.from_frame(x, name=name)
    if isinstance(x, str | os.PathLike):
        raise DataError(f"{x} is a path, and events are needed here. Pass cytosift.read(path).")
    listed = isinstance(x, list | tuple) and x and (isinstance(x[0], Sample) or _is_table(x[0]))
    if listed or hasattr(x, "entries") or (isinstance(x, Mapping) and not _is_table(x)):
        raise DataError("One sample is needed here, not several. Pass them one at a time.")
    return Sample(x, name=name)


def _is_table(x: Any) -> bool:
    return len(getattr(x, "shape", ())) > 1
