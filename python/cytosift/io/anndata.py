"""AnnData in and out, in pytometry's slots."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from cytosift._core import __version__
from cytosift._util.files import optional, reading
from cytosift._util.names import Metadata, listing, text_key
from cytosift.data.anndata import SAMPLE_COLUMNS, sample_column, sample_metadata, sample_rows
from cytosift.data.columns import holds_gates
from cytosift.data.conversion import as_sample
from cytosift.data.header import check_limits
from cytosift.data.sample import Sample
from cytosift.errors import GateError, SettingError

if TYPE_CHECKING:
    from anndata import AnnData

    import cytosift

Result: TypeAlias = Union[
    "cytosift.GatingResult", "cytosift.ClusterResult", Mapping[str, ArrayLike], ArrayLike
]


def read_h5ad(path: Path, dataset: int | None = None) -> Sample:
    """The whole file, or of one that holds several samples, the one at position `dataset`."""
    with _opened(path) as (file, anndata):
        if "X" in file:
            check_limits(path, *_shape(file["X"]))
        adata = _used_parts(file, anndata, path)
        by = None if dataset is None else sample_column(adata.obs)
        if dataset is None or by is None:
            adata.X = _events(file, anndata, adata, slice(None))
        else:
            parts = [*sample_rows(adata.obs, by, str(path)).values()]
            if dataset not in range(len(parts)):
                raise SettingError(
                    f"{path} has no data set {dataset!r}. Counting from 0, its last is "
                    f"{len(parts) - 1}."
                )
            rows = parts[dataset]
            stretch = _events(file, anndata, adata, slice(rows[0], rows[-1] + 1))
            adata.X, adata.obs = stretch[rows - rows[0]], adata.obs.iloc[rows]
        sample = as_sample(adata, path.stem)
    sample.path = path
    return sample


def h5ad_samples(path: Path) -> dict[str, Metadata]:
    """The name and metadata of each sample, if the file holds several."""
    with _opened(path) as (file, anndata):
        obs = _used_parts(file, anndata, path, for_metadata=True).obs
        by = sample_column(obs)
        return {} if by is None else sample_metadata(obs, by, sample_rows(obs, by, str(path)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    anndata, h5py = (optional(name, "anndata", f"Reading {path}") for name in ("anndata", "h5py"))
    # anndata passes on whatever h5py and its own decoders raise.
    with reading(path, "an AnnData file", Exception), h5py.File(path) as file:
        yield file, anndata


def _events(file: Any, anndata: Any, adata: SimpleNamespace, rows: slice) -> Any:
    if adata.X is not None or "X" not in file:
        return None if adata.X is None else adata.X[rows]
    matrix = file["X"]
    return (matrix if hasattr(matrix, "shape") else anndata.io.sparse_dataset(matrix))[rows]


def _shape(matrix: Any) -> Any:
    """That of a dense matrix or of a sparse one, in any version of the format."""
    stored = [matrix.attrs[key] for key in ("shape", "h5sparse_shape") if key in matrix.attrs]
    return stored[0] if stored else matrix.shape


def _is_real(column: Any) -> bool:
    return hasattr(column, "dtype") and column.dtype.kind in "fiu"


def _used_parts(file: Any, anndata: Any, path: Path, for_metadata: bool = False) -> SimpleNamespace:
    """An AnnData without X, its layers' values and its events' names, which take longest."""
    import pandas as pd

    # Before anndata 0.8, the parts of a file could not be read one by one.
    if "encoding-type" not in file.attrs:
        old = anndata.read_h5ad(path)
        parts = ("X", "obs", "var", "var_names", "uns", "layers")
        return SimpleNamespace(**{part: getattr(old, part) for part in parts})
    read, obs = anndata.io.read_elem, file["obs"]
    names = [n.decode() if isinstance(n, bytes) else n for n in obs.attrs["column-order"]]
    files = [name for name in names if text_key(name) in SAMPLE_COLUMNS]
    if not for_metadata:
        names = [n for n in names if holds_gates(n) or _is_real(obs[n]) or n in files]
    elif not files:
        names = []
    var = read(file["var"])
    return SimpleNamespace(
        X=None,
        obs=pd.DataFrame({name: read(obs[name]) for name in names}),
        var=var,
        var_names=var.index,
        uns={key: read(file["uns"][key]) for key in ("meta", "cytosift") if f"uns/{key}" in file},
        layers=list(file.get("layers", ())),
    )


def to_obs(
    adata: "AnnData",
    result: Result | Sequence[Result] | Mapping[str, Result],
    key_added: str | None = None,
    *,
    by: str | None = None,
) -> None:
    """Write a result into `adata.obs`, in place, and list the new columns in `uns["cytosift"]`.

    Parameters
    ----------
    adata
        The AnnData that the result was computed from.
    result
        Cluster labels, or a clustering result, become one categorical column. Masks by population
        name, or a gating result, become a boolean column each.
    key_added
        The name of the label column, by default "clusters"; or what precedes ":<population>" in
        the names of the mask columns, by default "cytosift". A slash in a name becomes "_", since
        .h5ad files cannot keep it.
    by
        The column that `Cohort.from_anndata` split it by. `result` then has one for each sample,
        in the cohort's order or by sample name.

    Examples
    --------
    >>> adata = Sample([[1], [9]], ["CD4"]).to_anndata()
    >>> to_obs(adata, {"bright": [False, True]})
    >>> adata.obs["cytosift:bright"].tolist()
    [False, True]
    """
    import pandas as pd

    values = _values(result) if by is None else _joined(result, adata.obs, by)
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


def _values(result: Any) -> Any:
    return result.labels if hasattr(result, "labels") else getattr(result, "masks", result)


def _joined(results: Any, obs: Any, by: str) -> Any:
    """The labels or masks of each sample, in the order of the AnnData's rows."""
    rows = sample_rows(obs, by, "The AnnData")
    listed = [*map(results.get, rows)] if isinstance(results, Mapping) else list(results)
    if len(listed) != len(rows) or any(result is None for result in listed):
        raise GateError(f"Give a result for each of {listing(rows)}, in that order or by name.")
    parts, order = [*map(_values, listed)], np.concatenate([*rows.values()])

    def in_order(arrays: Sequence[Any]) -> Any:
        if [*map(len, arrays)] != [*map(len, rows.values())]:
            raise GateError(f"The results do not have the events of {listing(rows)}, in turn.")
        joined = np.concatenate(arrays)
        placed = np.empty_like(joined)
        placed[order] = joined
        return placed

    if not isinstance(parts[0], Mapping):
        return in_order(parts)
    if odd := {name for part in parts for name in part if not all(name in p for p in parts)}:
        raise GateError(f"Some samples have no result for {listing(sorted(odd))}. Leave those out.")
    return {name: in_order([part[name] for part in parts]) for name in parts[0]}
