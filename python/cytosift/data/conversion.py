"""Whatever a user holds events in, as a Sample."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from cytosift.data import keywords as fcs
from cytosift.data.columns import frame_gates
from cytosift.data.sample import Sample
from cytosift.errors import DataError

_LARGEST_TRANSFORMED = 100


def as_sample(x: Any, name: str = "sample") -> Sample:
    """A Sample, array, DataFrame or AnnData as a Sample; C-ordered float32 is not copied."""
    if isinstance(x, Sample):
        return x
    if hasattr(x, "var_names"):
        return _from_anndata(x, name)
    if hasattr(x, "iloc") and x.ndim == 2:
        return Sample.from_frame(x, name=name)
    if isinstance(x, str | os.PathLike):
        raise DataError(f"{x} is a path, and events are needed here. Pass cytosift.read(path).")
    if hasattr(x, "entries") or (isinstance(x, list | tuple) and x and isinstance(x[0], Sample)):
        raise DataError("One sample is needed here, not several. Pass them one at a time.")
    return Sample(x, name=name)


def _from_anndata(adata: Any, name: str) -> Sample:
    """Reads pytometry's slots. X is taken as prepared, unless it is plainly an FCS file's own."""
    if adata.X is None:
        raise DataError(f"Sample {name!r}: the AnnData has no X. Put the events there.")
    events = adata.X.toarray() if hasattr(adata.X, "toarray") else adata.X
    markers = [str(marker) for marker in adata.var_names]
    channels = [str(channel) for channel in adata.var.get("channel", markers)]
    meta = adata.uns["meta"] if isinstance(adata.uns.get("meta"), Mapping) else {}
    keywords = {f"${key.lstrip('$')}": value for key, value in fcs.tidy(meta).items()}
    # pytometry's split_signal moves scatter and other channels into obs.
    recorded = {
        n for names in fcs.channel_names(keywords, fcs.channel_count(keywords)) for n in names
    }
    moved = [
        column
        for column, dtype in adata.obs.dtypes.items()
        if dtype.kind == "f" and (column in recorded or str(column).startswith(("FSC", "SSC")))
        if column not in markers
    ]
    if moved:
        events = np.hstack([events, adata.obs[moved].to_numpy(np.float32)])
    gates, labelled = frame_gates(adata.obs, f"Sample {name!r}")
    sample = Sample(events, markers + moved, gates, name)
    sample.channels, sample.labelled = channels + moved, labelled

    # Compensating leaves the layer "original" behind, and transforming leaves small values.
    spill: Any = meta.get("spill")
    if hasattr(spill, "iloc") and "original" not in adata.layers:
        dyes = [str(column) for column in spill.columns]
        mixed = [j for j, marker in enumerate(sample.markers) if marker in dyes]
        if any(sample.events[:, j].max(initial=0) > _LARGEST_TRANSFORMED for j in mixed):
            detectors = dict(zip(sample.markers, sample.channels, strict=True))
            cells = [len(dyes), *(detectors.get(dye, dye) for dye in dyes), *np.ravel(spill)]
            sample.keywords = keywords | {"$SPILLOVER": ",".join(map(str, cells))}
            sample.spillover = fcs.spillover(sample.keywords, sample.channels, sample.source)
            sample.raw = True
    return sample
