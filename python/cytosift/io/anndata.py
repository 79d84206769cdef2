"""AnnData in and out, in pytometry's slots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._core import __version__
from cytosift.conversion import as_sample
from cytosift.errors import GateError
from cytosift.header import check_limits
from cytosift.io.opening import optional, reading
from cytosift.sample import Sample


def read_h5ad(path: Path) -> Sample:
    anndata = optional("anndata", "anndata", f"Reading {path}")
    # anndata passes on whatever h5py and its own decoders raise.
    with reading(path, "an AnnData file", Exception):
        backed = anndata.read_h5ad(path, backed="r")
        try:
            check_limits(path, *backed.shape)
            sample = as_sample(backed.to_memory(), path.stem)
        finally:
            backed.file.close()
    sample.path = path
    return sample


def to_obs(adata: Any, result: Any, key_added: str | None = None) -> None:
    """Write a result into `adata.obs`, in place, and list the new columns in `uns["cytosift"]`.

    Parameters
    ----------
    result
        Cluster labels, or a clustering result, become one categorical column. Masks by population
        name, or a gating result, become a boolean column each.
    key_added
        The name of the label column, by default "clusters"; or what precedes ":<population>" in
        the names of the mask columns, by default "cytosift". A slash in a name becomes "_", since
        .h5ad files cannot keep it.
    """
    import pandas as pd

    values = getattr(result, "labels", getattr(result, "masks", result))
    columns: dict[str, Any]
    if isinstance(values, Mapping):
        prefix = key_added or "cytosift"
        columns = {f"{prefix}:{name}": np.asarray(mask, bool) for name, mask in values.items()}
    else:
        columns = {key_added or "clusters": pd.Categorical(np.ravel(values))}
    columns, wanted = {name.replace("/", "_"): c for name, c in columns.items()}, len(columns)
    if len(columns) < wanted:
        raise GateError("Two populations differ only by '/' and '_'. Rename one of them.")
    if wrong := {len(column) for column in columns.values()} - {adata.n_obs}:
        raise GateError(
            f"The result has {wrong.pop():,} events and the AnnData {adata.n_obs:,}. "
            "Pass the AnnData that the result was computed from."
        )
    for name, column in columns.items():
        adata.obs[name] = column
    earlier = adata.uns.get("cytosift", {})
    written = list(dict.fromkeys([*earlier.get("columns", ()), *columns]))
    adata.uns["cytosift"] = {**earlier, "version": __version__, "columns": written}
