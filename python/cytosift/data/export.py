"""A sample's events as a DataFrame or an AnnData, from which the same sample can be read again."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cytosift._util.arrays import Floats, Mask
from cytosift._util.files import optional
from cytosift.data import keywords as fcs
from cytosift.data.header import Header

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def _column_names(header: Header) -> list[str]:
    """Markers, or detectors where several channels share a marker."""
    uses = Counter(header.markers)
    pairs = zip(header.channels, header.markers, strict=True)
    return [marker if uses[marker] == 1 else channel for channel, marker in pairs]


def as_frame(header: Header, events: Floats, gates: Mapping[str, Mask]) -> "pd.DataFrame":
    import pandas as pd

    values = pd.DataFrame(events, columns=_column_names(header), copy=True)
    masks = pd.DataFrame({f"gate:{name}": mask for name, mask in gates.items()}, values.index)
    return pd.concat([values, masks], axis=1)


def as_anndata(
    header: Header, events: Floats, gates: Mapping[str, Mask], prepared: bool
) -> "AnnData":
    import pandas as pd

    anndata = optional("anndata", "anndata", "Making an AnnData")
    obs = pd.DataFrame(index=pd.RangeIndex(len(events)).astype(str))
    for column, value in header.metadata.items():
        obs[_key(column)] = pd.Series(
            value, obs.index, "category" if isinstance(value, str) else None
        )
    obs["sample"] = pd.Series(header.name, obs.index, "category")
    masks = pd.DataFrame({f"gate:{_key(name)}": mask for name, mask in gates.items()}, obs.index)
    var = pd.DataFrame(
        {"channel": header.channels, "marker": header.markers}, _column_names(header)
    )
    own: dict[str, Any] = {"values": "prepared" if prepared else "scale"}
    meta: dict[str, Any] = {
        _key(key.removeprefix("$").lower()): value
        for key, value in header.keywords.items()
        if key.strip("$") and key not in fcs.SPILLOVER_KEYWORDS
    }
    matrix = None if prepared else header.compensation or header.spillover
    if matrix and matrix.channels:
        names = [*map(_key, matrix.channels)]
        meta["spill"] = pd.DataFrame(matrix.matrix, names, names)
    own["compensated"] = header.state.compensated and "spill" not in meta
    uns = {"meta": meta, "cytosift": own}
    adata: AnnData = anndata.AnnData(events.copy(), pd.concat([obs, masks], axis=1), var, uns)
    return adata


def _key(name: object) -> str:
    """An .h5ad file cannot keep a slash in a name."""
    return str(name).replace("/", "_")
