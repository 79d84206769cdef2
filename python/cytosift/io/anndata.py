"""AnnData in and out, in pytometry's slots."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from cytosift._core import __version__
from cytosift._util.files import optional, reading
from cytosift.data.columns import holds_gates
from cytosift.data.conversion import as_sample
from cytosift.data.header import check_limits
from cytosift.data.sample import Sample
from cytosift.errors import GateError


def read_h5ad(path: Path) -> Sample:
    anndata, h5py = (optional(name, "anndata", f"Reading {path}") for name in ("anndata", "h5py"))
    # anndata passes on whatever h5py and its own decoders raise.
    with reading(path, "an AnnData file", Exception), h5py.File(path) as file:
        if "X" in file:
            check_limits(path, *_shape(file["X"]))
        # Before anndata 0.8, the parts of a file could not be read one by one.
        is_old = "encoding-type" not in file.attrs
        adata = anndata.read_h5ad(path) if is_old else _used_parts(file, anndata.io.read_elem)
        sample = as_sample(adata, path.stem)
    sample.path = path
    return sample


def _shape(matrix: Any) -> Any:
    """That of a dense matrix or of a sparse one, in any version of the format."""
    stored = [matrix.attrs[key] for key in ("shape", "h5sparse_shape") if key in matrix.attrs]
    return stored[0] if stored else matrix.shape


def _is_real(column: Any) -> bool:
    return hasattr(column, "dtype") and column.dtype.kind == "f"


def _used_parts(file: Any, read: Callable[[Any], Any]) -> SimpleNamespace:
    """An AnnData without its layers' values and its events' names, which take far longer than X."""
    import pandas as pd

    obs, var = file["obs"], read(file["var"])
    names = (n.decode() if isinstance(n, bytes) else n for n in obs.attrs["column-order"])
    columns = {name: read(obs[name]) for name in names if holds_gates(name) or _is_real(obs[name])}
    return SimpleNamespace(
        X=read(file["X"]) if "X" in file else None,
        obs=pd.DataFrame(columns),
        var=var,
        var_names=var.index,
        uns={"meta": read(file["uns/meta"])} if "uns/meta" in file else {},
        layers=list(file.get("layers", ())),
    )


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
